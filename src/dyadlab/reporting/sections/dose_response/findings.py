from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.report import Report
from dyadlab.analysis.tables.dose_response import CURVE
from dyadlab.reporting.wording import in_sentence, level, listing

_MOST_CURVES = 12


def curves(report: Report) -> pl.DataFrame:
    """Return the lead measure by model and game, pooled over contexts."""
    return report["dose_response"].filter(
        pl.col("game") != "all", context="all", measure=report.measure.name
    )


def findings(report: Report) -> Iterator[str]:
    measure, all_curves = report.measure, curves(report).partition_by(CURVE)
    for curve in all_curves[:_MOST_CURVES]:
        row = curve.row(0, named=True)
        where = report.titles(row, ("model", "game", "treatment"), row["setting"])
        values = (
            f"{level(value, measure)} at {dose:g}"
            + (" (the baseline)" if variant == "baseline" else "")
            for value, dose, variant in curve.select("value", "dose", "variant").rows()
        )
        yield (f"{where}: along {row['key']}, {in_sentence(measure.title)} was {listing(values)}.")
    if len(all_curves) > _MOST_CURVES:
        yield f"dose_response.csv has all {len(all_curves)} curves."


def methods(report: Report) -> Iterator[str]:
    yield "Each value of a sweep was played by its own dyads."
