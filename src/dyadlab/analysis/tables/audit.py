"""What each variant does to the baseline's levels, and to its effects."""

from collections.abc import Iterable

import polars as pl

from dyadlab.analysis.inference.contrast import Comparison, Corners, compare_arms
from dyadlab.analysis.inference.estimates import Estimate, Estimator, Row
from dyadlab.analysis.inference.pooling import ALL, Stratum
from dyadlab.analysis.inference.verdicts import (
    PASSING,
    SIGN,
    STABILITY,
    add_verdicts,
    contrast_table,
    in_words,
    verdict_words,
)
from dyadlab.analysis.measuring.arms import SILENT, Arms
from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.analysis.tables.warnings import Warnings, abridged, warnings_table
from dyadlab.study.cell import CellName

BASELINE = "baseline"
_POOLS = ("overall", "by model")


def conclusion(variant: str, baseline: str, difference: str) -> str:
    """Conclude from the corrected verdicts on the two effects and on their difference."""
    if variant in PASSING and baseline in PASSING:
        return "survives" if variant == baseline else "reversed"
    # A small arm may fail its test though its effect is the larger, so the direction counts too.
    if variant in PASSING and difference in PASSING and _is_up(difference) == _is_up(variant):
        return "appears"
    if baseline in PASSING and difference in PASSING and _is_up(difference) != _is_up(baseline):
        return "vanishes"
    return "inconclusive"


def _is_up(verdict: str) -> bool:
    return verdict in (SIGN[0], STABILITY[0])


def analyze_audit(arms: Arms, estimator: Estimator) -> dict[str, pl.DataFrame]:
    """Make the audit's tables, on the measure that the settings lead with."""
    measure, alpha = estimator.settings.measure, estimator.settings.alpha
    varied = {s: treatments for s, treatments in arms.treatments.items() if s.variant != BASELINE}
    of_levels = {s: {t: _corners(s, [t]) for t in varied[s]} for s in varied}
    of_effects = {
        s: {t: _corners(s, [SILENT, t]) for t in varied[s] if t != SILENT} for s in varied
    }
    levels = _level_rows(compare_arms(arms, of_levels, [measure], _POOLS, estimator), arms, alpha)
    effects = _effect_rows(compare_arms(arms, of_effects, [measure], _POOLS, estimator), alpha)
    # Without a silent arm there is no effect to miss.
    controlled = {stratum.variant for stratum in varied if SILENT in varied[stratum]}
    expected = [row for row in effects if row["variant"] in controlled] + levels
    sides = ["variant_q", "variant_verdict", "baseline_q", "baseline_verdict"]
    return {
        "audit": contrast_table(
            effects,
            ["treatment", "variant_effect", "baseline_effect", "conclusion"],
            ["cells", "measure", *sides, "reason"],
        ),
        "audit_levels": contrast_table(
            levels,
            ["treatment", "variant_value", "baseline_value"],
            ["cells", "measure", "finding", "reason"],
        ),
        "audit_warnings": warnings_table(_about_unshared(expected, measure)),
    }


def _corners(stratum: Stratum, treatments: Iterable[str]) -> Corners:
    """Name these arms of a variant, and then the same arms of the baseline."""
    return {
        f"{variant}/{treatment}": CellName(variant, *stratum[1:], treatment)
        for variant in (stratum.variant, BASELINE)
        for treatment in treatments
    }


def _rows(comparisons: list[Comparison], family: str, side: str, alpha: float) -> list[Row]:
    rows = [
        each.row(f"{family}: {each.treatment}")
        | each.first.named(f"variant_{side}")
        | each.second.named(f"baseline_{side}")
        for each in comparisons
    ]
    return add_verdicts(rows, alpha)


def _level_rows(comparisons: list[Comparison], arms: Arms, alpha: float) -> list[Row]:
    rows = _rows(comparisons, "audit levels", "value", alpha)
    return [row | {"finding": in_words(row, arms.more(row["measure"]))} for row in rows]


def _effect_rows(comparisons: list[Comparison], alpha: float) -> list[Row]:
    def judged(sides: Iterable[Estimate]) -> list[Row]:
        """Correct one side's effects within each variant, over the cells that the two share."""
        rows = [
            each._replace(difference=side).row(f"{each.pool.variant}: {each.treatment}")
            for each, side in zip(comparisons, sides)
        ]
        return add_verdicts(rows, alpha, verdict_words(rows[0]["measure"])) if rows else []

    variants, baselines = (
        judged(c.first for c in comparisons),
        judged(c.second for c in comparisons),
    )
    return [
        row
        | {"variant_q": variant["q"], "variant_verdict": variant["verdict"]}
        | {"baseline_q": baseline["q"], "baseline_verdict": baseline["verdict"]}
        | {"conclusion": conclusion(variant["verdict"], baseline["verdict"], row["verdict"])}
        for row, variant, baseline in zip(
            _rows(comparisons, "audit", "effect", alpha), variants, baselines
        )
    ]


def _about_unshared(rows: list[Row], measure: str) -> Warnings:
    lacking = {f"{r['variant']}/{r['treatment']}" for r in rows if r["model"] == ALL and not r["n"]}
    if names := abridged(sorted(lacking)):
        alike = ", from matches of like length," if find_measure(measure).depends_on_length else ""
        yield (
            "no data",
            f"No cell has data on {measure}{alike} both in the baseline and in {names}.",
        )
