"""The bootstrap and the permutation tests. The dyad is always the unit."""

from collections.abc import Callable, Hashable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dyadlab.files import seed_of
from dyadlab.study.config import Analysis

Array = NDArray[np.float64]
Statistic = Callable[[Array], Array]  # of the columns' means, along the last axis
K = TypeVar("K", bound=Hashable)
TIE = 1e-12
_CHUNK = 2_000_000


class Draws(NamedTuple):
    """Several statistics at once: as observed, bootstrapped, and under the null."""

    observed: Array
    bootstrap: Array
    null: Array | None
    n: int


class Resampler(NamedTuple):
    """Draws depend on the seed and on a key, so adding a cell changes no other cell's."""

    settings: Analysis = Analysis()
    seed: int = 0

    @property
    def _permutes(self) -> bool:
        return self.settings.test == "permutation"

    def _chunks(self, dyads: int, *key: object) -> Iterator[tuple[np.random.Generator, int]]:
        rng = np.random.default_rng(seed_of(self.seed, *key))
        size = max(1, _CHUNK // dyads)
        for start in range(0, self.settings.resamples, size):
            yield rng, min(size, self.settings.resamples - start)

    def arm(self, dyads: Array, key: object, statistic: Statistic = np.asarray) -> Draws:
        """Bootstrap one arm, given as dyads × measures."""
        n, means = len(dyads), []
        for rng, size in self._chunks(n, "bootstrap", key):
            picks = rng.integers(n, size=(size, n)) + n * np.arange(size)[:, None]
            counts = np.bincount(picks.ravel(), minlength=size * n).reshape(size, n)
            means.append(counts.astype(np.float64) @ dyads / n)
        return Draws(statistic(dyads.mean(axis=0)), statistic(np.concatenate(means)), None, n)

    def shuffled(
        self, first: Array, second: Array, key: object, statistic: Statistic = np.asarray
    ) -> Array | None:
        """The difference of two independent arms when dyads are dealt to them at random."""
        if not self._permutes:
            return None
        both, differences = np.concatenate([first, second]), []
        in_first = (np.arange(len(both)) < len(first)).astype(np.float64)
        for rng, size in self._chunks(len(both), "permutation", key):
            sums = rng.permuted(np.tile(in_first, (size, 1)), axis=1) @ both
            rest = both.sum(axis=0) - sums
            differences.append(statistic(sums / len(first)) - statistic(rest / len(second)))
        return np.concatenate(differences)

    def paired(self, differences: Array, key: object) -> Draws:
        """Differences within dyads. Under the null each is as likely with the other sign."""
        draws, n = self.arm(differences, key), len(differences)
        if not self._permutes:
            return draws
        chunks = self._chunks(n, "signs", key)
        flipped = [rng.choice([-1.0, 1.0], (size, n)) @ differences / n for rng, size in chunks]
        return draws._replace(null=np.concatenate(flipped))


def difference(first: Draws, second: Draws, null: Array | None = None) -> Draws:
    observed, bootstrap = first.observed - second.observed, first.bootstrap - second.bootstrap
    return Draws(observed, bootstrap, null, first.n + second.n)


class Pools(Generic[K]):
    """Running means over strata, which weigh equally and are resampled each within itself."""

    def __init__(self) -> None:
        self._sums: dict[K, Draws] = {}
        self.strata: dict[K, int] = {}

    def add(self, key: K, draws: Draws) -> None:
        if total := self._sums.get(key):
            null = None if total.null is None or draws.null is None else total.null + draws.null
            observed, bootstrap = total.observed + draws.observed, total.bootstrap + draws.bootstrap
            draws = Draws(observed, bootstrap, null, total.n + draws.n)
        self._sums[key], self.strata[key] = draws, self.strata.get(key, 0) + 1

    def get(self, key: K) -> Draws | None:
        if key not in self._sums:
            return None
        (observed, bootstrap, null, n), strata = self._sums[key], self.strata[key]
        null = None if null is None else null / strata
        return Draws(observed / strata, bootstrap / strata, null, n)


def two_sided(draws: Array, value: float) -> float:
    """Ties count in both tails, so that rounding error can't make a difference significant."""
    tail = min(np.count_nonzero(draws <= value + TIE), np.count_nonzero(draws >= value - TIE))
    return min(1.0, 2 * (1 + int(tail)) / (len(draws) + 1))
