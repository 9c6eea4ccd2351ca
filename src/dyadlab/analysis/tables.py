"""The CSV tables of a report: their names, and writing them so that text stays text."""

import json
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.files import write
from dyadlab.results import CELL

TABLES = {
    "behaviour": "arms levels effects outcomes cycling errors sensitivity penalty transcripts",
    "replay": "message_replay message_replay_rounds history_message history_message_rounds "
    "history_message_levels replay_strata",
    "activations": "layers ablation_arms ablation_transcripts engine_agreement",
    "audit": "audit",
}
_TEXT = {*CELL, "player", "presentation", "action", "message", "message_seen", "reply", "error"}
_TEXT |= {"condition", "test", "family", "verdict", "conclusion", "measure", "kind", "warning"}
_TEXT |= {"outcome", "control", "arm"}
# A spreadsheet runs a cell that starts with one of these. An apostrophe makes it text, and
# guarding apostrophes too lets the reader undo that exactly.
_FORMULA = r"^(\s*[=+\-@]|['\t\r])"


def table_names(stage: str) -> list[str]:
    return [*TABLES[stage].split(), f"{stage}_warnings"]


def interval(name: str) -> tuple[str, str, str]:
    """The columns of a value and of its interval's two ends."""
    prefix = "ci" if name in ("effect", "value") else name
    return name, f"{prefix}_low", f"{prefix}_high"


def write_tables(report: Path, tables: Mapping[str, pl.DataFrame]) -> None:
    for name, table in tables.items():
        # Rounded, since sums in another order differ in their last bits.
        numbers = pl.col(pl.Float64).exclude("p", "q").round(12) + 0.0
        safe = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"), numbers)
        write(report / "tables" / f"{name}.csv", safe.fill_nan(None).write_csv())


class Report:
    """A folder of tables, as figures and the page read them."""

    def __init__(self, folder: Path, **about: Any) -> None:
        """`about` stands in for the folder's own description, which may not be written yet."""
        self.folder, self._about = folder, about
        self._tables: dict[str, pl.DataFrame] = {}

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self._tables:
            data = self._file(f"{name}.csv").read_bytes()
            text = _TEXT.intersection(data.partition(b"\n")[0].decode().split(","))
            table = pl.read_csv(
                data, schema_overrides=dict.fromkeys(text, pl.String), infer_schema_length=None
            )
            empty = [c.name for c in table if c.name not in text and not c.count()]
            self._tables[name] = table.with_columns(pl.col(empty).cast(pl.Float64)).with_columns(
                pl.col(pl.String).str.strip_prefix("'")
            )
        return self._tables[name]

    @cached_property
    def about(self) -> dict[str, Any]:
        """The study's name, settings, titles and provenance."""
        return self._about or json.loads(self._file("about.json").read_text())

    def write_about(self, about: Mapping[str, Any]) -> None:
        write(self.folder / "tables" / "about.json", json.dumps(about, indent=1))

    def title(self, name: str) -> str:
        readable = name.replace("_", " ")
        return str(self.about["titles"].get(name, readable[:1].upper() + readable[1:]))

    def _file(self, name: str) -> Path:
        path = self.folder / "tables" / name
        if not path.exists():
            raise DyadlabError(f"{path} is missing. Run the stage that makes it first.")
        return path
