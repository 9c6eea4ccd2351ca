"""Payoffs that a file gives as totals so far."""

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.importing.table import as_text, by_value
from dyadlab.importing.values import folded
from dyadlab.results import CELL

_DYAD = [*CELL, "dyad"]
_AGENT = [*_DYAD, "seat"]
_PAYOFF = pl.col("payoff")
_ROUND = pl.col("round")


def with_outcomes(turns: pl.DataFrame) -> pl.DataFrame:
    """Return each turn's payoff, its `own` action and, if known, the `other` players'."""
    rows = turns.select(*_AGENT, "round", "payoff", own=_label(turns, "action"))
    if rows.select(pl.max("seat") > 1).item():  # a group's outcome is all that was played
        played = as_text("own").sort().str.join(" ").over(*_DYAD, "round")
        return rows.with_columns(other=played)
    partners = rows.select(*_DYAD, "round", seat=1 - pl.col("seat"), other="own")
    rows = rows.join(partners, [*_AGENT, "round"], "left", maintain_order="left")
    if "partner_action" in turns:
        rows = rows.with_columns(pl.col("other").fill_null(_label(turns, "partner_action")))
    return rows


def _label(turns: pl.DataFrame, name: str) -> pl.Series:
    return by_value(turns[name], folded(name))


def with_round_payoffs(turns: pl.DataFrame, running_totals: bool | None) -> pl.DataFrame:
    """Return the turns with each round's own payoff. Raises if they may hold totals."""
    if running_totals is False or "payoff" not in turns:
        return turns
    rows = with_outcomes(turns)
    if running_totals is None and _is_fixed_by_outcome(rows, "payoff"):
        return turns
    rows = rows.with_columns(gain=_gain())
    if running_totals:
        _check_start(rows)
        return turns.with_columns(payoff=rows["gain"])
    if _looks_like_totals(rows):
        raise DyadlabError(
            "The payoffs look like totals so far, and not each round's own. If they are, add "
            "--running-totals. If not, add --no-running-totals."
        )
    return turns


def _before(value: pl.Expr) -> pl.Expr:
    return value.shift().over(_AGENT, order_by="round")


def _gain() -> pl.Expr:
    """Return what a running total has grown by in this round. After a gap, that is unknown."""
    return (
        pl.when(_ROUND.min().over(_DYAD) == _ROUND).then(_PAYOFF)
        .when(_ROUND - _before(_ROUND) == 1).then((_PAYOFF - _before(_PAYOFF)).round(9))
    )  # fmt: skip


def _is_fixed_by_outcome(rows: pl.DataFrame, name: str) -> bool:
    ways = rows.drop_nulls(name).group_by(*CELL, "seat", "own", "other").agg(pl.n_unique(name))
    # Where the partner's action is unknown, it may be either.
    return bool(ways.select((pl.col(name) <= 1 + pl.col("other").is_null()).all()).item())


def _later(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(_ROUND.min().over(_DYAD) < _ROUND)


def _looks_like_totals(rows: pl.DataFrame) -> bool:
    """Say whether the payoffs only ever grow, or move by a fixed step for each outcome."""
    growth = rows.select(_PAYOFF.abs() - _before(_PAYOFF.abs())).to_series()
    if not growth.ne(0).any():
        return False
    later = _later(rows).drop_nulls("gain")
    repeats = len(later) >= 2 * later.n_unique([*CELL, "seat", "own", "other"])
    return growth.ge(0).all() or (repeats and _is_fixed_by_outcome(later, "gain"))


def _check_start(rows: pl.DataFrame) -> None:
    """Refuse totals that start from an endowment or an earlier match, or that lag a round."""
    first = rows.filter(_ROUND.min().over(_DYAD) == _ROUND)
    starts_empty = (first["payoff"] == 0).all() and first.n_unique(["own", "other"]) > 1
    is_offset = _is_fixed_by_outcome(_later(rows), "gain") and not _is_fixed_by_outcome(
        rows, "gain"
    )
    if starts_empty or is_offset:
        raise DyadlabError(
            "--running-totals needs each match's total to start with its first round's payoff, and "
            "these don't. Give each round's own payoff, or leave them out with --column payoff=."
        )
