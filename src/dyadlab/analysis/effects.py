"""Each treatment against `silent`, on every measure: by cell, and pooled."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

from dyadlab.analysis.arms import SILENT, Arm, Arms, incomparable, lack, untestable
from dyadlab.analysis.contrasts import (
    SIGN,
    STABILITY,
    Row,
    add_verdicts,
    contrast_table,
    estimate,
    frame,
    in_words,
)
from dyadlab.analysis.measures import MEASURES
from dyadlab.analysis.pooling import LEVELS, Stratum, members, pool_draws
from dyadlab.analysis.resampling import Draws, Resampler
from dyadlab.results import CELL

Key = tuple[str, str, str]  # the part (`level`, `effect`, `silent`, `treated`), treatment, measure
_OWN = ["treatment", "silent", "treated"]
_PLAIN = ["cells", "change", "finding", "reason"]


class Comparison(NamedTuple):
    levels: pl.DataFrame  # each arm's value of each measure
    effects: pl.DataFrame  # contrasts of switching
    outcomes: pl.DataFrame  # contrasts of the other measures


def resample_stratum(
    stratum: Stratum, arms: dict[str, Arm], resampler: Resampler
) -> dict[Key, Draws]:
    """Each arm's level, and silent minus each other arm, on the measures that they have."""
    levels = {t: resampler.bootstrap(arm.samples, (*stratum, t)) for t, arm in arms.items()}
    draws = {("level", t, name): d for t in arms for name, d in levels[t].items()}
    for treatment in [t for t in arms if t != SILENT] if SILENT in arms else []:
        samples = arms[SILENT].samples, arms[treatment].samples
        both = levels[SILENT], levels[treatment]
        for name, effect in resampler.differences(samples, both, (*stratum, treatment)).items():
            if incomparable(arms, (SILENT, treatment), name):
                continue
            draws["effect", treatment, name] = effect
            for part, level in zip(("silent", "treated"), both):  # only their means are pooled
                draws[part, treatment, name] = level[name]._replace(bootstrap=effect.bootstrap[:1])
    return draws


def verdict_words(measure: str) -> tuple[str, str]:
    return STABILITY if measure == "switching" else SIGN


def compare_with_silent(
    arms: Arms, resampler: Resampler, measures: Collection[str] = MEASURES
) -> Comparison:
    strata = members(arms, LEVELS)
    played = {pool: [*{t: None for s in own for t in arms[s]}] for pool, own in strata.items()}

    def admits(pool: Stratum, stratum: Stratum, key: Key) -> bool:
        """A pool's levels stand side by side, so all must cover the same cells."""
        part, _, measure = key
        return part != "level" or pool == stratum or not lack(arms[stratum], played[pool], measure)

    levels: dict[Stratum, list[Row]] = {}
    contrasts: dict[Stratum, list[Row]] = {}
    for pool, draws in pool_draws(
        arms, LEVELS, lambda stratum: resample_stratum(stratum, arms[stratum], resampler), admits
    ):
        in_variant = played[pool.pooled("overall")]
        treated = [t for t in in_variant if t != SILENT] if SILENT in in_variant else []
        levels[pool] = _levels(pool, played[pool], draws)
        contrasts[pool] = [
            _contrast(pool, treatment, measure, draws, [arms[s] for s in strata[pool]])
            for treatment in treated
            for measure in measures
        ]

    def table(switching: bool, own: list[str]) -> pl.DataFrame:
        rows = [
            r for p in strata for r in contrasts[p] if (r["measure"] == "switching") == switching
        ]
        rows = add_verdicts(rows, resampler.settings.alpha, STABILITY if switching else SIGN)
        for row in rows:
            row["finding"] = in_words(row, MEASURES[row["measure"]].more, reference_first=True)
        return contrast_table(rows, own, _PLAIN)

    return Comparison(
        frame(
            [row for pool in strata for row in levels[pool]],
            [*CELL, "measure", "value", "ci_low", "ci_high", "n", "cells"],
        ),
        table(True, _OWN).drop("measure", strict=False),
        table(False, ["measure", *_OWN]),
    )


def _levels(pool: Stratum, treatments: list[str], draws: dict[Key, Draws]) -> list[Row]:
    return [
        pool._asdict()
        | {"treatment": treatment, "measure": measure, "value": found.effect}
        | {"ci_low": found.ci_low, "ci_high": found.ci_high, "n": found.n, "cells": found.cells}
        for treatment in treatments
        for measure in MEASURES
        if (found := estimate(draws.get(("level", treatment, measure)))).n
    ]


def _contrast(
    pool: Stratum, treatment: str, measure: str, draws: dict[Key, Draws], arms: list[dict[str, Arm]]
) -> Row:
    found = estimate(draws.get(("effect", treatment, measure)))
    means = {part: draws.get((part, treatment, measure)) for part in ("silent", "treated")}
    reasons = {untestable(own, (SILENT, treatment), measure): None for own in arms}
    return (
        pool._asdict()
        | {"treatment": treatment, "measure": measure}
        | {part: mean and mean.observed for part, mean in means.items()}
        | found.row()
        | {"family": f"{pool.variant}: {treatment}: {measure}: {pool.level}"}
        | {"change": found.effect and -found.effect}
        | {"reason": "; ".join(filter(None, reasons)) or None}
    )
