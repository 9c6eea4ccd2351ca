"""Which files to read, the limits on them, and the reader for each kind."""

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.importing.formats.json_files import read_json
from dyadlab.importing.formats.spreadsheets import read_delimited, read_workbook
from dyadlab.importing.formats.statistics_files import SUFFIXES as STATISTICS
from dyadlab.importing.formats.statistics_files import read_statistics
from dyadlab.importing.options import Options
from dyadlab.importing.table import ROW, Table, check_rows, headed, some
from dyadlab.old_results import read_cell
from dyadlab.results import read_metadata

MAX_BYTES, MAX_PACKED_BYTES, MAX_FILES = 1_000_000_000, 100_000_000, 20_000
_EXCEL = {".xlsx", ".xlsm", ".xls", ".ods"}
_JSON = {".jsonl", ".ndjson", ".json"}
_DATA = {".csv", ".tsv", *_EXCEL, *_JSON, *STATISTICS}


def expand(paths: Sequence[Path]) -> list[Path]:
    """List the files to read. A folder stands for its data files, and a study's for its cells."""
    files = [file for path in paths for file in (_files_in(path) if path.is_dir() else [path])]
    return list({file.resolve(): file for file in files}.values())


def _files_in(path: Path) -> list[Path]:
    folder = path / "cells" if (path / "cells").is_dir() else path
    if files := list(islice(folder.rglob("*.parquet"), MAX_FILES + 1)):
        return sorted(files)
    if not (files := list(islice(_data_files(folder), MAX_FILES + 1))):
        raise DyadlabError(f"{path} holds no data files. Name the files to read.")
    if len(kinds := sorted({file.suffix.lower() for file in files})) > 1:
        raise DyadlabError(
            f"{path} holds files of several kinds ({some(kinds)}). Name those to read, as in "
            f"{path}/*{kinds[-1]}."
        )
    return sorted(files)


def _data_files(folder: Path) -> Iterator[Path]:
    """Yield a folder's data files, but no hidden file, Excel's lock file or report."""
    for parent, folders, names in os.walk(folder):
        reports = [name for name in folders if Path(parent, name, "tables/about.json").exists()]
        folders[:] = [name for name in folders if not name.startswith(".") and name not in reports]
        for file in (Path(parent, name) for name in names if not name.startswith((".", "~$"))):
            if file.suffix.lower() in _DATA:
                yield file


def check_limits(paths: Sequence[Path]) -> None:
    if len(paths) > MAX_FILES:
        raise DyadlabError(
            f"The input is over {MAX_FILES:,} files, the limit. Join them as JSON Lines or CSV."
        )
    for path in paths:
        if not path.is_file():
            raise DyadlabError(f"{path}: no such file.")
        if path.suffix.lower() in {*_EXCEL, *STATISTICS} and path.stat().st_size > MAX_PACKED_BYTES:
            raise DyadlabError(
                f"{path} is over {MAX_PACKED_BYTES // 10**6} MB, the limit for a workbook or a "
                "Stata, SPSS or R file. Save it as CSV."
            )
    if sum(path.stat().st_size for path in paths) > MAX_BYTES:
        raise DyadlabError(
            f"The input is over {MAX_BYTES // 10**9} GB, the limit. Drop long text columns, save "
            "it as Parquet, or split it by model."
        )


def read_table(path: Path, options: Options) -> Table:
    with path.open("rb") as file:
        magic, suffix = file.read(4), path.suffix.lower()
    if magic == b"PAR1":
        return _read_parquet(path)
    if suffix in _EXCEL and magic[:2] in (b"PK", b"\xd0\xcf"):
        return read_workbook(path, options)
    if suffix in _JSON:
        return read_json(path, options)
    if suffix in STATISTICS:
        return read_statistics(path, options)
    return read_delimited(path, options)


def _read_parquet(path: Path) -> Table:
    is_ours = "cell" in (read_metadata(path) or {}) if path.suffix == ".parquet" else False
    cells = (
        read_cell(path)[0].drop("policy", "message_sent", "value").lazy()
        if is_ours
        else pl.scan_parquet(path, glob=False)
    )
    check_rows(path, cells.select(pl.len()).collect().item())
    schema, columns = cells.collect_schema(), []
    for index, dtype in enumerate(schema.dtypes()):
        if "Binary" in str(dtype):  # at any depth: bytes have no text
            text = pl.lit(None, pl.String)
        elif dtype.is_nested() or dtype == pl.Duration:
            encoded = pl.struct(pl.nth(index).alias("v")).struct.json_encode()
            text = encoded.str.extract(r'^\{"v":(.*)\}$').replace("null", None)
        else:
            text = pl.nth(index).cast(pl.String)
        columns.append(text.alias(str(index)))
    return headed("Parquet", cells.select(columns).with_row_index(ROW, 1), schema.names())
