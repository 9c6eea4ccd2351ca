"""The two tests that draw at random: the paper's bootstrap, and a permutation test."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import NamedTuple, TypeVar

import numpy as np

from dyadlab.analysis.inference.samples import Array, Sample
from dyadlab.analysis.inference.welch import StudentT
from dyadlab.files import seed_of

K = TypeVar("K", bound=Hashable)
TIE = 1e-12  # a smaller difference is rounding error
_NUMBERS_AT_ONCE = 2_000_000
_LEAST_ERROR = 1e-7  # stands for a standard error of zero, so that constant arms can be ranked


class Permutations(NamedTuple):
    """A difference when dyads are dealt to its arms at random, and the variances that scale it."""

    draws: Array
    variances: Array | float = 0.0
    observed_variance: float = 0.0
    satterthwaite: float = 0.0  # the sum over arms of variance² / (dyads − 1)

    def plus(self, other: "Permutations") -> "Permutations":
        return Permutations(
            self.draws + other.draws,
            self.variances + other.variances,
            self.observed_variance + other.observed_variance,
            self.satterthwaite + other.satterthwaite,
        )

    def scaled(self, by: float) -> "Permutations":
        variances = self.variances * by**2, self.observed_variance * by**2
        return Permutations(self.draws * by, *variances, self.satterthwaite * by**4)

    def p(self, effect: float) -> float:
        """Test effect / standard error, and give no smaller a p than a plain Welch's test.

        The first is exact for like arms. On small arms that differ in spread it needs the second.
        """
        error = max(self.observed_variance**0.5, _LEAST_ERROR)
        ratios = self.draws / np.maximum(np.sqrt(self.variances), _LEAST_ERROR)
        ratios[np.abs(self.draws) < TIE] = 0
        p = two_sided(ratios, effect / error, tie=1e-8 * abs(effect / error))
        if not self.satterthwaite:
            return p
        return max(p, StudentT(effect, error, self.observed_variance**2 / self.satterthwaite).p)


class Resampler(NamedTuple):
    """Draws depend on the seed and on a key, so adding a cell changes no other cell's."""

    resamples: int
    seed: int

    def bootstrap(self, samples: Mapping[K, Sample], key: object) -> dict[K, Array]:
        """Return each sample's mean in every resample of its dyads."""
        totals = {
            name: (
                (len(sample),),
                np.column_stack([sample.weights * sample.values, sample.weights]),
            )
            for name, sample in samples.items()
        }
        sums = _weighted_sums(totals, lambda dyads: self.bootstrap_counts(dyads, key))
        return {name: drawn[:, 0] / drawn[:, 1] for name, drawn in sums.items()}

    def permute(
        self, pairs: Mapping[K, tuple[Sample, Sample]], key: object
    ) -> dict[K, Permutations]:
        """Deal each pair's dyads to its two arms at random."""
        powers = {name: ((len(a), len(b)), _powers(a, b)) for name, (a, b) in pairs.items()}
        dealt = _weighted_sums(powers, lambda n, m: self._dealings(n, m, key))
        permutations = {}
        for name, ((n, m), rows) in powers.items():
            sums = np.vstack([rows[:n].sum(axis=0), dealt[name]])  # as observed, then as dealt
            first, u = _mean_and_variance(sums, n)
            second, v = _mean_and_variance(rows.sum(axis=0) - sums, m)
            satterthwaite = u[0] ** 2 / (n - 1) + v[0] ** 2 / (m - 1)
            permutations[name] = Permutations(
                (first - second)[1:], (u + v)[1:], u[0] + v[0], satterthwaite
            )
        return permutations

    def flip_signs(self, differences: Mapping[K, Sample], key: object) -> dict[K, Permutations]:
        """Give each difference within a dyad either sign at random."""

        def signs(dyads: int) -> Iterator[Array]:
            chunks = self._chunks(dyads, "signs", key)
            return (rng.choice([-1.0, 1.0], (size, dyads)) / dyads for rng, size in chunks)

        values = {name: ((len(s),), s.values[:, None]) for name, s in differences.items()}
        return {k: Permutations(means[:, 0]) for k, means in _weighted_sums(values, signs).items()}

    def bootstrap_counts(self, units: int, key: object) -> Iterator[Array]:
        """Yield how often each unit is drawn, for some resamples at a time."""
        for rng, size in self._chunks(units, "bootstrap", key):
            picks = rng.integers(units, size=(size, units)) + units * np.arange(size)[:, None]
            counts = np.bincount(picks.ravel(), minlength=size * units)
            yield counts.reshape(size, units).astype(float)

    def _dealings(self, first: int, second: int, key: object) -> Iterator[Array]:
        in_first = (np.arange(first + second) < first).astype(float)
        for rng, size in self._chunks(first + second, "permutation", key):
            yield rng.permuted(np.tile(in_first, (size, 1)), axis=1)

    def _chunks(self, dyads: int, *key: object) -> Iterator[tuple[np.random.Generator, int]]:
        rng = np.random.default_rng(seed_of(self.seed, *key))
        size = max(1, _NUMBERS_AT_ONCE // dyads)
        for start in range(0, self.resamples, size):
            yield rng, min(size, self.resamples - start)


def percentile_interval(draws: Array) -> tuple[float, float]:
    low, high = np.percentile(draws, [2.5, 97.5])
    return float(low), float(high)


def two_sided(draws: Array, value: float, tie: float = TIE) -> float:
    """Return p. Ties count in both tails, so that rounding error can't make it small."""
    tail = min(np.count_nonzero(draws <= value + tie), np.count_nonzero(draws >= value - tie))
    return min(1.0, 2 * (1 + int(tail)) / (len(draws) + 1))


def _powers(first: Sample, second: Sample) -> Array:
    """Return a row for each dyad, whose sums over any dyads give their mean and its variance."""
    values = np.concatenate([first.values, second.values])
    weights = np.concatenate([first.weights, second.weights])
    weighted = weights * (values - values.mean())
    return np.column_stack([weights, weighted, weights**2, weights * weighted, weighted**2])


def _mean_and_variance(sums: Array, dyads: int) -> tuple[Array, Array]:
    weight, total, squared_weights, products, squares = sums.T
    mean = total / weight
    residuals = squares - 2 * mean * products + mean**2 * squared_weights
    residuals[residuals < 1e-10 * squares] = 0  # rounding error
    return mean, np.maximum(residuals, 0) / weight**2 * dyads / (dyads - 1)


def _weighted_sums(
    tables: Mapping[K, tuple[tuple[int, ...], Array]], weights: Callable[..., Iterator[Array]]
) -> dict[K, Array]:
    """Sum each table's columns under each resample. Tables with the same sizes share resamples."""
    groups = defaultdict(list)
    for name, (sizes, _) in tables.items():
        groups[sizes].append(name)
    sums: dict[K, Array] = {}
    for sizes, names in groups.items():
        columns = np.hstack([tables[name][1] for name in names])
        together = np.vstack([chunk @ columns for chunk in weights(*sizes)])
        sums |= dict(zip(names, np.hsplit(together, len(names))))
    return sums
