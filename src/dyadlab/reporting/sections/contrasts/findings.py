from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import Row, contrast_title, counted, level, listing, with_q

_AXES = ("model", "game", "context")


def findings(report: Report) -> Iterator[str]:
    table = report["contrasts"].with_columns(
        pooled=pl.sum_horizontal(pl.col(_AXES) == "all").cast(int)
    )
    for _, rows in table.group_by("contrast", "variant", "treatment", maintain_order=True):
        row, cells = rows.row(rows["pooled"].arg_max() or 0, named=True), rows.filter(pooled=0)
        if row["effect"] is None and table.filter(contrast=row["contrast"])["effect"].count():
            continue  # it has data in another variant or treatment
        yield f"{contrast_title(report, row)}: {_result(row)}{_by_cell(cells)}"


def _result(row: Row) -> str:
    measure = find_measure(row["measure"])
    if row["p"] is None:
        return f"no data ({row['reason']})."
    sides = f"{level(row['first'], measure)} against {level(row['second'], measure)}"
    claim = row["finding"] if row["verdict"] in PASSING else "the test can't tell them apart"
    return (
        f"{claim}. It was {sides}, a difference of {with_q(row, measure)}, over "
        f"{counted(row['cells'], 'cell')} and {row['n']:,} dyads."
    )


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
