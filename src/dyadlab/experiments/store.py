"""Immutable blocks of finished dyads under results/store/<digest>/.

Snakemake deletes a job's output before it reruns the job, so the work itself is kept here. That
gives resume, more dyads, undoing a slip in the config, and cells shared between studies.
"""

import hashlib
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl
from filelock import FileLock

from dyadlab.errors import DyadlabError
from dyadlab.files import digest, read, write
from dyadlab.old_results import migrated
from dyadlab.results import DamagedFile, Metadata, parse_metadata, read_result, serialize

STORE = Path("results/store")
Weights = Mapping[str, Mapping[str, str | None]]
log = logging.getLogger("dyadlab")


class Block(NamedTuple):
    data: bytes
    metadata: Metadata

    @property
    def rows(self) -> pl.DataFrame:
        return migrated(pl.read_parquet(self.data), self.metadata)

    @property
    def provenance(self) -> list[Metadata]:
        """How it was made. One that was recovered from a cell stands for that cell's blocks."""
        made = {k: v for k, v in self.metadata.items() if k not in ("units", "digest", "checksum")}
        return list(self.metadata.get("recovered", [made]))

    def provenance_of(self, units: set[str]) -> list[Metadata]:
        """Return how some of its units were made, with a `content` that stands for just those."""
        if "recovered" in self.metadata and units == set(self.metadata["units"]):
            return self.provenance
        return [m | {"content": digest(m["content"], sorted(units))} for m in self.provenance]


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class Store:
    """The blocks of one digest. A unit is one dyad's work, and rows name theirs in `unit`."""

    def __init__(self, digest: str, study: str | None = None) -> None:
        """Open a store. One of played dyads is opened for a `study`, whose name new blocks get."""
        self.digest, self.folder, self.study = digest, STORE / digest, study
        self._read: dict[Path, Block | None] = {}

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lock the store. A second run that wants the same work waits, and then finds it done."""
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.folder / ".lock").acquire()
        except OSError as error:
            raise DyadlabError(
                f"Can't write in {self.folder}: {error.strerror}. Make the folder writable."
            ) from error
        with held:
            for leftover in self.folder.glob(".*.partial"):
                leftover.unlink()
            yield

    @property
    def blocks(self) -> list[Block]:
        """The sound blocks, oldest first. Each file is read once."""
        paths = sorted(self.folder.glob("*.parquet"))
        self._read |= {
            path: self._block(path, read(path)) for path in paths if path not in self._read
        }
        return [block for path in paths if (block := self._read[path])]

    def _block(self, path: Path, data: bytes) -> Block | None:
        """Return a file's block, or None if its name lacks its checksum or its digest differs."""
        metadata = parse_metadata(path, data) if path.stem.endswith(_checksum(data)) else None
        if metadata and metadata.get("digest") == self.digest:
            return Block(data, metadata)
        log.warning("Ignoring %s: it is torn, or was made under other settings.", path)
        return None

    @property
    def units(self) -> set[str]:
        return {unit for block in self.blocks for unit in block.metadata["units"]}

    def missing(self, units: Sequence[str]) -> list[str]:
        done = self.units
        return [unit for unit in units if unit not in done]

    @property
    def studies(self) -> set[str]:
        """The studies that have dyads here, as far as the blocks say."""
        return {block.metadata["study"] for block in self.blocks if "study" in block.metadata}

    @property
    def owners(self) -> set[str]:
        """The studies that have dyads here, or none if this study is among them."""
        return set() if self.study in self.studies else self.studies

    def check_weights(self, weights: Weights) -> None:
        for block in self.blocks:
            check_same_weights(block.metadata["weights"], weights, f"the dyads in {self.folder}")

    def check_sampler(self, new: Metadata) -> None:
        """Refuse a block for which a server was left other sampler settings than before."""
        for old in (made for block in self.blocks for made in block.provenance):
            for name, engine in old["engines"].items():
                if changed := _left_to_server(engine) ^ _left_to_server(new["engines"][name]):
                    raise DyadlabError(
                        f"The server of {name} treats {', '.join(sorted(changed))} otherwise than "
                        f"when the dyads in {self.folder} were played, and the two are never "
                        "mixed. Keep `dyads` as it was, or give the model a new `revision` to "
                        "play it afresh."
                    )

    def add(self, units: Sequence[str], rows: pl.DataFrame, metadata: Metadata) -> None:
        # The same rows give the same `content`, whenever and however fast they were made.
        content = _checksum(rows.serialize(format="json").encode())
        known = {"digest": self.digest, "units": list(units), "content": content}
        if self.study:
            known["study"] = self.study
        data = serialize(rows, known | metadata)
        path = self.folder / f"{len([*self.folder.glob('*.parquet')]):06}-{_checksum(data)}.parquet"
        write(path, data)
        self._read[path] = self._block(path, data)

    def read(self, units: Sequence[str]) -> tuple[pl.DataFrame, list[Metadata]]:
        """Return the rows of these units in their order, and how their blocks were made."""
        wanted, taken = set(units), {}
        for block in self._in_order_of_choice():
            taken[id(block)] = wanted.intersection(block.metadata["units"])
            wanted -= taken[id(block)]
        if wanted:
            raise DyadlabError(f"{self.folder} lost a block while it was read. Run again.")
        frames, used = [], []
        for block in self.blocks:
            if part := taken[id(block)]:
                frames.append(block.rows.filter(pl.col("unit").is_in([*part])))
                used += block.provenance_of(part)
        position = pl.col("unit").cast(pl.Enum(units))
        # A later release may have added a column, which is then empty in the earlier blocks.
        rows = pl.concat(frames, how="diagonal_relaxed")
        return rows.sort(position, maintain_order=True).drop("unit"), used

    def _in_order_of_choice(self) -> list[Block]:
        """Return the blocks in the order that makes a study's cell come out as it was.

        One digest can stand for different dyads, as when two machines played it.
        """
        of_study = [b for b in self.blocks if self.study and b.metadata.get("study") == self.study]
        others = [block for block in self.blocks if block not in of_study]
        return [*reversed(of_study), *sorted(others, key=lambda b: "recovered" not in b.metadata)]


def recover_cell(path: Path, study: str) -> None:
    """Put the dyads of a cell's file into the study's store, before the file is replaced."""
    if not path.exists():
        return
    try:
        turns, metadata = read_result(path)
    except DamagedFile:
        log.warning("%s is damaged, and will be rebuilt from results/store.", path)
        return
    store, turns = Store(metadata["digest"], study), migrated(turns, metadata)
    rows = turns.with_columns(unit=pl.col("dyad").cast(str))
    units = rows["unit"].unique(maintain_order=True).to_list()
    with store.lock():
        if store.missing(units) or store.owners or not store.read(units)[0].equals(turns):
            store.check_weights(metadata["weights"])
            store.add(
                units, rows, {"weights": metadata["weights"], "recovered": metadata["blocks"]}
            )


def _left_to_server(engine: Metadata) -> set[str]:
    return set(engine.get("sampler_left_to_server", ()))


def check_same_weights(then: Weights, now: Weights, what: str) -> None:
    for name in then.keys() & now.keys():
        before, after = then[name]["sha256"], now[name]["sha256"]
        if before != after:
            raise DyadlabError(
                f"The weights of {name} have changed since {what} were played (SHA-256 "
                f"{str(before)[:12]}, now {str(after)[:12]}), and two are never mixed. Restore "
                "them, or give the model a new `revision` or name to play it afresh."
            )
