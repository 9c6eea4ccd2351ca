"""z-Tree's output. Each line starts with the session, the run of a treatment, and its table."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import polars as pl

from dyadlab.importing.options import Options
from dyadlab.importing.table import ROW, Row, Table, choose, headed, key
from dyadlab.importing.values import fold

# z-Tree's "treatment" counts the programs that a session ran. It is no arm.
_LEADING = ["session", "run"]


def is_ztree_header(row: Row) -> bool:
    return len(row) > 4 and key(row[1])[:1].isdigit() and key(row[3]) == "period"


def read_ztree(path: Path, rows: Iterable[Row], options: Options) -> Table:
    """Read the subjects table. Its header comes again each period, and may change between runs."""
    headers: dict[str, tuple[str | None, ...]] = {}
    tables: dict[str, dict[tuple[str | None, ...], list[list[str | None]]]] = {}
    for number, row in enumerate(rows, 1):
        name = fold(row[2] or "") if len(row) > 4 else ""
        if is_ztree_header(row):
            headers[name] = (*_LEADING, *row[3:])
            tables.setdefault(name, {}).setdefault(headers[name], [])
        elif name in headers:
            cells = [*row[:2], *row[3:], *[None] * len(headers[name])][: len(headers[name])]
            tables[name][headers[name]].append([str(number), *cells])
    parts = []
    for header, lines in choose(path, "table", tables, [], options.sheet or "subjects").items():
        schema = dict.fromkeys([ROW, *map(str, range(len(header)))], pl.String)
        part = pl.LazyFrame(lines, schema, orient="row").cast({ROW: pl.UInt32})
        parts.append(headed("z-Tree", part, header))
    # Runs without the action are questionnaires, or other games.
    kept = [part for part in parts if options.action_names & part.names.keys()] or parts
    played = pl.concat((part.cells for part in kept), how="diagonal").sort(ROW).collect()
    practice = pl.col("period").str.contains(r"^\s*(-|0\s*$)").fill_null(False)
    # z-Tree writes a profit of 0 where a treatment sets none.
    has_profit = "profit" in played and played["profit"].str.contains("[1-9]").any()
    notes = []
    if skipped := len(parts) - len(kept):
        notes.append(f"the rows under {skipped} of its headers have no action. They were left out.")
    if played.select(practice.any()).item():
        notes.append("periods below 1 are z-Tree's practice periods, and were left out.")
    return replace(
        kept[0],
        cells=played.lazy().filter(~practice),
        names={name: spelled for part in kept for name, spelled in part.names.items()},
        defaults={
            "round": ["period"],
            "subject": ["subject"],
            "group": ["group"],
            "payoff": ["profit"] if has_profit else [],
        },
        within={"subject": ["session"], "partner": ["session"], "dyad": _LEADING},
        notes=[f"{path}: {note}" for note in notes],
    )
