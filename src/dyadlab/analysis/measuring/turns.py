"""From turns to what each agent and each dyad did."""

from collections.abc import Collection, Iterable
from typing import Literal

import polars as pl

from dyadlab.analysis.measuring.games import with_best_total
from dyadlab.analysis.measuring.measures import (
    CHOOSES_A,
    CHOSE_A,
    MEASURES,
    PAYOFF,
    PLAYS_A,
    Measure,
)
from dyadlab.results import CELL
from dyadlab.study.questions import FailedDyads

DYAD = [*CELL, "dyad"]
AGENT = ["id", "seat"]
EVERY_MEASURE = MEASURES.values()
# Dyads with the same label depend on each other.
CLUSTER = pl.coalesce(pl.col("cluster", "subject").cast(pl.String))
_OF_A_CELL = ["label_a", "label_b", "scripted"]
_OPTIONAL: dict[str, type[pl.DataType]] = {
    "first_round": pl.Int64,
    "scripted": pl.Boolean,
    **dict.fromkeys(["payoff", "best_total", "least_payoff", "most_payoff"], pl.Float64),
    **dict.fromkeys(["error", "player", "intended_action", "partner_action"], pl.String),
    **dict.fromkeys(["subject", "partner_subject", "cluster", "label_a", "label_b"], pl.String),
}
_ROUND, _FAILURE = pl.col("round"), pl.col("failure")  # the first round with an unusable answer
# The turns that are left out, under each rule for a dyad with an unusable answer.
_LOST = {"keep": _ROUND >= _FAILURE, "drop": _FAILURE.is_not_null(), "score_b": _ROUND > _FAILURE}


def with_columns(turns: pl.DataFrame, types: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    """Add those of these columns that the turns lack, empty."""
    return turns.with_columns(pl.lit(None, t).alias(c) for c, t in types.items() if c not in turns)


def annotate(
    turns: pl.DataFrame, failed_dyads: FailedDyads | Literal["score_b"] = "keep"
) -> pl.DataFrame:
    """Return the model's turns, each with its partner's and with what both did before.

    A turn that is left out keeps its row, with no action and no payoff.
    """
    turns = with_columns(turns.drop("id", strict=False), _OPTIONAL)
    ids = turns.select(DYAD).unique(maintain_order=True).with_row_index("id")
    turns = turns.join(ids, DYAD).sort(*AGENT, "round")
    turns = turns.with_columns(
        failure=_ROUND.filter(pl.col("error").is_not_null()).min().over("id")
    )
    usable = ~_LOST[failed_dyads].fill_null(False)
    plays_a = (pl.col("action") == "A") & pl.col("error").is_null()
    chooses_a = (pl.col("intended_action") == "A") & pl.col("error").is_null()
    turns = turns.with_columns(
        pl.when(usable).then(pl.col("payoff", "partner_action")),
        plays_a=pl.when(usable).then(plays_a),
        chooses_a=pl.when(usable).then(pl.coalesce(chooses_a, plays_a)),
    )
    is_the_models = (pl.col("player") == pl.col("model")).fill_null(False)
    turns = turns.with_columns(
        failed=_FAILURE.is_not_null(),
        weight=_weight(),
        opening=pl.coalesce("first_round", _ROUND.min().over("id")) == _ROUND,
        partner_plays_a=_partners_move(PLAYS_A),
        partner_chooses_a=_partners_move(CHOOSES_A),
        partner_payoff=_partners(PAYOFF),
        # A scripted strategy or another model in the other seat says nothing about this one.
        counts=is_the_models | ~is_the_models.any().over("id"),
    )
    turns = with_best_total(turns).filter("counts")
    return turns.with_columns(
        chose_a=_before("chooses_a", 1),
        chose_a_earlier=_before("chooses_a", 2),
        played_a=_before("plays_a", 1),
        partner_played_a=_before("partner_plays_a", 1),
        partner_played_a_earlier=_before("partner_plays_a", 2),
    )


def _weight() -> pl.Expr:
    """Let the rounds before a failure stand for a match of the usual length.

    Otherwise the kind of dyad that tends to fail would weigh less than the others.
    """
    length = _ROUND.n_unique().over("id")
    is_complete = pl.col("id").is_first_distinct() & _FAILURE.is_null()
    usual = pl.coalesce(length.filter(is_complete).mean().over(CELL), length.max().over(CELL))
    kept = _ROUND.filter(PLAYS_A.is_not_null()).n_unique().over("id").clip(1)
    return pl.when(_FAILURE.is_null()).then(1.0).otherwise(pl.max_horizontal(usual, length) / kept)


def _partners(value: pl.Expr) -> pl.Expr:
    """Return the other seat's value in this round, where both have one."""
    both = value.count().over("id", "round") == 2
    return pl.when(both).then(value.sum().over("id", "round") - value)


def _partners_move(is_a: pl.Expr) -> pl.Expr:
    return pl.coalesce(_partners(is_a.cast(pl.Int8)) == 1, pl.col("partner_action") == "A")


def _before(column: str, lag: int) -> pl.Expr:
    """Return the value in the round that really is `lag` earlier: a gap is never a transition."""
    same = pl.all_horizontal(pl.col(AGENT) == pl.col(AGENT).shift(lag))
    return pl.when(same & (_ROUND.diff(lag) == lag)).then(pl.col(column).shift(lag))


def weight_column(measure: Measure) -> str:
    return f"{measure.name} weight"


def agents(
    annotated: pl.DataFrame, measures: Collection[Measure] = EVERY_MEASURE, *by: str
) -> pl.DataFrame:
    """Return a row for each agent, or each of its groups of turns, with every measure's value."""
    partner = pl.when(pl.col("cluster").is_null()).then(pl.col("partner_subject").cast(pl.String))
    turns = annotated.with_columns(cluster=CLUSTER, partner_cluster=partner)
    return turns.group_by(*dict.fromkeys([*AGENT, *by]), maintain_order=True).agg(
        pl.col([*DYAD, *_OF_A_CELL, "failed", "cluster", "partner_cluster"]).first(),
        *(each.value.cast(pl.Float64).alias(each.name) for each in measures),
        *(each.weight.alias(weight_column(each)) for each in measures if each.weight is not None),
        least_payoff=pl.coalesce("least_payoff", "payoff").min(),
        most_payoff=pl.coalesce("most_payoff", "payoff").max(),
        rounds=CHOOSES_A.count(),
        transitions=(CHOOSES_A != CHOSE_A).count(),
        period_two=(pl.col("chose_a_earlier") == CHOOSES_A).mean(),
    )


def dyads(
    agents: pl.DataFrame, measures: Collection[Measure] = EVERY_MEASURE, *by: str
) -> pl.DataFrame:
    """Return a row for each dyad, with the mean of its agents' values and their clusters."""
    return agents.group_by("id", *by, maintain_order=True).agg(
        pl.col([*DYAD, *_OF_A_CELL, "failed"]).first(),
        *(column for measure in measures for column in _over_agents(measure)),
        pl.min("least_payoff"),
        pl.max("most_payoff", "rounds"),
        pl.sum("transitions"),
        pl.col("cluster").append(pl.col("partner_cluster")).drop_nulls(),
    )


def _over_agents(measure: Measure) -> list[pl.Expr]:
    value, weight = pl.col(measure.name), pl.col(weight_column(measure))
    if measure.weight is None:
        return [value.mean()]
    return [((value * weight).sum() / weight.sum()).fill_nan(None), weight.sum()]


def dyads_of_parts(
    parts: Iterable[pl.DataFrame],
    measures: Collection[Measure] = EVERY_MEASURE,
    failed_dyads: FailedDyads = "keep",
) -> pl.DataFrame:
    """Return the dyads of turns that come a part at a time. No cell may span two parts."""
    return pl.concat(
        dyads(agents(annotate(turns, failed_dyads), measures), measures) for turns in parts
    )
