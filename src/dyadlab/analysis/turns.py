"""From turns to what each agent and each dyad did."""

from collections.abc import Collection

import polars as pl

from dyadlab.analysis.measures import MEASURES, PAYOFF, PLAYS_A, Measure, parts_of
from dyadlab.analysis.payoffs import with_best_total
from dyadlab.results import CELL

DYAD = [*CELL, "dyad"]
AGENT = ["id", "seat"]
EVERY_MEASURE = MEASURES.values()
# Dyads with the same label depend on each other.
CLUSTER = pl.coalesce(pl.col("cluster", "subject").cast(pl.String))
_OPTIONAL: dict[str, type[pl.DataType]] = {
    "first_round": pl.Int64,
    **dict.fromkeys(["payoff", "best_total"], pl.Float64),
    **dict.fromkeys(["error", "player", "partner_action", "subject", "cluster"], pl.String),
}


def with_columns(turns: pl.DataFrame, types: dict[str, type[pl.DataType]]) -> pl.DataFrame:
    """With these columns, empty where the turns lack them."""
    return turns.with_columns(pl.lit(None, t).alias(c) for c, t in types.items() if c not in turns)


def _partners(own: pl.Expr) -> pl.Expr:
    """The other seat's value in this round, where both have one."""
    both = own.count().over("id", "round") == 2
    return pl.when(both).then(own.sum().over("id", "round") - own)


def _before(column: str, lag: int) -> pl.Expr:
    """Only from the round that really is `lag` earlier: a gap is never a transition."""
    same = pl.all_horizontal(pl.col(AGENT) == pl.col(AGENT).shift(lag))
    return pl.when(same & (pl.col("round").diff(lag) == lag)).then(pl.col(column).shift(lag))


def annotate(turns: pl.DataFrame) -> pl.DataFrame:
    """The turns that count, each with its partner's and with what both did before."""
    turns = with_columns(turns.drop("id", strict=False), _OPTIONAL)
    # An unusable answer is scored as B, whatever stands in its row.
    turns = turns.with_columns(a=(pl.col("action") == "A") & pl.col("error").is_null())
    ids = turns.select(DYAD).unique(maintain_order=True).with_row_index("id")
    turns = turns.join(ids, DYAD).sort(*AGENT, "round")
    own = (pl.col("player") == pl.col("model")).fill_null(False)
    turns = turns.with_columns(
        failed=pl.col("error").is_not_null().any().over("id"),
        opening=pl.col("round") == pl.coalesce("first_round", pl.min("round").over("id")),
        partner_a=pl.coalesce(
            _partners(PLAYS_A.cast(pl.Int8)) == 1, pl.col("partner_action") == "A"
        ),
        partner_payoff=_partners(PAYOFF),
        # A scripted strategy or another model in the other seat says nothing about this one.
        counts=own | ~own.any().over("id"),
    )
    turns = with_best_total(turns).filter("counts")
    return turns.with_columns(
        previous=_before("a", 1),
        before_previous=_before("a", 2),
        partner_previous=_before("partner_a", 1),
        partner_before_previous=_before("partner_a", 2),
    )


def agents(
    annotated: pl.DataFrame, measures: Collection[Measure] = EVERY_MEASURE, *by: str
) -> pl.DataFrame:
    """A row for each agent, or for each of its groups of turns, with a column for each measure."""
    turns = annotated.with_columns(cluster=CLUSTER)
    return turns.group_by(*dict.fromkeys([*AGENT, *by]), maintain_order=True).agg(
        pl.col([*DYAD, "failed", "cluster"]).first(),
        *(part.cast(pl.Float64) for part in parts_of(measures).values()),
        rounds=pl.len(),
        transitions=pl.col("previous").count(),
        period_two=(pl.col("before_previous") == PLAYS_A).mean(),
    )


def dyads(
    agents: pl.DataFrame, measures: Collection[Measure] = EVERY_MEASURE, *by: str
) -> pl.DataFrame:
    """A row for each dyad, with the mean of its agents' values, and the clusters they are in."""
    return agents.group_by("id", *by, maintain_order=True).agg(
        pl.col([*DYAD, "failed"]).first(),
        pl.col(parts_of(measures)).mean(),
        pl.col("rounds").max(),
        pl.col("transitions").sum(),
        pl.col("cluster").drop_nulls(),
    )


def usable() -> pl.Expr:
    """Whether a dyad counts for switching: it has two rounds in a row, and no unusable answer."""
    return (pl.col("transitions") > 0) & ~pl.col("failed")
