"""Several tables, one below the other, with empty rows and perhaps titles between them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from dyadlab.importing.table import ROW, Row, as_text, by_value, key

_NUMBER = r"^\s*'?[-+]?[\d.,]+\s*$"


class Section(NamedTuple):
    title: str
    header: Row
    rows: pl.DataFrame  # ROW, then the cells


def title_above(rows: Sequence[Row]) -> str:
    """Return the last row with any text, if that is a single cell."""
    texts = [cells for row in rows if (cells := [c.strip() for c in row if c and c.strip()])]
    return texts[-1][0] if texts and len(texts[-1]) == 1 else ""


def sections(whole: Section, names_action: Callable[[Row], bool]) -> list[Section]:
    """Cut wherever an empty row is followed by a new header.

    An empty row within a table is common, so rows that could be data stay in their table.
    """
    cells = whole.rows.drop(ROW)
    filled = _count(cells, r"\S")
    if not (filled == 0).any():
        return [whole]
    rows = pl.DataFrame({"filled": filled, "numbers": _count(cells, _NUMBER)}).with_row_index()
    rows = rows.with_columns(block=(pl.col("filled") == 0).cum_sum()).filter(pl.col("filled") > 0)
    wide = pl.col("filled") > 1
    blocks = rows.group_by("block", maintain_order=True).agg(
        start=pl.col("index").first(),
        end=pl.col("index").last() + 1,
        head=pl.col("index").filter(wide).first(),
        numbers=pl.col("numbers").filter(wide).first(),
    )
    blocks = blocks.drop_nulls("head")
    if blocks.is_empty():
        return [whole]
    top = cells[blocks["start"][0] : blocks["end"][0]]
    numeric = [column.cast(pl.String).str.contains(_NUMBER).all() for column in top]
    numeric = [holds and column.count() > 0 for holds, column in zip(numeric, top)]
    blocks = blocks.with_columns(after=pl.col("end").shift())[1:].filter(numbers=0)

    earlier, section, start = [], whole, 0
    for after, head in blocks.select("after", "head").iter_rows():
        header, title = cells.row(head), title_above(cells[after:head].rows())
        if not names_action(header):
            text_for_number = any(holds and key(cell) for holds, cell in zip(numeric, header))
            if not (title or text_for_number) or _recurs(cells, head):
                continue
        elif not title and _keys(header) == _keys(section.header):
            continue  # files that were joined end to end
        earlier.append(section._replace(rows=whole.rows[start:after]))
        section, start = Section(title, header, whole.rows), head + 1
    return [*earlier, section._replace(rows=whole.rows[start:])]


def _count(cells: pl.DataFrame, pattern: str) -> pl.Series:
    """Count how many cells of each row match."""
    matches = (by_value(column, as_text(column.name).str.contains(pattern)) for column in cells)
    return pl.select(pl.sum_horizontal(matches)).to_series()


def _recurs(cells: pl.DataFrame, index: int) -> bool:
    """Say whether most of a row's values are found elsewhere in their columns, as data are."""
    row = [(column, column[index]) for column in cells if key(column[index])]
    return 2 * sum((column == value).sum() > 1 for column, value in row) > len(row)


def _keys(header: Row) -> list[str]:
    return list(filter(None, map(key, header)))
