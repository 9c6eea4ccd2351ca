"""From samples to an estimate with its interval and p, by the test that the settings name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from dyadlab.analysis.inference.resampling import (
    TIE,
    K,
    Permutations,
    Resampler,
    percentile_interval,
    two_sided,
)
from dyadlab.analysis.inference.samples import Array, Mean, Sample
from dyadlab.analysis.inference.welch import StudentT, bounds_of, value_of, welch
from dyadlab.study.questions import Analysis

Row = dict[str, Any]


class Estimate(NamedTuple):
    effect: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    n: int = 0
    test: str | None = None
    p: float | None = None
    cells: int = 0
    student: StudentT | None = None  # Welch's, whichever test gave the interval and p

    def row(self) -> Row:
        return {name: value for name, value in self._asdict().items() if name != "student"}

    def named(self, name: str) -> Row:
        """Return the value and its interval as further columns."""
        return {name: self.effect, f"{name}_low": self.ci_low, f"{name}_high": self.ci_high}


@dataclass
class Quantity:
    """A weighted sum of arms' means: a level, a difference, or a pool of either."""

    terms: list[tuple[float, Mean]]
    dyads: int
    cells: int = 1
    bootstrap: Array | None = None
    permutations: Permutations | None = None

    @classmethod
    def mean_of(cls, sample: Sample) -> "Quantity":
        return cls([(1.0, sample.mean)], len(sample))

    def scaled(self, by: float) -> "Quantity":
        return Quantity(
            [(by * coefficient, mean) for coefficient, mean in self.terms],
            self.dyads,
            self.cells,
            None if self.bootstrap is None else by * self.bootstrap,
            self.permutations and self.permutations.scaled(by),
        )

    def add(self, other: "Quantity") -> None:
        """Add in place, since a pool may have thousands of cells."""
        self.terms += other.terms
        self.dyads += other.dyads
        self.cells += other.cells
        if self.bootstrap is None or other.bootstrap is None:
            self.bootstrap = None
        else:
            self.bootstrap = self.bootstrap + other.bootstrap
        if self.permutations and other.permutations:
            self.permutations = self.permutations.plus(other.permutations)
        else:
            self.permutations = None

    def minus(self, other: "Quantity") -> "Quantity":
        difference = other.scaled(-1)
        difference.add(self)
        difference.cells = self.cells
        return difference


def estimate(quantity: Quantity | None) -> Estimate:
    """Estimate by Welch's t with pseudo-dyads, unless the quantity carries resamples."""
    if quantity is None:
        return Estimate()
    terms = quantity.terms
    value = _zero_if_tie(value_of(terms))
    if (student := welch(terms)) is None:
        return Estimate(value, n=quantity.dyads, cells=quantity.cells)
    (low, high), (lowest, highest) = student.interval, bounds_of(terms)
    # The pseudo-dyads move the centre, so the interval may have to reach for the plain value.
    low, high = min(value, max(low, lowest)), max(value, min(high, highest))
    is_clustered = any(mean.clusters is not None for _, mean in terms)
    test, p = "jackknife" if is_clustered else "welch", student.p
    if quantity.bootstrap is not None:
        test, p = "bootstrap", two_sided(quantity.bootstrap, 0)
        low, high = percentile_interval(quantity.bootstrap)
    elif quantity.permutations:
        test, p = "permutation", quantity.permutations.p(value)
    low, high = _zero_if_tie(low), _zero_if_tie(high)
    return Estimate(value, low, high, quantity.dyads, test, p, quantity.cells, student)


def _zero_if_tie(value: float) -> float:
    return 0.0 if abs(value) < TIE else float(value)


class Estimator(NamedTuple):
    """Makes quantities, with the resamples that the chosen test needs.

    Only independent dyads can be resampled, so clustered ones always get the t test.
    """

    settings: Analysis = Analysis()
    seed: int = 0

    def resampler(self, at_most: int | None = None) -> Resampler:
        resamples = self.settings.resamples
        return Resampler(min(resamples, at_most or resamples), self.seed)

    def means(self, samples: Mapping[K, Sample], key: object) -> dict[K, Quantity]:
        """Return the mean of each of one arm's samples."""
        means = {name: Quantity.mean_of(sample) for name, sample in samples.items()}
        if self.settings.test == "bootstrap":
            independent = {name: sample for name, sample in samples.items() if not sample.clusters}
            for name, draws in self.resampler().bootstrap(independent, key).items():
                means[name].bootstrap = draws
        return means

    def paired(self, differences: Mapping[K, Sample], key: object) -> dict[K, Quantity]:
        """Return the mean of each sample of differences within dyads."""
        means = self.means(differences, key)
        if self.settings.test == "permutation":
            for name, flipped in self.resampler().flip_signs(differences, key).items():
                means[name].permutations = flipped
        return means

    def permutations(
        self, pairs: Mapping[K, tuple[Sample, Sample]], key: object
    ) -> dict[K, Permutations]:
        """Return each pair's permutations, if the chosen test needs them."""
        if self.settings.test != "permutation":
            return {}
        independent = {k: (a, b) for k, (a, b) in pairs.items() if not (a.clusters or b.clusters)}
        return self.resampler().permute(independent, key)
