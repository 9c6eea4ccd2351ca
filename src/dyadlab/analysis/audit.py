"""What each variant does to the baseline's levels, and to its effects."""

from collections.abc import Sequence

import polars as pl

from dyadlab.analysis.arms import SILENT, Arms, incomparable
from dyadlab.analysis.contrasts import (
    PASSING,
    SIGN,
    STABILITY,
    Row,
    add_verdicts,
    contrast_table,
    estimate,
    in_words,
)
from dyadlab.analysis.effects import verdict_words
from dyadlab.analysis.measures import MEASURES
from dyadlab.analysis.pooling import Stratum, members, pool_draws
from dyadlab.analysis.resampling import Draws, Resampler
from dyadlab.analysis.warnings import abridged, warnings_table
from dyadlab.results import STRATUM

BASELINE = "baseline"
Key = tuple[str, str]  # the part, and the treatment
_POOLS = ("overall", "by model")
_SIDES = ("variant", "baseline")


def _is_up(verdict: str) -> bool:
    return verdict in (SIGN[0], STABILITY[0])


def conclusion(variant: str, baseline: str, difference: str) -> str:
    """From the corrected verdicts on the two effects and on their difference."""
    if variant in PASSING and baseline in PASSING:
        return "survives" if variant == baseline else "reversed"
    # A small arm may fail its test though its effect is the larger, so the direction counts too.
    if variant in PASSING and difference in PASSING and _is_up(difference) == _is_up(variant):
        return "appears"
    if baseline in PASSING and difference in PASSING and _is_up(difference) != _is_up(baseline):
        return "vanishes"
    return "inconclusive"


def analyze_audit(arms: Arms, resampler: Resampler) -> dict[str, pl.DataFrame]:
    """The audit's tables, on the measure that the settings lead with."""
    measure, alpha = resampler.settings.measure, resampler.settings.alpha
    varied = [stratum for stratum in arms if stratum.variant != BASELINE]
    strata = members(varied, _POOLS)
    found = {
        pool: _rows(pool, [*{t: None for s in strata[pool] for t in arms[s]}], draws)
        for pool, draws in pool_draws(varied, _POOLS, lambda s: _resample(s, arms, resampler))
    }

    def judged(part: str, words: tuple[str, str] = SIGN) -> list[Row]:
        return add_verdicts([row for pool in strata for row in found[pool][part]], alpha, words)

    def reason(row: Row, *others: str) -> str | None:
        pooled, own = strata[Stratum(*(row[key] for key in STRATUM))], [*others, row["treatment"]]
        reasons = {_incomparable(stratum, arms, own, measure): None for stratum in pooled}
        return "; ".join(filter(None, reasons)) or None

    effects = judged("difference")
    for side in _SIDES:
        for row, own in zip(effects, judged(side, verdict_words(measure))):
            row |= {f"{side}_q": own["q"], f"{side}_verdict": own["verdict"]}
    for row in effects:
        verdicts = row["variant_verdict"], row["baseline_verdict"], row["verdict"]
        row |= {"conclusion": conclusion(*verdicts), "measure": measure}
        row["reason"] = reason(row, SILENT)
    levels = [
        row
        | {"finding": in_words(row, MEASURES[measure].more), "measure": measure}
        | {"reason": reason(row)}
        for row in judged("level")
    ]
    # Without a silent arm there is no effect to miss.
    controlled = {stratum.variant for stratum in varied if SILENT in arms[stratum]}
    expected = [row for row in effects if row["variant"] in controlled] + levels
    verdicts_last = [f"{side}_{column}" for side in _SIDES for column in ("q", "verdict")]
    return {
        "audit": contrast_table(
            effects,
            ["treatment", "variant_effect", "baseline_effect", "conclusion"],
            ["cells", "measure", *verdicts_last, "reason"],
        ),
        "audit_levels": contrast_table(
            levels,
            ["treatment", "variant_value", "baseline_value"],
            ["cells", "measure", "finding", "reason"],
        ),
        "audit_warnings": warnings_table(_about_unshared(expected, measure)),
    }


def _incomparable(
    stratum: Stratum, arms: Arms, treatments: Sequence[str], measure: str
) -> str | None:
    """Why these arms of a variant can't be compared with the baseline's, if they can't."""
    strata = stratum, stratum._replace(variant=BASELINE)
    cells = {f"{s.variant}/{t}": arms.get(s, {}).get(t) for s in strata for t in treatments}
    return incomparable({name: arm for name, arm in cells.items() if arm}, cells, measure)


def _resample(stratum: Stratum, arms: Arms, resampler: Resampler) -> dict[Key, Draws]:
    """Only what both the variant and the baseline have, so that like is compared with like."""
    measure, strata = resampler.settings.measure, (stratum, stratum._replace(variant=BASELINE))

    def comparable(*treatments: str) -> bool:
        return not _incomparable(stratum, arms, treatments, measure)

    shared = list(filter(comparable, arms[stratum]))
    samples = {(s, t): {measure: arms[s][t].samples[measure]} for s in strata for t in shared}
    levels = {(s, t): resampler.bootstrap(samples[s, t], (*s, t)) for s, t in samples}

    def minus(first: tuple[Stratum, str], second: tuple[Stratum, str], key: object) -> Draws:
        pair = samples[first], samples[second]
        return resampler.differences(pair, (levels[first], levels[second]), key)[measure]

    draws = {}
    for t in shared:
        draws["level", t] = minus((strata[0], t), (strata[1], t), ("audit", *stratum, t))
        draws |= {(f"{side}_value", t): levels[s, t][measure] for side, s in zip(_SIDES, strata)}
    for t in (t for t in shared if t != SILENT and comparable(SILENT, t)):
        draws |= {(side, t): minus((s, SILENT), (s, t), (*s, t)) for side, s in zip(_SIDES, strata)}
        # A difference of effects is the change in the silent arm minus that in the treated one.
        draws["difference", t] = draws["level", SILENT].minus(draws["level", t])
    return draws


def _rows(pool: Stratum, treatments: list[str], draws: dict[Key, Draws]) -> dict[str, list[Row]]:
    """For each part, the pool's rows."""

    def row(part: str, treatment: str, family: str, *beside: tuple[str, str]) -> Row:
        values = [estimate(draws.get((key, treatment))).named(name) for key, name in beside]
        return (
            pool._asdict()
            | {"treatment": treatment, "family": f"{family}: {treatment}: {pool.level}"}
            | {column: value for named in values for column, value in named.items()}
            | estimate(draws.get((part, treatment))).row()
        )

    treated = [t for t in treatments if t != SILENT]
    values, effects = [(f"{s}_value",) * 2 for s in _SIDES], [(s, f"{s}_effect") for s in _SIDES]
    return {
        "level": [row("level", t, "audit levels", *values) for t in treatments],
        "difference": [row("difference", t, "audit", *effects) for t in treated],
        # Each side is corrected within its variant, over the cells that the two share.
        **{side: [row(side, t, f"{pool.variant}: {side}") for t in treated] for side in _SIDES},
    }


def _about_unshared(rows: list[Row], measure: str) -> list[tuple[str, str]]:
    lacking = {
        f"{r['variant']}/{r['treatment']}" for r in rows if r["model"] == "all" and not r["n"]
    }
    names = abridged(sorted(lacking))
    alike = ", from matches of like length," * MEASURES[measure].depends_on_length
    text = f"No cell has data on {measure}{alike} both in the baseline and in {names}."
    return [("no data", text)] if lacking else []
