"""Logs in which most rows hold no choice, such as a browser study's instructions and feedback."""

import polars as pl

from dyadlab.importing.layouts.roles import Roles
from dyadlab.importing.table import NEST
from dyadlab.results import CELL, MOVE

_OF_A_TURN = ("action", "error", "message")


def rows_of_play(cells: pl.DataFrame, roles: Roles) -> tuple[pl.DataFrame, list[str]]:
    """Leave out the rows that only stand between choices, and say how many those were.

    A round that has rows but no choice keeps one, as a gap.
    """
    is_play = pl.any_horizontal(
        pl.col(name).is_not_null() for role in _OF_A_TURN for name in roles.get(role, ())
    )
    if "round" in roles:
        naming = (*CELL, *MOVE, "dyad", "seat", "subject", "round")
        names = {name: None for role in naming for name in roles.get(role, ())}
        turn = pl.struct(*names, *({NEST} & {*cells.columns})).rle_id()
        cells_in_rounds = cells.filter(is_play | pl.col(roles["round"][0]).is_not_null())
        is_gap = pl.col("__turn").is_first_distinct() & ~is_play.any().over("__turn")
        kept = cells_in_rounds.with_columns(__turn=turn).filter(is_play | is_gap).drop("__turn")
    elif NEST not in cells and cells.select(is_play.mean() < 0.5).item():
        kept = cells.filter(is_play)
    else:
        kept = cells
    dropped = len(cells) - len(kept)
    return kept, [
        "Rows that hold no choice, such as instructions, were left out."
    ] if dropped else []
