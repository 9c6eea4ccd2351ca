"""Each treatment against `silent`: by cell, and pooled."""

from collections.abc import Collection

import polars as pl

from dyadlab.analysis.inference.contrast import Design, compare_arms
from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.inference.pooling import LEVELS
from dyadlab.analysis.inference.verdicts import (
    SIGN,
    STABILITY,
    add_verdicts,
    contrast_table,
    in_words,
)
from dyadlab.analysis.measuring.arms import SILENT, Arms
from dyadlab.analysis.measuring.measures import switching
from dyadlab.study.cell import CellName


def effects_on_switching(arms: Arms, estimator: Estimator) -> pl.DataFrame:
    """Make the table of effects.csv."""
    return _effects(arms, arms.measures.keys() & {switching.name}, STABILITY, estimator).drop(
        "measure"
    )


def effects_on_outcomes(arms: Arms, estimator: Estimator) -> pl.DataFrame:
    """Make the table of outcomes.csv, which has every other measure."""
    return _effects(
        arms, [name for name in arms.measures if name != switching.name], SIGN, estimator
    )


def _effects(
    arms: Arms, measures: Collection[str], words: tuple[str, str], estimator: Estimator
) -> pl.DataFrame:
    rows = [
        each.row(family=f"{each.pool.variant}: {each.treatment}: {each.measure}")
        | {"silent": each.first.effect, "treated": each.second.effect}
        for each in compare_arms(arms, _against_silent(arms), measures, LEVELS, estimator)
    ]
    rows = add_verdicts(rows, estimator.settings.alpha, words)
    for row in rows:
        row["change"] = row["effect"] and -row["effect"]
        row["finding"] = in_words(row, arms.more(row["measure"]), reference_first=True)
    first = ["measure", "treatment", "silent", "treated"]
    return contrast_table(rows, first, last=["cells", "change", "finding", "reason"])


def _against_silent(arms: Arms) -> Design:
    """Ask each stratum for every treatment of its variant, so that a missing arm gets a row."""
    played: dict[str, dict[str, None]] = {}
    for cell in arms:
        played.setdefault(cell.variant, {})[cell.treatment] = None
    return {
        stratum: {
            treatment: {name: CellName(*stratum, name) for name in (SILENT, treatment)}
            for treatment in played[stratum.variant]
            if treatment != SILENT
        }
        for stratum in arms.treatments
        if SILENT in played[stratum.variant]
    }
