"""Measures of parts of the turns, such as each round's: by arm and pooled, with intervals."""

from collections.abc import Collection, Iterable, Sequence

import polars as pl

from dyadlab.analysis.arms import split_arms
from dyadlab.analysis.contrasts import Row, estimate, frame
from dyadlab.analysis.measures import Measure
from dyadlab.analysis.pooling import Stratum, members, pool_draws
from dyadlab.analysis.resampling import Draws, Resampler
from dyadlab.results import CELL

RESAMPLES = 2000  # there are many of these, and none is tested
_POOLS = ("overall", "by model", "by model and game")
Key = tuple[str, tuple[object, ...], str]  # the treatment, the part, the measure


def level_table(
    by_dyad: pl.DataFrame, measures: Collection[Measure], by: Sequence[str], resampler: Resampler
) -> pl.DataFrame:
    """`by_dyad` has a row for each dyad and each value of the columns `by`."""
    arms = {
        part: split_arms(by_dyad.filter(True, **dict(zip(by, part))), measures)
        for part in (by_dyad.select(by).unique().sort(by).rows() if by else [()])
    }
    played: dict[Stratum, list[str]] = {}
    for *stratum, treatment in by_dyad.select(CELL).unique(maintain_order=True).iter_rows():
        played.setdefault(Stratum(*stratum), []).append(treatment)
    strata, resampler = members(played, _POOLS), resampler.at_most(RESAMPLES)
    wanted = {pool: {t for s in own for t in played[s]} for pool, own in strata.items()}

    def resample(stratum: Stratum) -> dict[Key, Draws]:
        draws: dict[Key, Draws] = {}
        for t in played[stratum]:
            own = ((part, a[stratum][t]) for part, a in arms.items() if t in a.get(stratum, ()))
            samples = {(t, part, name): s for part, arm in own for name, s in arm.samples.items()}
            draws |= resampler.bootstrap(samples, (*stratum, t))
        return draws

    def admits(pool: Stratum, stratum: Stratum, _: Key) -> bool:
        return len(wanted[pool]) == len(played[stratum])

    found = {
        pool: list(_rows(pool, draws, by))
        for pool, draws in pool_draws(played, _POOLS, resample, admits)
    }
    columns = [*CELL, *by, "measure", "value", "ci_low", "ci_high", "n", "cells"]
    return frame([row for pool in strata for row in found[pool]], columns)


def _rows(pool: Stratum, draws: dict[Key, Draws], by: Sequence[str]) -> Iterable[Row]:
    for (treatment, part, measure), own in draws.items():
        found = estimate(own)
        yield (
            pool._asdict()
            | {"treatment": treatment, **dict(zip(by, part)), "measure": measure}
            | {"value": found.effect, "ci_low": found.ci_low, "ci_high": found.ci_high}
            | {"n": found.n, "cells": found.cells}
        )
