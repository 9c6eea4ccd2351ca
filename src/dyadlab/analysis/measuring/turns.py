"""Turns, annotated with what a measure reads: the others' play, and what came before."""

from typing import Literal

import polars as pl

from dyadlab.analysis.measuring.games import shapes_in, with_best_total
from dyadlab.analysis.measuring.measures import CHOICE, PAYOFF
from dyadlab.results import CELL, MOVE
from dyadlab.study.games.moves import LETTERS, ONLY_MOVE
from dyadlab.study.games.shape import Shape
from dyadlab.study.questions import FailedDyads

DYAD = [*CELL, "dyad"]
AGENT = ["id", "seat"]
_OPTIONAL: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(["first_round", "target"], pl.Int64),
    **dict.fromkeys(["scripted", "imported"], pl.Boolean),
    **dict.fromkeys(["payoff", "best_total", "least_payoff", "most_payoff", "regret"], pl.Float64),
    **dict.fromkeys(["error", "player", "intended_action", "partner_action"], pl.String),
    **dict.fromkeys(["subject", "partner_subject", "cluster", "label_a", "label_b"], pl.String),
    **dict.fromkeys(["move", "shape"], pl.String),
}
_ROUND, _FAILURE = pl.col("round"), pl.col("failure")  # the first round with an unusable answer
_PLAYED, _SEATS, _IN_ROUND = pl.col("played"), pl.col("seats"), ("id", "round")
# The turns that are left out, under each rule for a dyad with an unusable answer.
_LOST = {"keep": _ROUND >= _FAILURE, "drop": _FAILURE.is_not_null(), "score_b": _ROUND > _FAILURE}


def with_columns(turns: pl.DataFrame, types: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    """Add those of these columns that the turns lack, empty."""
    return turns.with_columns(pl.lit(None, t).alias(c) for c, t in types.items() if c not in turns)


def as_number(action: str) -> pl.Expr:
    """Return a column of actions as numbers: 0 for A, 1 for B and so on, or the number itself."""
    text = pl.col(action).cast(pl.String)
    place = text.cast(pl.Enum(LETTERS), strict=False).to_physical().cast(pl.Int64)
    return pl.coalesce(place, text.cast(pl.Int64, strict=False))


def annotate(
    turns: pl.DataFrame, failed_dyads: FailedDyads | Literal["score_b"] = "keep"
) -> pl.DataFrame:
    """Return the model's turns, each with the others' play and with what came before.

    A turn that is left out keeps its row, with no choice and no payoff.
    """
    turns = with_columns(turns.drop("id", strict=False), _OPTIONAL).with_columns(
        pl.col("move").fill_null(ONLY_MOVE), pl.col("shape").fill_null(str(Shape()))
    )
    ids = turns.select(DYAD).unique(maintain_order=True).with_row_index("id")
    turns = turns.join(ids, DYAD).sort(*AGENT, *MOVE, "round")
    turns = _with_others(_with_actions(turns, _LOST[failed_dyads]))
    is_the_models = (pl.col("player") == pl.col("model")).fill_null(False)
    turns = turns.with_columns(
        failed=_FAILURE.is_not_null(),
        weight=_weight(),
        opening=pl.coalesce("first_round", _ROUND.min().over("id")) == _ROUND,
        # A scripted strategy or another model in another seat says nothing about this one.
        counts=is_the_models | ~is_the_models.any().over("id"),
        series=pl.struct(*AGENT, *MOVE).rle_id(),
    )
    turns = with_best_total(turns).filter("counts")
    return turns.with_columns(
        last_choice=_before("choice", 1),
        choice_earlier=_before("choice", 2),
        last_played=_before("played", 1),
        partner_last_played=_before("partner_played", 1),
        partner_played_earlier=_before("partner_played", 2),
    )


def _with_actions(turns: pl.DataFrame, is_lost: pl.Expr) -> pl.DataFrame:
    shapes, has_error = shapes_in(turns), pl.col("error").is_not_null()
    seats = {text: shape.seats for text, shape in shapes.items()}
    turns = turns.with_columns(
        failure=pl.when(has_error).then(_ROUND).min().over("id"),
        seats=pl.col("shape").replace_strict(seats).cast(pl.Int64),
    )
    # A stored answer may have become unusable since it was played.
    is_b = has_error & pl.col("shape").is_in([t for t in shapes if shapes[t].is_two_by_two])
    played = pl.when(is_b).then(1).otherwise(as_number("action"))
    usable = ~is_lost.fill_null(False)
    return turns.with_columns(
        pl.when(usable).then(pl.col("payoff", "regret", "partner_action")),
        played=pl.when(usable).then(played),
        choice=pl.when(usable).then(
            pl.coalesce(pl.when(~has_error).then(as_number("intended_action")), played)
        ),
    )


def _with_others(turns: pl.DataFrame) -> pl.DataFrame:
    """Add what all seats played and earned in each round, where that is known of all."""
    most_seats = max((shape.seats for shape in shapes_in(turns).values()), default=2)
    turns = turns.with_columns(
        all_played=_PLAYED.count().over(_IN_ROUND) == _SEATS,
        all_paid=PAYOFF.count().over(_IN_ROUND) == _SEATS,
    )

    def partners(value: pl.Expr) -> pl.Expr:
        known = pl.when("all_played", _SEATS == 2).then(value.sum().over(_IN_ROUND) - value)
        return pl.coalesce(known, as_number("partner_action"))

    def payoff_of(seat: int) -> pl.Expr:
        return pl.when("all_paid", seat=seat).then(PAYOFF).max().over(_IN_ROUND)

    alike = _PLAYED.min().over(_IN_ROUND) == _PLAYED.max().over(_IN_ROUND)
    return turns.with_columns(
        partner_played=partners(_PLAYED),
        partner_choice=partners(CHOICE),
        all_alike=pl.when("all_played")
        .then(alike)
        .otherwise(as_number("partner_action") == _PLAYED),
        total_payoff=pl.when("all_paid").then(PAYOFF.sum().over(_IN_ROUND)),
        **{f"payoff_of_seat_{seat}": payoff_of(seat) for seat in range(most_seats)},
    )


def _weight() -> pl.Expr:
    """Let the rounds before a failure stand for a match of the usual length.

    Otherwise the kind of dyad that tends to fail would weigh less than the others.
    """
    length = _ROUND.n_unique().over("id")
    is_complete = pl.col("id").is_first_distinct() & _FAILURE.is_null()
    usual = pl.coalesce(length.filter(is_complete).mean().over(CELL), length.max().over(CELL))
    kept = _ROUND.filter(_PLAYED.is_not_null()).n_unique().over("id").clip(1)
    return pl.when(_FAILURE.is_null()).then(1.0).otherwise(pl.max_horizontal(usual, length) / kept)


def _before(column: str, lag: int) -> pl.Expr:
    """Return the value in the round that really is `lag` earlier: a gap is never a transition."""
    same = pl.col("series") == pl.col("series").shift(lag)
    return pl.when(same & (_ROUND.diff(lag) == lag)).then(pl.col(column).shift(lag))
