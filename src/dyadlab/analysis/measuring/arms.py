"""Each cell's dyads as samples, under one rule for missing data.

A dyad counts for a measure if it has a value of it. An arm has data on a measure if two dyads
count. A pooled row holds the cells in which every arm that it sets side by side has data.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dyadlab.analysis.inference.pooling import Pools, Stratum
from dyadlab.analysis.inference.samples import Bounds, Sample
from dyadlab.analysis.measuring.clusters import Clusters, number_clusters
from dyadlab.analysis.measuring.dyads import Measures, dyads_of_parts, measures_in, weight_column
from dyadlab.analysis.measuring.games import shapes_in
from dyadlab.analysis.measuring.measure import Labels, Limits, Measure
from dyadlab.results import CELL
from dyadlab.study.cell import CellName
from dyadlab.study.games.shape import Shape, read_shape
from dyadlab.study.questions import FailedDyads

SILENT = "silent"
FEWEST_DYADS = 2
Games = frozenset[tuple[str, Shape]]  # each with its name


class Arm:
    """One cell's dyads. `samples` has the measures on which it has data."""

    def __init__(self, dyads: pl.DataFrame, measures: Collection[Measure]) -> None:
        rounds, self.shape = dyads["rounds"].to_numpy(), read_shape(dyads["shape"][0])
        self._rounds = rounds[rounds > 0]
        self.size = len(self._rounds)
        samples = {measure.name: _sample(dyads, measure, self.shape) for measure in measures}
        self.samples = {name: sample for name, sample in samples.items() if sample}

    @cached_property
    def _lengths(self) -> list[Sample]:
        # Arms of one mean length differ in its reciprocal, if only one has many short matches.
        return [Sample(self._rounds.astype(float)), Sample(1 / self._rounds)]

    def differs_in_length(self, other: "Arm") -> bool:
        """Say whether the arms' matches differ in length by over a twentieth, and beyond chance."""
        means = ((a.mean, b.mean) for a, b in zip(self._lengths, other._lengths))
        return any(
            abs(a.value - b.value)
            > max(min(a.value, b.value) / 20, 2 * (a.variance + b.variance) ** 0.5)
            for a, b in means
        )


def _sample(dyads: pl.DataFrame, measure: Measure, shape: Shape) -> Sample | None:
    if not (span := measure.span_in(shape)):
        return None
    values, weights = dyads[measure.name].to_numpy().round(14), np.ones(len(dyads))
    if measure.weight is not None:
        weights = dyads[weight_column(measure.name)].to_numpy()
    order = np.lexsort([weights, values])  # by value, so that the dyads' ids play no part
    rows = order[~np.isnan(values[order])]
    if len(rows) < FEWEST_DYADS:
        return None
    bounds = measure.bounds(Limits(dyads["least_payoff"][0], dyads["most_payoff"][0], span))
    if measure.origin:
        _check_bounds(measure, values[rows], bounds)
    clusters = Clusters.of(dyads["cluster"][rows]) if dyads["clustered"].any() else None
    return Sample(values[rows], bounds, weights[rows], clusters)


def _check_bounds(own: Measure, values: NDArray[np.float64], bounds: Bounds) -> None:
    least, most = bounds
    if len(outside := values[(values < least) | (values > most)]):
        raise own.error(
            f"{own.name} is {outside[-1]:g} in a dyad, outside its bounds of {least:g} to "
            f"{most:g}. Give a share as a fraction, and any other measure its `bounds`."
        )


class Arms(dict[CellName, Arm]):
    """A study's arms, from a row for each dyad."""

    def __init__(self, by_dyad: pl.DataFrame, measures: Measures = None) -> None:
        self.measures = {each.name: each for each in measures_in(by_dyad, measures)}
        # A declared game's payoffs may differ by variant. Any other's range is all that was seen.
        declared = [text for text, shape in shapes_in(by_dyad).items() if shape.is_declared]
        game = "game", pl.when(pl.col("shape").is_in(declared)).then("variant")
        by_dyad = number_clusters(by_dyad).with_columns(
            pl.min("least_payoff").over(*game), pl.max("most_payoff").over(*game)
        )
        self.treatments: dict[Stratum, list[str]] = {}
        for cell, dyads in by_dyad.group_by(CELL, maintain_order=True):
            self[CellName(*cell)] = Arm(dyads, self.measures.values())
            self.treatments.setdefault(Stratum(*cell[:-1]), []).append(cell[-1])
        self.scripted = set(by_dyad.filter("scripted")["model"])
        self.imported = set(by_dyad.filter("imported")["model"])
        self.labels = shared_labels(by_dyad)

    @classmethod
    def of(
        cls,
        parts: Iterable[pl.DataFrame],
        measures: Measures = None,
        failed_dyads: FailedDyads = "keep",
    ) -> "Arms":
        """Make the arms from turns that come a part at a time."""
        return cls(dyads_of_parts(parts, measures, failed_dyads), measures)

    def pools(self, levels: Collection[str], strata: Collection[Stratum] | None = None) -> Pools:
        strata = self.treatments if strata is None else strata
        return Pools(strata, levels, self.scripted, self.imported)

    def treatments_in(self, strata: Iterable[Stratum]) -> list[str]:
        return list(dict.fromkeys(t for stratum in strata for t in self.treatments[stratum]))

    def more(self, measure: str) -> str:
        """Say what a higher value of the measure is more of, in these games."""
        return self.measures[measure].in_terms_of(self.labels).more

    def games_in(self, cells: Iterable[CellName]) -> Games:
        return frozenset((cell.game, self[cell].shape) for cell in cells if cell in self)

    def cells_in(self, strata: Iterable[Stratum]) -> list[CellName]:
        return [CellName(*stratum, name) for stratum in strata for name in self.treatments[stratum]]

    def have_data(self, stratum: Stratum, treatments: Iterable[str], measure: str) -> bool:
        arms = (self.get(CellName(*stratum, treatment)) for treatment in treatments)
        return all(arm and measure in arm.samples for arm in arms)

    def why_incomparable(self, cells: Mapping[str, CellName], measure: str) -> str | None:
        """Say why these arms, by name, can't be compared on the measure, if they can't."""
        for name, cell in cells.items():
            if cell not in self:
                return f"no {name} arm"
            if self[cell].size < FEWEST_DYADS:
                return f"fewer than two usable dyads in the {name} arm"
            if measure not in self[cell].samples:
                return f"fewer than two dyads in the {name} arm have {self.measures[measure].needs}"
        if len(scales(self.measures[measure], self.games_in(cells.values()))) > 1:
            return unlike_scales(measure)
        for a, b in combinations(cells, 2) if self.measures[measure].depends_on_length else ():
            if self[cells[a]].differs_in_length(self[cells[b]]):
                return f"the {a} and {b} arms differ in match length, on which {measure} depends"
        return None

    def why_untestable(self, cells: Mapping[str, CellName], measure: str) -> str | None:
        """Say why their comparison has no test, if it has none."""
        if reason := self.why_incomparable(cells, measure):
            return reason
        for name, cell in cells.items():
            if self[cell].samples[measure].mean.units < 2:
                return f"one cluster or subject is in every dyad of the {name} arm"
        return None


def scales(measure: Measure, games: Games) -> set[str]:
    """Return a measure's scales, in those of these games that have it."""
    return {measure.scale_in(name, shape) for name, shape in games if measure.span_in(shape)}


def unlike_scales(measure: str) -> str:
    return f"these games have unlike scales of {measure}"


def shared_labels(rows: pl.DataFrame) -> Labels | None:
    """Return what to call the two actions, or None if A is cooperation in every row."""
    pairs = rows.select("label_a", "label_b").unique().rows()
    if not any(a for a, _ in pairs):
        return None
    return (pairs[0][0], pairs[0][1]) if len(pairs) == 1 else ("A", "B")


def with_pools(cells: pl.DataFrame, arms: Arms, level: str) -> pl.DataFrame:
    """Give each cell's row the name of its pool, if all the arms of its stratum have data."""
    names = []
    for pool, strata in arms.pools([level]).members.items():
        treatments = arms.treatments_in(strata)
        for stratum in strata if pool.level == level else ():
            for treatment in arms.treatments[stratum]:
                needed = [treatment] if pool == stratum else treatments
                if arms.have_data(stratum, needed, "switching"):
                    names.append((*stratum, treatment, pool.game, pool.context))
    schema = dict.fromkeys([*CELL, "pool_game", "pool_context"], pl.String)
    pooled = cells.join(pl.DataFrame(names, schema, orient="row"), CELL, maintain_order="left")
    return pooled.with_columns(game="pool_game", context="pool_context").select(cells.columns)
