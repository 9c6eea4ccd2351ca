from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.inference.verdicts import EQUIVALENT, PASSING
from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.analysis.report import Report
from dyadlab.reporting.sections.plan.findings import STATUSES
from dyadlab.reporting.wording import (
    Row,
    contrast_title,
    counted,
    level,
    listing,
    number,
    precision,
    with_q,
)

_AXES = ("model", "game", "context")


def findings(report: Report) -> Iterator[str]:
    table = report["contrasts"].with_columns(
        pooled=pl.sum_horizontal(pl.col(_AXES) == "all").cast(int)
    )
    for _, rows in table.group_by("contrast", "variant", "treatment", maintain_order=True):
        row, cells = rows.row(rows["pooled"].arg_max() or 0, named=True), rows.filter(pooled=0)
        if row["effect"] is None and table.filter(contrast=row["contrast"])["effect"].count():
            continue  # it has data in another variant or treatment
        equivalence = _equivalence(row, report.about["analysis"]["alpha"])
        title = contrast_title(report, row) + limits(row)
        if "status" in row:  # the study has a plan
            title = f"{STATUSES[row['status']]}. {title}"
        yield f"{title}: {_result(row)}{equivalence}{_by_cell(cells)}"


def limits(row: Row) -> str:
    """Return the end of a title that says to which cells its contrast is limited, if it is."""
    return f", only for {row['where']}" if row["where"] else ""


def _result(row: Row) -> str:
    measure = find_measure(row["measure"])
    if row["p"] is None:
        return f"no data ({row['reason']})."
    sides = f"{level(row['first'], measure)} against {level(row['second'], measure)}"
    is_settled = row["verdict"] in (*PASSING, EQUIVALENT)
    claim = row["finding"] if is_settled else "the test can't tell them apart"
    return (
        f"{claim}. It was {sides}, a difference of {with_q(row, measure)}, over "
        f"{counted(row['cells'], 'cell')} and {row['n']:,} dyads."
    )


def _equivalence(row: Row, alpha: float) -> str:
    if row["tost_p"] is None:
        return ""
    measure = find_measure(row["measure"])
    low, high = (number(row[end], *precision(measure)) for end in ("tost_low", "tost_high"))
    bound = f"±{row['smallest_effect'] * measure.scale:g}{' points' if measure.is_share else ''}"
    interval = f" Its {100 * abs(1 - 2 * alpha):g}% interval, [{low}, {high}],"
    if row["verdict"] == EQUIVALENT:
        return f"{interval} lies within the smallest effect of interest, {bound}."
    return f"{interval} doesn't lie within the smallest effect of interest, {bound}."


def _by_cell(cells: pl.DataFrame) -> str:
    if cells["p"].count() < 2:
        return ""
    counts = cells.group_by("finding").len().sort("len", "finding", descending=True).rows()
    return f" Cell by cell: {listing(f'{finding} in {count}' for finding, count in counts)}."


def methods(report: Report) -> Iterator[str]:
    yield (
        "Declared contrasts are tested as the effects are, and corrected by Benjamini–Hochberg "
        "within their family, each way of pooling by itself."
    )
    if report["contrasts"]["smallest_effect"].count():
        yield (
            "Where a contrast names a smallest effect of interest, equivalence is tested by two "
            f"one-sided Welch tests, each at {report.about['analysis']['alpha']:g} and not "
            "corrected for other rows."
        )
