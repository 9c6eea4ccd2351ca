"""A row for each match, with its rounds in lists like `['C', 'D']` or in strings like `CCDC`."""

from pathlib import Path
from typing import Literal

import polars as pl

from dyadlab.importing.layouts.nested import parsed
from dyadlab.importing.layouts.roles import Roles
from dyadlab.importing.options import NUMBERS, PER_SEAT, TEXTS, Options
from dyadlab.importing.table import ROW, NoRounds, as_text, json_text
from dyadlab.importing.values import BLANK, fold, refuse
from dyadlab.results import CELL

Kind = Literal["list", "string"]
_OPENS = r"^(?:\[|c?\()"


def kind_of_sequence(cells: pl.DataFrame, roles: Roles, options: Options) -> Kind | None:
    """Say how a cell holds a whole match's actions, if it does."""
    values = _distinct(cells, roles["action"])
    if values.str.starts_with("[").any():
        return "list"
    if "round" in roles or options.rounds_in_order:
        return None
    if values.str.contains(r"[\[,;|]").any():
        return "list"
    texts = {"".join(text.lower().split()) for text in values} - set(BLANK)
    given = [*(options.actions or _distinct(cells, roles.get("labels", [])))]
    letters = set(map(fold, given)) or set("".join(texts))
    if not given and len(letters) > 2:
        return None
    # With nothing to name the match or the player, CD may as well be one round of both.
    shortest = 2 if roles.keys() & {"dyad", "seat", "subject"} or len(roles["action"]) > 1 else 3
    return "string" if any(len(t) >= shortest and set(t) <= letters for t in texts) else None


def check_one_match_a_row(path: Path, cells: pl.DataFrame, roles: Roles) -> None:
    """Refuse a table that was saved with a list for each column, which looks like one match."""
    for name in (name for role in ("dyad", "seat", "round") for name in roles.get(role, ())):
        items = _items(name).list
        refuse(
            path,
            cells.select(ROW, as_text(name)).filter(pl.col(name).str.starts_with("[")),
            (items.len() > 2) & (items.n_unique() < items.len()),
            "the ids or rounds are a list with repeats, as if a table were saved by columns. Save "
            "it by rows, as CSV or JSON Lines",
        )


def roles_of_a_match(cells: pl.DataFrame, roles: Roles, options: Options) -> Roles:
    """Drop the roles whose columns lack an item for each round, such as a total payoff."""

    def is_kept(role: str) -> bool:
        if role in (*NUMBERS, *TEXTS) and role in ("payoff", "message", *options.mapped):
            return bool(_distinct(cells, roles[role]).str.contains(_OPENS).any())
        return role in ("action", "error") or role not in ("round", *PER_SEAT)

    return {role: names for role, names in roles.items() if is_kept(role)}


def unrolled(path: Path, turns: pl.DataFrame, kind: Kind) -> tuple[pl.DataFrame, int]:
    """Return a row for each round, and the number of matches that had none."""
    turns = turns.cast({pl.Categorical: pl.String})
    moves = [name for name in ("action", "partner_action") if name in turns]
    numbers, texts = ([name for name in names if name in turns] for names in (NUMBERS, TEXTS))
    turns = turns.with_columns(
        *(_items(name) if kind == "list" else _letters(name) for name in moves),
        *map(_items, numbers),
        *(_texts(path, turns, name) for name in texts),
    )
    rounds = pl.col("action").list.len()
    played = turns.filter(rounds > 0)
    if played.is_empty():
        raise NoRounds(f"{path} has no match with a round.")
    lists = [*moves, *numbers, *texts]
    for name in lists[1:]:
        length = pl.col(name).list.len().fill_null(0)
        problem = f"the lists of actions and {name}s differ in length. To go on without the second"
        refuse(path, played, (length != rounds) & (length > 0), f"{problem}, add --column {name}=")
        nothing = pl.lit(None, pl.String).repeat_by(rounds)
        played = played.with_columns(pl.when(length > 0).then(name).otherwise(nothing))
    match = [name for name in (*CELL, "dyad") if name in turns] or [ROW]
    empty = turns.select(match).n_unique() - played.select(match).n_unique()
    return played.with_columns(round=pl.int_ranges(1, rounds + 1)).explode(*lists, "round"), empty


def _distinct(cells: pl.DataFrame, names: list[str]) -> pl.Series:
    columns = [cells[name].unique().cast(pl.String).drop_nulls() for name in names]
    return pl.concat([pl.Series(dtype=pl.String), *columns])


def _items(name: str) -> pl.Expr:
    inner = _filled(name).str.replace(_OPENS, "").str.strip_chars("[]() ")
    item = pl.element().str.strip_chars(" \t\n\xa0'\"").replace(["", "null", "None"], None)
    return inner.replace("", None).str.replace_all(r"[;|]", ",").str.split(",").list.eval(item)


def _letters(name: str) -> pl.Expr:
    """Split a string into moves.

    In "CC CD DD", a word is a round of both players, and must not become two of one.
    """
    words, letters = (_filled(name).str.extract_all(pattern) for pattern in (r"\S+", r"\S"))
    return pl.when(words.list.len() > 1).then(words).otherwise(letters)


def _filled(name: str) -> pl.Expr:
    return pl.when(~pl.col(name).str.to_lowercase().is_in(BLANK)).then(name)


def _texts(path: Path, turns: pl.DataFrame, name: str) -> pl.Series:
    """Parse a column's lists of texts, which may hold commas and quotation marks."""
    texts = turns.select(_filled(name).fill_null("[]")).to_series()
    parsed = {text: _parsed(text) for text in texts.unique()}
    lists = pl.Series(name, [parsed[text] for text in texts], pl.List(pl.String))
    problem = f"the {name}s are not a list of quoted texts. To go on without, add --column {name}="
    refuse(path, turns, pl.lit(lists).is_null(), problem)
    return lists


def _parsed(text: str) -> list[str | None] | None:
    if not isinstance(items := parsed(text), list | tuple):
        return None
    return [None if item is None else json_text(item).strip() or None for item in items]
