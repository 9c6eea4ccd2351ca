"""The report's tables as the page shows them, and the files that can be saved from it."""

import base64
import gzip
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dyadlab.analysis.report import IN_PAPERS_SIGN, Report, as_changes
from dyadlab.files import read
from dyadlab.reporting.section import Section
from dyadlab.reporting.wording import with_interval

_MOST_ROWS = 600
_LARGEST_FILE = 4_000_000  # packed


class Table(NamedTuple):
    name: str
    columns: list[str]
    numeric: list[bool]
    rows: list[list[str]]
    total: int
    file: str | None = None  # packed
    is_turned: bool = False  # its file has the opposite sign


def packed(path: Path) -> str | None:
    """Return a file as gzip in base64, or None if it would make the page too large."""
    data = gzip.compress(read(path), 6, mtime=0)
    return base64.b64encode(data).decode() if len(data) <= _LARGEST_FILE else None


def shown(report: Report, name: str) -> Table:
    """Return a table's first rows, with the sign of the rest of the page, and its whole file."""
    first, total = report.preview(name, _MOST_ROWS)
    first = as_changes(name, first)
    if name in IN_PAPERS_SIGN:
        first = first.drop("change", strict=False).rename(lambda c: c.replace("effect", "change"))
    file = packed(report.folder / "tables" / f"{name}.csv")
    return _table(name, first)._replace(total=total, file=file, is_turned=name in IN_PAPERS_SIGN)


def _table(name: str, table: pl.DataFrame) -> Table:
    rows = [[_text(value) for value in row] for row in table.iter_rows()]
    return Table(name, table.columns, [t.is_numeric() for t in table.dtypes], rows, len(table))


def _text(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4f}" if value == 0 or abs(value) >= 1e-4 else f"{value:.1e}"
    return "" if value is None else str(value)[:300]


def scorecard_table(report: Report, card: pl.DataFrame) -> Table:
    columns = ["Finding", "Unit", "Published", "Ours", "Agrees in sign", "Agrees in size"]
    numeric = [column in ("Published", "Ours") for column in columns]
    rows = [_score(row) for row in card.iter_rows(named=True)]
    file = packed(report.folder / "tables/scorecard.csv")
    return Table("scorecard", columns, numeric, rows, len(rows), file)


def _score(row: dict[str, Any]) -> list[str]:
    digits = {"count": 0, "layer": 0, "payoff": 3}.get(row["unit"], 2)
    # With the digits that were published, and no more.
    value, low, high = (row[f"published{end}"] for end in ("", "_low", "_high"))
    published = f"{value:,g}" + (f" [{low:g}, {high:g}]" if low is not None else "")
    values = [published.replace("-", "−"), with_interval(row, "ours", 1, digits, signed=False)]
    if row["out_of"] is not None:
        values[1] += f" of {row['out_of']:,}"
    agrees = [
        {True: "yes", False: "no", None: "–"}[row[f"agrees_in_{what}"]] for what in ("sign", "size")
    ]
    return [row["finding"], row["unit"], *values, *agrees]


def provenance_table(report: Report, sections: Sequence[Section]) -> Table:
    tables = [
        report[f"{section.name}_provenance"].select(pl.lit(section.name).alias("stage"), pl.all())
        for section in sections
    ]
    # Stages that read the same results say the same of them.
    table = pl.concat(tables, how="diagonal_relaxed")
    table = table.unique(table.columns[1:], keep="first", maintain_order=True)
    return _table("provenance", table.select(column for column in table if column.count()))
