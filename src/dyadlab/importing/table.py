"""What every kind of file is read into: a table of text, with each row's place in the file.

Large tables hold their text as categories, which takes a quarter of the memory.
"""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import polars as pl

from dyadlab.errors import DyadlabError

T = TypeVar("T")
Columns = Mapping[str, Sequence[str]]
Row = Sequence[str | None]
ROW = "__row"
NEST = "__nest"  # numbers the JSON lists that rows were taken from
MAX_ROWS = 20_000_000


class NoRounds(DyadlabError):
    """A file without play. Among other files it is a failed match, and is skipped."""


class NoActions(DyadlabError):
    """A file without the column of actions, as a log is whose participant left before the game."""

    def __init__(self, text: str, columns: Iterable[str]) -> None:
        super().__init__(text)
        self.columns = set(columns)


@dataclass(frozen=True)
class Table:
    kind: str
    cells: pl.LazyFrame  # ROW, and the file's columns under their keys
    names: Mapping[str, str]  # each key as the file spells it
    prefixes: Sequence[str] = ("",)  # that a name may go without; the first is a turn's own
    defaults: Columns = field(default_factory=dict)  # roles that the format itself gives
    within: Columns = field(default_factory=dict)  # columns within which a role's ids are unique
    notes: Sequence[str] = ()
    skipped: int = 0  # matches without rounds


def key(name: object) -> str:
    """Return a column's name without what people vary: case, spaces, underscores and hyphens."""
    text = str(name or "").strip("\ufeff\"' \t\xa0").casefold()
    # polars would read a name that starts with ^ or * as a pattern.
    return "_".join(text.replace("_", " ").replace("-", " ").split()).lstrip("^*_")


def headed(kind: str, cells: pl.LazyFrame, header: Sequence[object]) -> Table:
    """Make a table of `cells`, which has ROW and then the header's columns.

    A repeated name gets #2, #3 and so on.
    """
    seen: Counter[str] = Counter()
    columns, names = [], {}
    for index, spelled in enumerate(header, 1):
        if name := key(spelled):
            seen[name] += 1
            if seen[name] > 1:
                name += f"#{seen[name]}"
            columns.append(pl.nth(index).alias(name))
            names[name] = " ".join(str(spelled).split())
    return Table(kind, cells.select(ROW, *columns), names)


def choose(
    path: Path, kind: str, tables: Mapping[str, T], fit: Iterable[str], sheet: str | None
) -> T:
    """Return the table that --sheet names, or else the only one with actions, or the first."""
    if not tables:
        raise DyadlabError(f"{path} holds no {kind}.")
    if sheet:
        if not (named := [name for name in tables if key(name) == key(sheet)]):
            raise DyadlabError(
                f"{path} has no {kind} '{sheet}'. Give --sheet one of: {some(tables)}."
            )
        return tables[sheet if sheet in tables else named[0]]
    if len(fitting := list(fit)) > 1:
        raise DyadlabError(
            f"{path} has data in the {kind}s {some(fitting)}. Choose one with --sheet."
        )
    return tables[next(iter(fitting or tables))]


def check_rows(path: Path, rows: int) -> None:
    if rows > MAX_ROWS:
        raise DyadlabError(f"{path} has over {MAX_ROWS:,} rows, the limit. Split it by model.")


def some(names: Iterable[object], most: int = 30, width: int | None = 80) -> str:
    listed = [" ".join(str(name).split())[:width] for name in names]
    rest = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def json_text(value: object) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # a cut-off reply may end in half a character


def as_text(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.String)


def by_value(column: pl.Series, change: pl.Expr) -> pl.Series:
    """Work `change` out once for each distinct value of the column. Text becomes categories."""
    if len(column) < 1000:  # where the join would cost more than it saves
        changed = column.to_frame().with_columns(change.alias(column.name))
        return changed.cast({pl.String: pl.Categorical}).to_series()
    distinct = column.unique().to_frame()
    changed = distinct.with_columns(change.alias("__changed")).cast({pl.String: pl.Categorical})
    rows = column.to_frame().cast({pl.String: pl.Categorical})
    joined = rows.join(changed, column.name, "left", nulls_equal=True, maintain_order="left")
    return joined["__changed"].alias(column.name)
