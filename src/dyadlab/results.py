"""The files under results/: Parquet tables that carry their own provenance and checksum."""

import hashlib
import io
import json
from pathlib import Path
from typing import Any

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.files import read, write

FORMAT_VERSION = 2
MODEL_GAME = ["variant", "model", "game"]
STRATUM = [*MODEL_GAME, "context"]
UNSPECIFIED = "unspecified"  # the model, game or context of imported turns that name none
CELL = [*STRATUM, "treatment"]
DECISION = ["dyad", "seat", "round"]
MOVE = ["move", "target"]  # tell a seat's choices in one round apart
_PRESENTED = pl.col("presentation").str.extract_groups(r"^A=(?<A>.+?) B=(?<B>.+?)(?: options=.*)?$")
SHOWN_LABELS = [_PRESENTED.struct[action].fill_null(action) for action in "AB"]  # in a 2×2 game

Metadata = dict[str, Any]
# A file's checksum stands in its metadata. It is that of all its bytes, with zeros in its place.
_MARK, _ZEROS = b"file-sha256:", b"0" * 64


class DamagedFile(DyadlabError):
    def __init__(self, path: Path, problem: str = "is damaged") -> None:
        super().__init__(
            f"{path} {problem}. Copy it again, or run snakemake in its study, which rebuilds it "
            "from results/store and plays only what is missing there."
        )


def metadata_text(metadata: Metadata) -> str:
    """Write metadata with the format's version, and room for `with_checksum` to fill in."""
    checksum = (_MARK + _ZEROS).decode()
    return json.dumps({"format_version": FORMAT_VERSION, **metadata, "checksum": checksum})


def with_checksum(data: bytes) -> bytes:
    before, mark, rest = data.rpartition(_MARK)
    if not mark:  # written before there were checksums
        return data
    after = rest[len(_ZEROS) :]
    checksum = hashlib.sha256(before + mark + _ZEROS + after).hexdigest()
    return before + mark + checksum.encode() + after


def read_verified(path: Path) -> bytes:
    if with_checksum(data := read(path)) != data:
        raise DamagedFile(path)
    return data


def serialize(rows: pl.DataFrame, metadata: Metadata) -> bytes:
    buffer = io.BytesIO()
    rows.write_parquet(buffer, metadata={"dyadlab": metadata_text(metadata)})
    return with_checksum(buffer.getvalue())


def write_result(path: Path, rows: pl.DataFrame, metadata: Metadata) -> None:
    write(path, serialize(rows, metadata))


def parse_metadata(path: Path, data: bytes) -> Metadata | None:
    """Return the metadata in a Parquet file's bytes, or None if the file is not ours."""
    try:
        text = pl.read_parquet_metadata(io.BytesIO(data)).get("dyadlab")
        metadata: Metadata | None = None if text is None else json.loads(text)
        version = FORMAT_VERSION if metadata is None else metadata["format_version"]
    except (OSError, ValueError, KeyError, pl.exceptions.PolarsError):
        raise DamagedFile(path) from None
    if version > FORMAT_VERSION:
        raise DyadlabError(
            f"{path} has format version {version}, and this dyadlab reads up to "
            f"{FORMAT_VERSION}. Upgrade dyadlab."
        )
    return metadata


def read_metadata(path: Path) -> Metadata | None:
    """Return a Parquet file's metadata, or None if it is absent or not ours."""
    return parse_metadata(path, read_verified(path)) if path.exists() else None


def read_result(path: Path) -> tuple[pl.DataFrame, Metadata]:
    """Return a result's rows and metadata, once its checksum, if it has one, is verified."""
    if not path.exists():
        raise DyadlabError(f"{path} is missing. Run snakemake first.")
    if (metadata := parse_metadata(path, data := read_verified(path))) is None:
        raise DamagedFile(path, "is not a dyadlab result")
    try:
        return pl.read_parquet(data), metadata
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise DamagedFile(path) from None
