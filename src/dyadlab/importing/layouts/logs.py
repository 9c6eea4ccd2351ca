"""Logs in which most rows hold no choice, such as a browser study's instructions and feedback."""

from pathlib import Path

import polars as pl

from dyadlab.importing.layouts.roles import Roles
from dyadlab.importing.table import NEST
from dyadlab.importing.values import refuse
from dyadlab.results import CELL, MOVE

_TURN = "__turn"
_OF_A_TURN = ("action", "error", "message")


def rows_of_play(path: Path, cells: pl.DataFrame, roles: Roles) -> tuple[pl.DataFrame, list[str]]:
    """Leave out the rows that only stand between choices, and say so if there were any.

    A round that has rows but no choice keeps one, as a gap.
    """
    is_play = pl.any_horizontal(
        pl.col(name).is_not_null() for role in _OF_A_TURN for name in roles.get(role, ())
    )
    kept = cells
    if cells.select(is_play.all()).item():
        return cells, []
    if "round" in roles:
        rows = cells.filter(is_play | pl.col(roles["round"][0]).is_not_null())
        rows = rows.with_columns(_turn(cells, roles).alias(_TURN))
        is_gap = pl.col(_TURN).is_first_distinct() & ~is_play.any().over(_TURN)
        kept = _with_payoffs(path, rows, roles, is_play).filter(is_play | is_gap).drop(_TURN)
    elif NEST not in cells and cells.select(is_play.mean() < 0.5).item():
        kept = cells.filter(is_play)
    note = "Rows that hold no choice, such as instructions, were left out."
    return kept, [note] if len(kept) < len(cells) else []


def _turn(cells: pl.DataFrame, roles: Roles) -> pl.Expr:
    """Tell turns apart. Without a match's id, only adjacent rows can be of one round."""

    def columns(*naming: str) -> list[str]:
        return list({name: None for role in naming for name in roles.get(role, ())})

    of_round = pl.struct(*columns(*CELL, "dyad", "round"), *({NEST} & {*cells.columns}))
    visit = of_round if "dyad" in roles else of_round.rle_id()
    return pl.struct(visit.alias(_TURN), *columns(*MOVE, "seat", "subject"))


def _with_payoffs(path: Path, rows: pl.DataFrame, roles: Roles, is_play: pl.Expr) -> pl.DataFrame:
    """Give a choice the payoff that stands in another row of its turn, such as its feedback."""
    for name in roles.get("payoff", ()):
        given = pl.col(name).drop_nulls()
        refuse(
            path,
            rows,
            ~is_play & pl.col(name).is_not_null() & (given.n_unique().over(_TURN) > 1),
            "the rows of this turn have different payoffs. Keep one, or add --column payoff=",
        )
        rows = rows.with_columns(pl.col(name).fill_null(given.first().over(_TURN)))
    return rows
