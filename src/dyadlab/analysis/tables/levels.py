"""Each arm's own value of a measure, by cell and pooled, with its interval."""

from collections.abc import Callable, Collection, Sequence
from functools import cache

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator, Quantity, Row, estimate
from dyadlab.analysis.inference.pooling import LEVELS, Pools, Stratum
from dyadlab.analysis.inference.verdicts import frame
from dyadlab.analysis.measuring.arms import Arms, scales
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.results import CELL
from dyadlab.study.cell import CellName

_RESULT = ["measure", "value", "ci_low", "ci_high", "n", "cells"]
_POOLS = ("overall", "by model", "by model and game")


def arm_levels(arms: Arms, estimator: Estimator) -> pl.DataFrame:
    """Make the table of levels.csv. A pool's arms stand side by side, on the same cells."""
    pools = arms.pools(LEVELS)
    played = {pool: arms.treatments_in(strata) for pool, strata in pools.members.items()}

    has_one_scale = _scale_check(arms, pools, arms.measures.values())

    def means_of(stratum: Stratum) -> dict[tuple[str, str], Quantity]:
        cells = (CellName(*stratum, treatment) for treatment in arms.treatments[stratum])
        return {
            (cell.treatment, measure): mean
            for cell in cells
            for measure, mean in estimator.means(arms[cell].samples, cell).items()
        }

    def admits(pool: Stratum, stratum: Stratum, key: tuple[str, str]) -> bool:
        has_data = arms.have_data(stratum, played[pool], measure=key[1])
        return pool == stratum or (has_data and has_one_scale(pool, key[1]))

    rows = {
        pool: [_row(pool, treatment, measure, mean) for (treatment, measure), mean in means.items()]
        for pool, means in pools.average(means_of, admits)
    }
    return frame([row for pool in pools.members for row in rows[pool]], [*CELL, *_RESULT])


def level_table(
    by_dyad: pl.DataFrame, measures: Collection[Measure], by: Sequence[str] = ()
) -> pl.DataFrame:
    """Make a table of levels for parts of the turns, such as each round's.

    `by_dyad` has a row for each dyad and each value of the columns `by`. A pool holds the strata
    that have all of its treatments.
    """
    whole = Arms(by_dyad, measures=[])
    groups = by_dyad.partition_by(by, as_dict=True) if by else {(): by_dyad}
    parts = {part: Arms(groups[part], measures) for part in sorted(groups)}
    pools = whole.pools(_POOLS)
    played = {pool: len(whole.treatments_in(strata)) for pool, strata in pools.members.items()}

    has_one_scale = _scale_check(whole, pools, measures)

    def means_of(stratum: Stratum) -> dict[tuple[str, tuple[object, ...], str], Quantity]:
        cells = (CellName(*stratum, treatment) for treatment in whole.treatments[stratum])
        return {
            (cell.treatment, part, measure): Quantity.mean_of(sample)
            for cell in cells
            for part, arms in parts.items()
            if cell in arms
            for measure, sample in arms[cell].samples.items()
        }

    def admits(pool: Stratum, stratum: Stratum, key: tuple[str, object, str]) -> bool:
        return played[stratum] == played[pool] and has_one_scale(pool, key[2])

    rows = {
        pool: [
            _row(pool, treatment, measure, mean) | dict(zip(by, part))
            for (treatment, part, measure), mean in means.items()
        ]
        for pool, means in pools.average(means_of, admits)
    }
    return frame([row for pool in pools.members for row in rows[pool]], [*CELL, *by, *_RESULT])


def _scale_check(
    arms: Arms, pools: Pools, measures: Collection[Measure]
) -> Callable[[Stratum, str], bool]:
    """Return a function that says whether a measure has one scale in all of a pool's games."""
    games = {pool: arms.games_in(arms.cells_in(strata)) for pool, strata in pools.members.items()}
    by_name = {measure.name: measure for measure in measures}
    count = cache(lambda name, games: len(scales(by_name[name], games)))
    return lambda pool, name: count(name, games[pool]) < 2


def _row(pool: Stratum, treatment: str, measure: str, mean: Quantity) -> Row:
    level = estimate(mean)
    values = measure, level.effect, level.ci_low, level.ci_high, level.n, level.cells
    return pool._asdict() | {"treatment": treatment} | dict(zip(_RESULT, values))
