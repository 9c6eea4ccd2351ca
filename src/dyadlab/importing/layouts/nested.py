"""Cells with a structure of their own: records with fields, lists of lists, a list by player."""

import ast
import json
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from dyadlab.importing.options import PER_SEAT, Options
from dyadlab.importing.table import NEST, ROW, Table, as_text, json_text, key
from dyadlab.importing.values import BLANK, folded, refuse

Roles = dict[str, list[str]]


def parsed(text: str | None) -> Any:
    """Parse a list or a dict as JSON or Python writes it, or return None. Nothing is run."""
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # of unknown escapes
                value = parse((text or "").replace("\xa0", " ").strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(value, list | tuple | dict):
            return value
    return None


def with_fields(path: Path, table: Table, options: Options) -> Table:
    """Give a column to each field that the user names within a cell, as in `history.move`."""
    for name in {name for names in options.mapped.values() for name in names} - table.names.keys():
        column, _, inner = name.partition(".")
        if not (inner and column in table.names):
            continue
        texts = table.cells.select(as_text(column)).collect().to_series()
        records = {text: parsed(text) for text in texts.unique()}
        fields = {text: _field(record, inner.split(".")) for text, record in records.items()}
        if any(field is not None for field in fields.values()):
            unread = [text for text in records if text is not None and records[text] is None]
            is_broken = as_text(column).is_in(unread) & ~folded(column).is_in(["", *BLANK])
            problem = f"'{{cell}}' is not a list or a record, so it has no field '{inner}'"
            rows = table.cells.select(ROW, cell=as_text(column), is_broken=is_broken).collect()
            refuse(path, rows, pl.col("is_broken"), problem)
            values = [None if fields[text] is None else json_text(fields[text]) for text in texts]
            cells = table.cells.collect().with_columns(pl.Series(name, values, pl.String))
            table = replace(table, cells=cells.lazy(), names={**table.names, name: name})
    return table


def _field(value: Any, steps: list[str]) -> Any:
    """Follow a path into a record, or into each record of a list. None if no record has it."""
    if not steps:
        return value
    if isinstance(value, dict):
        return _field({key(name): inner for name, inner in value.items()}.get(steps[0]), steps[1:])
    if not isinstance(value, list | tuple):
        return None
    if steps[0].isdecimal() and not any(isinstance(item, list | tuple) for item in value):
        return _field(dict(enumerate(value)).get(int(steps[0])), steps[1:])
    items = [_field(item, steps) for item in value]
    return items if any(item is not None for item in items) else None


def with_inner_lists(cells: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Where the actions are a list of lists, give each inner list a row."""
    if not _distinct(cells, roles["action"][0]).str.contains(r"^\[\s*[\[(]").any():
        return cells
    rows: list[dict[str, Any]] = []
    for row in cells.iter_rows(named=True):
        lists = {name: parsed(text) for name, text in row.items() if isinstance(text, str)}
        count = len(lists.get(roles["action"][0]) or ())
        alike = {
            n: items
            for n, items in lists.items()
            if isinstance(items, list) and len(items) == count
        }
        nest = {NEST: f"{row[ROW]} {row.get(NEST)}"}
        rows += [
            row
            | nest
            | {n: None if items[i] is None else json_text(items[i]) for n, items in alike.items()}
            for i in range(count)
        ]
    return pl.DataFrame(rows, {**dict.fromkeys([*cells.columns, NEST], pl.String), ROW: pl.UInt32})


def _distinct(cells: pl.DataFrame, name: str) -> pl.Series:
    return cells[name].unique().cast(pl.String)


def with_column_per_player(
    path: Path, cells: pl.DataFrame, roles: Roles, options: Options
) -> tuple[pl.DataFrame, Roles]:
    """Split the cells that hold an item for each player: a round's actions, or names like x + y."""
    is_round = "round" in roles or NEST in cells or options.rounds_in_order
    is_group = options.players > 2 and is_round and not roles.keys() & {"seat", "subject"}
    lists_players = (
        is_group and len(roles["action"]) == 1 and _holds_lists(cells, roles["action"][0])
    )
    roles = dict(roles)
    for role in (role for role in PER_SEAT if len(roles.get(role, ())) == 1):
        name = roles[role][0]
        if lists_players and _holds_lists(cells, name):
            items = [parsed(text) for text in cells[name].cast(pl.String)]
        elif role == "player" and len(roles["action"]) > 1:
            items = (
                cells[name]
                .cast(pl.String)
                .str.replace_all(r" (?:vs\.?|\+) ", "\n")
                .str.split("\n")
                .to_list()
            )
            if not any(len(names or ()) > 1 for names in items):
                del roles[role]
                continue
            roles.setdefault("model", [name])
        else:
            if lists_players and role != "error":
                del roles[role]  # such as the group's total
            continue
        sizes = pl.Series("size", [len(each or [None] * options.players) for each in items])
        refuse(
            path,
            cells.select(ROW, sizes),
            pl.col("size") != options.players,
            f"the {role}s are those of {{size}} players, and a match has {options.players}",
        )
        roles[role] = [f"{name}.{seat}" for seat in range(options.players)]
        cells = cells.with_columns(
            pl.Series(column, [_item(each, seat) for each in items], pl.String)
            for seat, column in enumerate(roles[role])
        )
    return cells, roles


def _holds_lists(cells: pl.DataFrame, name: str) -> bool:
    return _distinct(cells, name).str.starts_with("[").any()


def _item(items: Any, seat: int) -> str | None:
    return json_text(items[seat]).strip() if items and items[seat] is not None else None
