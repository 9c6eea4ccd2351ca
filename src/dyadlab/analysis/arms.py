"""Each cell's dyads as the samples that are resampled, under one rule for missing data.

A dyad counts for a measure if it has a value of it and no unusable answer. An arm has data on a
measure if two dyads count. A pooled row holds the cells in which every arm that it sets side by
side has data.
"""

from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import combinations

import numpy as np
import polars as pl

from dyadlab.analysis.clusters import Clusters, number_clusters
from dyadlab.analysis.measures import MEASURES, Measure, parts_of
from dyadlab.analysis.pooling import Stratum, members
from dyadlab.analysis.resampling import Sample
from dyadlab.analysis.turns import EVERY_MEASURE, agents, annotate, dyads
from dyadlab.results import CELL, STRATUM

SILENT = "silent"
FEWEST_DYADS = 2
Lengths = tuple[tuple[float, float], ...]  # means, each with its variance


class Arm:
    """One treatment in one stratum. `samples` has the measures on which it has data."""

    def __init__(self, dyads: pl.DataFrame, measures: Collection[Measure], clusters: int) -> None:
        columns = list(parts_of(measures))
        table = dyads[columns].to_numpy().round(14)
        order = np.lexsort(table.T[::-1])  # by value, so that the dyads' ids play no part
        self.size, self.samples = len(table), dict[str, Sample]()
        self._rounds = dyads["rounds"].to_numpy()
        for measure in measures:
            own = table[:, [columns.index(column) for column in measure.columns]]
            rows = order[~np.isnan(own[order]).any(axis=1)]
            if len(rows) >= FEWEST_DYADS:
                within = Clusters.of(dyads["cluster"][rows], clusters) if clusters else None
                self.samples[measure.name] = Sample(own[rows], measure.of_means, within)

    @cached_property
    def lengths(self) -> Lengths:
        """Arms of one mean length differ in its reciprocal, if only one has many short matches."""
        both = (self._rounds, 1 / self._rounds)
        return tuple((float(each.mean()), float(each.var(ddof=1)) / self.size) for each in both)


Arms = dict[Stratum, dict[str, Arm]]  # by treatment


def split_arms(
    by_dyad: pl.DataFrame, measures: Collection[Measure] = EVERY_MEASURE, keep_failed: bool = False
) -> Arms:
    arms: Arms = {}
    by_dyad, clusters = number_clusters(by_dyad)
    for (*stratum, treatment), rows in by_dyad.group_by(*STRATUM, "treatment", maintain_order=True):
        counted = rows if keep_failed else rows.filter(~rows["failed"])
        arms.setdefault(Stratum(*stratum), {})[treatment] = Arm(counted, measures, clusters)
    return arms


def arms_of(parts: Iterable[pl.DataFrame], measures: Collection[Measure] = EVERY_MEASURE) -> Arms:
    """The arms of turns that come a part at a time. No cell may span two parts."""
    by_dyad = (dyads(agents(annotate(part), measures), measures) for part in parts)
    return split_arms(pl.concat(by_dyad), measures)


def lack(arms: dict[str, Arm], names: Iterable[str], measure: str) -> str | None:
    """Which of these arms has no data on the measure, and why."""
    for name in names:
        if name not in arms:
            return f"no {name} arm"
        if arms[name].size < FEWEST_DYADS:
            return f"fewer than two usable dyads in the {name} arm"
        if measure not in arms[name].samples:
            return f"fewer than two dyads in the {name} arm have {MEASURES[measure].needs}"
    return None


def differ_in_length(one: Lengths, other: Lengths) -> bool:
    """By over a twentieth, and by more than matches that end at random would by chance."""
    return any(
        abs(a - b) > max(min(a, b) / 20, 2 * (variance_a + variance_b) ** 0.5)
        for (a, variance_a), (b, variance_b) in zip(one, other)
    )


def incomparable(arms: dict[str, Arm], names: Collection[str], measure: str) -> str | None:
    """Why these arms can't be compared on the measure, if they can't."""
    if reason := lack(arms, names, measure):
        return reason
    for one, other in combinations(names, 2) if MEASURES[measure].depends_on_length else ():
        if differ_in_length(arms[one].lengths, arms[other].lengths):
            return f"the {one} and {other} arms differ in match length, on which {measure} depends"
    return None


def untestable(arms: dict[str, Arm], names: Collection[str], measure: str) -> str | None:
    """Why their comparison has no test, if it has none."""
    if reason := incomparable(arms, names, measure):
        return reason
    lone = [name for name in names if arms[name].samples[measure].units < 2]
    return f"one cluster or subject is in every dyad of the {lone[0]} arm" if lone else None


def pool_cells(cells: pl.DataFrame, arms: Arms, level: str) -> pl.DataFrame:
    """The mean over each pool's cells, where all of its arms have data, with their number."""
    held = []
    for pool, strata in members(arms, [level]).items():
        played = {treatment for stratum in strata for treatment in arms[stratum]}
        for stratum in strata if pool.level == level else ():
            for treatment in arms[stratum]:
                if not lack(arms[stratum], [treatment] if pool == stratum else played, "switching"):
                    held.append((*stratum, treatment, pool.game, pool.context))
    names = dict.fromkeys([*CELL, "pool_game", "pool_context"], pl.String)
    pooled = cells.join(pl.DataFrame(held, names, orient="row"), CELL, maintain_order="left")
    pooled = pooled.with_columns(game="pool_game", context="pool_context").select(cells.columns)
    return pooled.group_by(CELL, maintain_order=True).agg(pl.all().mean(), cells=pl.len())
