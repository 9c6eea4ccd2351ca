from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import POOLED, Row, in_sentence, level, listing, with_q

_CLAIMS = {
    "survives": "survives",
    "reversed": "is reversed",
    "appears": "appears: it passes its test and differs from the baseline's, which doesn't pass",
    "vanishes": "vanishes: it falls short of the baseline's, and no longer passes its test",
    "inconclusive": "is inconclusive",
}


def findings(report: Report) -> Iterator[str]:
    effects, levels = (
        report.changes(name).filter(pl.col("model") != "all", **POOLED).drop_nulls("effect")
        for name in ("audit", "audit_levels")
    )
    for (variant, model), rows in levels.group_by("variant", "model", maintain_order=True):
        where = report.titles({"variant": variant, "model": model}, ("variant", "model"))
        for row in rows.filter(treatment="silent").to_dicts() or rows.to_dicts():
            yield f"{where}: {_level(report, row)}"
        for row in effects.filter(variant=variant, model=model).iter_rows(named=True):
            yield f"{where}: {_effect(report, row)}"


def _level(report: Report, row: Row) -> str:
    measure, treatment = report.measure, in_sentence(report.title("treatment", row["treatment"]))
    claim = f"the test can't tell whether {report.more} in {treatment} play differs"
    if row["verdict"] in PASSING:
        claim = f"{treatment} play has {row['finding']}"
    return (
        f"{claim}. {measure.title} is {level(row['variant_value'], measure)} against the "
        f"baseline's {level(row['baseline_value'], measure)}, a difference of "
        f"{with_q(row, measure)}."
    )


def _effect(report: Report, row: Row) -> str:
    measure, treatment = report.measure, in_sentence(report.title("treatment", row["treatment"]))
    of_variant, of_baseline = (
        with_q(row, measure, f"{s}_effect", f"{s}_q") for s in ("variant", "baseline")
    )
    differs = "differ" if row["verdict"] in PASSING else "are not shown to differ"
    return (
        f"an effect of {treatment} {_CLAIMS[row['conclusion']]}. It is {of_variant} against the "
        f"baseline's {of_baseline}. The two {differs}: {with_q(row, measure)}."
    )


def methods(report: Report) -> Iterator[str]:
    names = report["audit_levels"]["variant"].unique(maintain_order=True)
    yield (
        f"The audit ({listing(report.title('variant', name) for name in names)}) tests each "
        "variant's levels and effects against the baseline's, on the cells that they share."
    )
