"""Welch's t with pseudo-dyads, from which the default interval and p both come.

Arms are often small, and constant or split between the two ends of their scale, so their own
variance says too little. As Agresti and Caffo (2000) do for shares, every estimate is given half
a dyad more at each end of the scale, which its arms share. In the variance they weigh more than
that, or arms that had missed a rare kind of dyad would still pass too often.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from dyadlab.analysis.inference.samples import Bounds, Mean

Terms = Sequence[tuple[float, Mean]]  # the means in a sum, each with its coefficient
PSEUDO_DYADS = 0.5


class StudentT(NamedTuple):
    """What is known of a true value: a t distribution around a centre."""

    centre: float
    error: float
    degrees: float

    @property
    def interval(self) -> Bounds:
        half = float(scipy.special.stdtrit(self.degrees, 0.975)) * self.error
        return self.centre - half, self.centre + half

    @property
    def p(self) -> float:
        """Two-sided, against zero. Values that can't vary show nothing."""
        if not self.error:
            return 1.0
        return float(2 * scipy.special.stdtr(self.degrees, -abs(self.centre) / self.error))


def welch(terms: Terms) -> StudentT | None:
    """Return the t distribution of a sum of means, or None if one rests on a single unit."""
    if any(mean.units < 2 for _, mean in terms):
        return None
    terms = independent(terms)
    coefficient, value, variance, units, low, high, arms = np.array(
        [(coefficient, *mean[:6]) for coefficient, mean in terms]
    ).T
    pseudo = PSEUDO_DYADS / arms.sum()
    size = units + 2 * pseudo
    centre = (units * value + pseudo * (low + high)) / size
    squares = units * (units - 1) * variance + units * (value - centre) ** 2
    squares += np.sqrt(pseudo) * ((low - centre) ** 2 + (high - centre) ** 2)
    parts = coefficient**2 * squares / (size * (size - 1))
    total = float(parts.sum())
    degrees = total**2 / float((parts**2 / (size - 1)).sum()) if total else 1.0
    return StudentT(float(coefficient @ centre), total**0.5, degrees)


def independent(terms: Terms) -> Terms:
    """Return the same sum as independent terms: as one, if any cluster is in two of them."""
    numbers = [mean.clusters for _, mean in terms if mean.clusters is not None]
    if len(numbers) < 2:
        return terms
    clusters, cluster = np.unique(np.concatenate(numbers), return_inverse=True)
    if len(clusters) == len(cluster):
        return terms
    shifts = np.concatenate([c * mean.shifts for c, mean in terms if mean.shifts is not None])
    variance = float((np.bincount(cluster, shifts) ** 2).sum())
    variance += sum(c**2 * mean.variance for c, mean in terms if mean.shifts is None)
    units = min(mean.units for _, mean in terms)
    arms = sum(abs(c) * mean.arms for c, mean in terms)
    return [(1.0, Mean(value_of(terms), variance, units, *bounds_of(terms), arms))]


def value_of(terms: Terms) -> float:
    return sum(coefficient * mean.value for coefficient, mean in terms)


def bounds_of(terms: Terms) -> Bounds:
    """Return the lowest and the highest value that the sum could have."""
    ends = [sorted((c * mean.low, c * mean.high)) for c, mean in terms]
    return sum(low for low, _ in ends), sum(high for _, high in ends)


def prediction(value: float, others: Sequence[float]) -> StudentT | None:
    """Return the t distribution of how far `value` lies from others that it may be one of."""
    if (count := len(others)) < 2:
        return None
    error = float(np.std(others, ddof=1)) * (1 + 1 / count) ** 0.5
    return StudentT(value - float(np.mean(others)), error, count - 1)
