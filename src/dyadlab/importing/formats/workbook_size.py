"""What a workbook would cost to open, found before it is opened.

The reader holds a sheet as a full rectangle, and aborts the process if that doesn't fit.
"""

import io
import re
import zipfile
import zlib
from itertools import pairwise
from pathlib import Path

from dyadlab.errors import DyadlabError

MAX_UNPACKED_BYTES, MAX_CELLS = 500_000_000, 50_000_000
# Up to so many cells are strays, if that many empty rows or columns part them from the rest.
_MOST_STRAYS, _ROWS_APART, _COLUMNS_APART = 100, 10_000, 200
_CELL = re.compile(rb'<c\b[^<>]*?\br="([A-Z]{1,3})(\d{1,7})"[^<>]*?(?:/>|>[^\0]{0,70000}?</c>)')


def within_limits(path: Path) -> tuple[Path | bytes, list[str]]:
    """Return the workbook, without any stray cells far from its tables, and a note on those."""
    if not zipfile.is_zipfile(path):
        return path, []
    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(member.file_size for member in archive.infolist()))
            parts = {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, NotImplementedError, RuntimeError) as error:
        raise DyadlabError(f"{path} can't be read: {error}") from None
    sheets = {name: xml for name, xml in parts.items() if "worksheets/" in name}
    _check_size(path, _shared_text(parts.get("xl/sharedStrings.xml", b""), sheets))
    pruned = {name: _without_strays(path, xml) for name, xml in sheets.items()}
    if pruned == sheets:
        return path, []
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in (parts | pruned).items():
            archive.writestr(name, content)
    return buffer.getvalue(), [f"{path} has stray cells far from its tables, which weren't read."]


def _check_size(path: Path, unpacked: int) -> None:
    if unpacked > MAX_UNPACKED_BYTES:
        raise DyadlabError(
            f"{path} unpacks to {unpacked // 10**6:,} MB, and the limit is "
            f"{MAX_UNPACKED_BYTES // 10**6} MB. Save it as CSV."
        )


def _shared_text(strings: bytes, sheets: dict[str, bytes]) -> int:
    """Count the bytes of text in all cells. A workbook stores a repeated text only once."""
    sizes = [len(text) for text in strings.split(b"<si>")[1:]]
    uses = (use for xml in sheets.values() for use in re.finditer(rb't="s"[^<>]*><v>(\d+)', xml))
    return sum(sizes[number] for use in uses if (number := int(use[1])) < len(sizes))


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _end_of_tables(used: set[int], apart: int) -> int:
    places = sorted(used)
    gaps = (place for place, following in pairwise(places) if following - place > apart)
    return next(gaps, places[-1] if places else 0)


def _without_strays(path: Path, xml: bytes) -> bytes:
    columns = set(map(_column_number, set(re.findall(rb'<c\b[^<>]*?\br="([A-Z]{1,3})\d', xml))))
    rows = set(map(int, re.findall(rb'<row\b[^<>]*?\br="(\d{1,7})"', xml)))
    if max(rows, default=0) * max(columns, default=0) <= MAX_CELLS // 10:
        return xml
    width, height = _end_of_tables(columns, _COLUMNS_APART), _end_of_tables(rows, _ROWS_APART)
    strays = 0

    def unless_stray(cell: re.Match[bytes]) -> bytes:
        nonlocal strays
        if _column_number(cell[1]) <= width and int(cell[2]) <= height:
            return cell[0]
        strays += not cell[0].endswith(b"/>")  # which is only formatted
        return b""

    pruned = re.sub(rb"<dimension [^<>]*>", b"", _CELL.sub(unless_stray, xml))
    if strays <= _MOST_STRAYS and width * height <= MAX_CELLS:
        return pruned if (width, height) != (max(columns), max(rows)) else xml
    if max(rows) * max(columns) <= MAX_CELLS:
        return xml
    raise DyadlabError(f"{path} has a sheet that spans over {MAX_CELLS:,} cells. Save it as CSV.")
