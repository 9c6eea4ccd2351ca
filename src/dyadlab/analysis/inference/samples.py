"""One measure in one arm: its dyads' values, and their mean with its variance."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dyadlab.analysis.measuring.clusters import Clusters

Array = NDArray[np.float64]
Bounds = tuple[float, float]  # the lowest and the highest value that a dyad could have
SHARE: Bounds = (0.0, 1.0)


class Mean(NamedTuple):
    value: float
    variance: float
    units: float  # the independent dyads or clusters behind it
    low: float
    high: float
    arms: float = 1  # two for differences within dyads
    # Where dyads are clustered: the clusters' numbers, and each one's part of the standard error.
    clusters: NDArray[np.intp] | None = None
    shifts: Array | None = None


class Sample:
    """Its mean is a ratio of totals, in which a dyad weighs as much as it has turns to count."""

    def __init__(
        self,
        values: Array,
        bounds: Bounds = SHARE,
        weights: Array | None = None,
        clusters: Clusters | None = None,
        arms: int = 1,
    ) -> None:
        self.values, self.clusters = values, clusters
        self.weights = np.ones(len(values)) if weights is None else weights
        value = float(values @ self.weights / self.weights.sum())
        numbers, units, shifts = self._jackknife(value)
        self.mean = Mean(value, float(shifts @ shifts), units, *bounds, arms)
        if clusters:
            self.mean = self.mean._replace(clusters=numbers, shifts=shifts)

    def __len__(self) -> int:
        return len(self.values)

    def _jackknife(self, mean: float) -> tuple[NDArray[np.intp], int, Array]:
        """Leave out each cluster, or each dyad, and see how far the mean shifts.

        The shifts are scaled so that their squares sum to its variance. For independent dyads
        of equal weight, that is the usual s² / n.
        """
        each = np.arange(len(self))
        rows, labels = self.clusters or (each, each)
        numbers, cluster, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        if sizes.max() == len(self):  # without that cluster nothing is left
            return numbers, 1, np.zeros(len(numbers))
        residuals = np.bincount(cluster, (self.weights * (self.values - mean))[rows])
        remaining = self.weights.sum() - np.bincount(cluster, self.weights[rows])
        units = len(numbers)
        return numbers, units, residuals / remaining * (1 - 1 / units) ** 0.5
