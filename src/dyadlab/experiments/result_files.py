"""The files that model jobs make: where each lies, and whether it is up to date.

Each carries a stamp of what it was made from. That, and not Snakemake's history or the file's
age, says whether it is current, so results stay valid when they are copied.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import polars as pl
from safetensors import SafetensorError, safe_open

from dyadlab.errors import DyadlabError
from dyadlab.experiments.store import Weights, check_same_weights
from dyadlab.files import digest
from dyadlab.old_results import migrated
from dyadlab.results import (
    DamagedFile,
    Metadata,
    read_metadata,
    read_result,
    read_verified,
    write_result,
)

# What Experiment 3 writes for a model with no complete talk dyad, so that the study goes on.
NO_ROWS = pl.DataFrame(schema={"dyad": pl.Int32})


@dataclass(frozen=True)
class ResultFile:
    path: Path
    digest: str
    dyads: int
    sources: tuple["ResultFile", ...] = ()

    def metadata(self) -> Metadata | None:
        """Return the file's metadata, or None if it is absent or damaged, and has to be made."""
        try:
            return self._read_metadata()
        except DamagedFile:
            return None

    def _read_metadata(self) -> Metadata | None:
        if self.path.suffix == ".parquet" or not self.path.exists():
            return read_metadata(self.path)
        read_verified(self.path)
        try:
            with safe_open(self.path, "numpy") as file:
                metadata: Metadata = json.loads(file.metadata()["dyadlab"])
        except (SafetensorError, KeyError, TypeError, ValueError):
            raise DamagedFile(self.path) from None
        return metadata

    def stamp(self) -> Metadata:
        made_from = [(source.metadata() or {}).get("content") for source in self.sources]
        return {"digest": self.digest, "dyads": self.dyads, "made_from": made_from}

    def _matches(self, metadata: Metadata | None) -> bool:
        return all((metadata or {}).get(key) == value for key, value in self.stamp().items())

    def is_current(self) -> bool:
        return self._matches(self.metadata())

    def current_metadata(self) -> Metadata:
        """Return the file's metadata, or raise if it is missing, damaged or out of date."""
        metadata = self._read_metadata()
        if metadata is None or not self._matches(metadata):
            state = "was made under other settings" if metadata else "is missing"
            raise DyadlabError(f"{self.path} {state}. Run snakemake with this config first.")
        return metadata

    def read(self) -> tuple[pl.DataFrame, Metadata]:
        self.current_metadata()
        rows, metadata = read_result(self.path)
        return migrated(rows, metadata), metadata

    def write(self, rows: pl.DataFrame, blocks: list[Metadata], **more: object) -> None:
        weights = one_set_of_weights([block["weights"] for block in blocks])
        content = digest([block["content"] for block in blocks], self.dyads)
        described = {"content": content, "weights": weights, "blocks": blocks}
        write_result(self.path, rows, self.stamp() | described | more)


def one_set_of_weights(records: list[Weights]) -> Weights:
    """Merge records of weights, refusing two hashes under one name."""
    merged: Weights = {}
    for record in records:
        check_same_weights(merged, record, "some of this study's cells")
        merged = {**merged, **record}
    return merged
