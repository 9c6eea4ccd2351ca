"""Delimited text and workbooks: finding the header, and the table among a sheet's other rows."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.files import decode
from dyadlab.importing.formats.otree_columns import names_of_field
from dyadlab.importing.formats.sections import Section, sections, title_above
from dyadlab.importing.formats.workbook_size import within_limits
from dyadlab.importing.formats.ztree import is_ztree_header, read_ztree
from dyadlab.importing.options import Options
from dyadlab.importing.table import (
    ROW,
    NoRounds,
    Row,
    Table,
    as_text,
    by_value,
    choose,
    headed,
    key,
    some,
)

_KINDS = {",": "CSV", ";": "CSV with semicolons", "\t": "TSV", "|": "Text with bars"}
_NEAR_THE_TOP, _HEADER_WITHIN = 50, 20_000


class _Header(NamedTuple):
    names_action: bool
    filled: int
    row: int


def read_delimited(path: Path, options: Options) -> Table:
    data = decode(path.read_bytes()).encode().replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not data.strip() or b"\0" in data[:1024]:
        raise (DyadlabError if data.strip() else NoRounds)(
            f"{path} is empty, or is not CSV, TSV, Excel, JSON, Parquet, Stata, SPSS or R."
        )
    rows = {delimiter: partial(_split, data, delimiter) for delimiter in _KINDS}
    headers = _headers(rows, options)
    delimiter = max(headers, key=lambda each: headers[each][:2])
    kind = _KINDS[delimiter]
    if not headers[delimiter].names_action and (aligned := _aligned(data, options)):
        data, delimiter, kind = aligned, "\t", "Columns aligned with spaces"
        rows[delimiter] = partial(_split, data, delimiter)
        headers = _headers({delimiter: rows[delimiter]}, options)
    index = headers[delimiter].row
    *above, header = islice(rows[delimiter](), index + 1)
    if is_ztree_header(header):
        return read_ztree(path, rows[delimiter](), options)
    # One column more than the header has shows rows with a stray delimiter.
    schema = {str(column): pl.Categorical for column in range(len(header) + 1)}
    start = sum(map(len, islice(io.BytesIO(data), index + 1)))
    body = (delimiter * len(header) + "\n").encode() + data[start:]
    del data, rows
    try:
        cells = pl.read_csv(
            body, has_header=False, separator=delimiter, schema=schema, truncate_ragged_lines=True
        )
    except pl.exceptions.ComputeError as error:
        raise DyadlabError(
            f"{path} can't be read, probably for a stray quotation mark: {some([error])}"
        ) from None
    del body
    first = Section(title_above(above), header, cells[1:].with_row_index(ROW, index + 2))
    section, notes = _with_actions(path, first, options, options.sheet)
    _check_fields(path, section, delimiter)
    return replace(headed(kind, section.rows.lazy(), section.header), notes=notes)


def _aligned(data: bytes, options: Options) -> bytes | None:
    """Return text whose columns are aligned with spaces as TSV, if it then has a header."""
    tabbed = re.sub(rb" +", b"\t", re.sub(rb"(?m)^ +| +$", b"", data))
    header = _header(islice(_split(tabbed, "\t"), _NEAR_THE_TOP), options)
    if not header.names_action:
        return None
    widths = {line.count(b"\t") + 1 for line in tabbed.splitlines()[header.row :] if line}
    return tabbed if widths == {header.filled} else None  # an empty cell would shift the others


def read_workbook(path: Path, options: Options) -> Table:
    import fastexcel

    source, pruned = within_limits(path)
    try:
        book = fastexcel.read_excel(source)
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in book.sheet_names
            if options.sheet == name or options.sheet not in book.sheet_names
        }
    except fastexcel.FastExcelError as error:
        raise DyadlabError(f"{path} can't be read: {str(error).splitlines()[0]}") from None
    headers = _headers({name: cells.iter_rows for name, cells in sheets.items()}, options)
    fullest = {name: name for name in sorted(sheets, key=lambda name: -headers[name].filled)}
    fitting = (name for name in sheets if headers[name].names_action)
    name = choose(path, "sheet", fullest, fitting, options.sheet)
    cells, index = sheets[name], headers[name].row
    if cells.is_empty():
        raise DyadlabError(f"{path} is empty.")
    *above, header = cells.head(index + 1).rows()
    if is_ztree_header(header):
        return read_ztree(path, cells.iter_rows(), replace(options, sheet=None))
    first = Section(title_above(above), header, cells[index + 1 :].with_row_index(ROW, index + 2))
    section, notes = _with_actions(path, first, options, None, in_workbook=True)
    return replace(
        headed(f"Sheet '{name}'", section.rows.lazy(), section.header), notes=notes + pruned
    )


def _split(data: bytes, delimiter: str) -> Iterator[Row]:
    """Split the text line by line, so that a stray quotation mark in a title does no harm."""
    for line in io.BytesIO(data):
        try:
            yield next(csv.reader([line.decode()], delimiter=delimiter), [])
        except csv.Error:  # a field too long for any header
            yield []


def _names_action(row: Row, options: Options) -> bool:
    return any(options.holds_actions(name) for cell in row for name in names_of_field(key(cell)))


def _headers(
    readings: Mapping[str, Callable[[], Iterable[Row]]], options: Options
) -> dict[str, _Header]:
    """Find each reading's header. Other tables may lie above it only if none is near the top."""
    for most in (_NEAR_THE_TOP, _HEADER_WITHIN):
        headers = {name: _header(islice(rows(), most), options) for name, rows in readings.items()}
        if any(header.names_action for header in headers.values()):
            break
    return headers


def _header(rows: Iterable[Row], options: Options) -> _Header:
    """Find the first row that names the actions, or else the fullest near the top."""
    fullest = _Header(False, 0, 0)
    for index, row in enumerate(rows):
        filled = sum(bool(cell and cell.strip()) for cell in row)
        if filled > 1 and _names_action(row, options):
            return _Header(True, filled, index)
        if filled > fullest.filled and index < _NEAR_THE_TOP:
            fullest = _Header(False, filled, index)
    return fullest


def _with_actions(
    path: Path, first: Section, options: Options, title: str | None, in_workbook: bool = False
) -> tuple[Section, list[str]]:
    """Return the one table that has actions, and a note on the rows below it that aren't read."""
    tables = sections(first, lambda row: _names_action(row, options))
    fitting = [each for each in tables if _names_action(each.header, options)] or [first]
    if len(fitting) > 1 and in_workbook:
        raise DyadlabError(f"{path} has several tables of actions in a sheet. Give each its own.")
    titles = [each.title for each in fitting]
    named = {
        each.title if each.title and titles.count(each.title) == 1 else str(number): each
        for number, each in enumerate(fitting, 1)
    }
    chosen = choose(path, "table", named, named, title if len(named) > 1 else None)
    unread = sum(len(each.rows) for each in tables if each is not chosen)
    note = f"{path} holds other tables too. Rows not read: {unread:,}."
    return chosen, [note] if len(tables) > 1 else []


def _check_fields(path: Path, section: Section, delimiter: str) -> None:
    rows, width = section.rows, section.rows.width - 2
    if len(overfull := (rows[:, -1].cast(pl.String).str.strip_chars() != "").arg_true()):
        raise DyadlabError(
            f"{path}, row {rows[ROW][overfull[0]]}: more fields than the header has. A value "
            f"that holds '{delimiter}' needs quotes."
        )
    # A quote that is opened by mistake swallows whole rows, up to the next one.
    swallowed = rf"\n(?:[^\n{delimiter}]*[{delimiter}]){{{min(max(2, width - 2), 200)}}}"
    runs_on = (by_value(c, as_text(c.name).str.contains(swallowed)) for c in rows.drop(ROW))
    if len(run_on := pl.select(pl.any_horizontal(runs_on)).to_series().arg_true()):
        raise DyadlabError(
            f"{path}, row {rows[ROW][run_on[0]]}: a quotation mark seems to run on into the rows "
            "below. Close it, or save the file as Excel, JSON Lines or Parquet."
        )
