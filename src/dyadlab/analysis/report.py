"""The CSV tables of a report: writing them so that text stays text, and reading them back."""

import hashlib
import json
import unicodedata
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from dyadlab.analysis.measuring.arms import shared_labels
from dyadlab.analysis.measuring.measure import Labels, Measure
from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.errors import DyadlabError
from dyadlab.files import atomic, read, write
from dyadlab.results import CELL, UNSPECIFIED
from dyadlab.stamps import recorded_checksums
from dyadlab.study.games.shape import Shape, read_shape

MINUS = " − "  # between the two levels of a contrast
_TEXT = {*CELL, "player", "presentation", "action", "message", "message_seen", "reply", "error"}
_TEXT |= {"condition", "test", "family", "verdict", "conclusion", "measure", "kind", "warning"}
_TEXT |= {"outcome", "control", "arm", "finding", "reason", "variant_verdict", "baseline_verdict"}
_TEXT |= {"contrast", "strategy", "same_as", "after", "code", "named", "label_a", "label_b"}
_TEXT |= {"intended_action", "thought", "move", "shape", "message_sent", "region"}
_TEXT |= {"actions", "payoffs", "mixed_p_a", "note", "setting", "where"}
_TEXT |= {"subject", "partner_action"}
# A spreadsheet runs a cell that starts with one of these. An apostrophe makes it text, and
# guarding apostrophes too lets the reader undo that exactly.
_FORMULA = r"^(\s*[=+\-@]|['\t\r])"
# These columns keep the paper's sign, control minus treated, to be set beside its own.
IN_PAPERS_SIGN = {
    **dict.fromkeys(["effects", "outcomes", "sensitivity", "penalty"], ("effect",)),
    **dict.fromkeys(
        ["message_replay", "message_replay_rounds"], ("effect", "drift", "uncertainty")
    ),
    "audit": ("effect", "variant_effect", "baseline_effect"),
}


def interval(name: str) -> tuple[str, str, str]:
    """Name the columns of a value and of its interval's two ends."""
    prefix = "ci" if name in ("effect", "value", "share") else name
    return name, f"{prefix}_low", f"{prefix}_high"


def as_changes(name: str, table: pl.DataFrame) -> pl.DataFrame:
    """Return a table with its effects as treated minus control, the sign that readers are given."""
    if name not in IN_PAPERS_SIGN:
        return table
    sources: dict[str, str] = {}
    for value, low, high in map(interval, IN_PAPERS_SIGN[name]):
        sources |= {value: value, low: high, high: low}
    return table.with_columns(
        pl.col("^.*verdict$")
        .cast(pl.String)
        .replace({"positive": "negative", "negative": "positive"}),
        **{column: 0.0 - pl.col(source) for column, source in sources.items() if column in table},
    )


def isolated(name: str) -> str:
    """Keep a right-to-left name from turning round the words, signs and numbers beside it."""
    is_right_to_left = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in name)
    return (
        f"\N{FIRST STRONG ISOLATE}{name}\N{POP DIRECTIONAL ISOLATE}" if is_right_to_left else name
    )


def write_tables(report: Path, tables: Mapping[str, pl.DataFrame]) -> None:
    for name, table in tables.items():
        # Rounded, since sums in another order differ in their last bits.
        numbers = pl.col(pl.Float64).exclude("^(p|(.*_)?q)$").round(12) + 0.0
        safe = table.lazy().with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"), numbers)
        with atomic(report / "tables" / f"{name}.csv") as path, path.open("wb") as file:
            safe.fill_nan(None).sink_csv(file)


class Report:
    """A folder of tables, as figures and the page read them."""

    def __init__(self, folder: Path, **about: Any) -> None:
        """Open a report.

        `about` stands in for its own description, which may not be written yet.
        """
        self.folder, self._about = folder, about
        self._tables: dict[str, pl.DataFrame] = {}

    def __getitem__(self, name: str) -> pl.DataFrame:
        if name not in self._tables:
            self._tables[name] = self._read_table(f"{name}.csv")
        return self._tables[name]

    def preview(self, name: str, rows: int) -> tuple[pl.DataFrame, int]:
        """Return a table's first rows and its length, without holding all its rows."""
        first = self._read_table(f"{name}.csv", rows)
        whole = pl.scan_csv(self.folder / "tables" / f"{name}.csv", infer_schema=False, glob=False)
        return first, whole.select(pl.len()).collect().item()

    @cached_property
    def about(self) -> dict[str, Any]:
        """The study's name, settings, titles and provenance."""
        try:
            return self._about or dict(json.loads(self._read("about.json")))
        except ValueError:
            raise self.damaged("about.json") from None

    def write_about(self, about: Mapping[str, Any]) -> None:
        write(self.folder / "tables" / "about.json", json.dumps(about, indent=1))

    @property
    def measure(self) -> Measure:
        """The one that findings, figures and the audit lead with."""
        return find_measure(self.about["analysis"]["measure"])

    @property
    def imported(self) -> dict[str, Any]:
        """The imported turns that have joined a study, by the name that stands as their model."""
        return dict(self.about.get("imported", {}))

    def without_imported(self, table: pl.DataFrame) -> pl.DataFrame:
        """Leave out the rows that no pool of models holds, since their turns were imported."""
        return table.remove(pl.col("model").is_in(list(self.imported)))

    @property
    def more(self) -> str:
        """What a higher value of that measure is more of, in these games."""
        return self.measure.in_terms_of(self.labels).more

    @cached_property
    def labels(self) -> Labels | None:
        """What to call the two actions, where A isn't known to be cooperation."""
        return shared_labels(self["arms"])

    @cached_property
    def shapes(self) -> dict[tuple[str, str], Shape]:
        """Each game's shape, by variant and name."""
        rows = self.without_imported(self["arms"]).select("variant", "game", "shape").rows()
        return {(variant, game): read_shape(shape) for variant, game, shape in rows}

    def changes(self, name: str) -> pl.DataFrame:
        """Return a table with its effects as treated minus control."""
        return as_changes(name, self[name])

    def effects(self, measure: Measure) -> pl.DataFrame:
        """Return treated minus silent on this measure, from whichever table holds it."""
        if measure.name == "switching":
            return self.changes("effects")
        return self.changes("outcomes").filter(measure=measure.name)

    def title(self, axis: str, name: str) -> str:
        """Return the readable name of a variant, model, game, context, treatment or condition."""
        if name == UNSPECIFIED:
            return ""
        if MINUS in name:
            return MINUS.join(self.title(axis, level) for level in name.split(MINUS))
        titles, readable = self.about["titles_by_axis"].get(axis, {}), name.replace("_", " ")
        return isolated(titles.get(name, readable[:1].upper() + readable[1:]))

    def titles(self, row: Mapping[str, Any], axes: Iterable[str], *more: str | None) -> str:
        """Join the titles of a row's names on these axes, and any more words."""
        return ", ".join(filter(None, [*(self.title(axis, row[axis]) for axis in axes), *more]))

    def damaged(self, name: str) -> DyadlabError:
        return DyadlabError(
            f"{self.folder / 'tables' / name} is damaged, or was edited. To write it afresh, run "
            "the command that made this report again."
        )

    @cached_property
    def _checksums(self) -> dict[str, str]:
        return recorded_checksums(self.folder)

    def _read_table(self, name: str, rows: int | None = None) -> pl.DataFrame:
        data = self._read(name)
        if self._checksums.get(f"tables/{name}") not in (None, hashlib.sha256(data).hexdigest()):
            raise self.damaged(name)
        try:
            text = _TEXT.intersection(data.partition(b"\n")[0].decode().split(","))
            types = dict.fromkeys(text, pl.String)
            table = pl.read_csv(data, schema_overrides=types, infer_schema_length=rows, n_rows=rows)
        except (ValueError, pl.exceptions.PolarsError):
            raise self.damaged(name) from None
        empty = [c.name for c in table if c.name not in text and not c.count()]
        table = table.with_columns(pl.col(empty).cast(pl.Float64))
        return table.with_columns(pl.col(pl.String).str.strip_prefix("'"))

    def _read(self, name: str) -> bytes:
        path = self.folder / "tables" / name
        if not path.exists():
            raise DyadlabError(f"{path} is missing. Run the stage that makes it first.")
        return read(path)
