"""How much of the switching is plain alternation."""

import polars as pl

from dyadlab.analysis.measuring.arms import Arms, with_pools
from dyadlab.analysis.measuring.measures import CHOOSES_A, CHOSE_A
from dyadlab.results import CELL

_MEDIAN = "period_two_median"


def cycling_by_cell(turns: pl.DataFrame, agents: pl.DataFrame) -> pl.DataFrame:
    """Summarize the annotated turns and their agents. The median's column keeps every value."""
    agents, turns = agents.drop_nulls("switching"), turns.drop_nulls("choice")
    by_agent = agents.group_by(CELL, maintain_order=True).agg(
        always_switch=(pl.col("switching") == 1).mean(),
        period_two=pl.col("period_two").mean(),
        **{_MEDIAN: pl.col("period_two")},
    )
    rounds = turns.group_by("id", "round").agg(seats=pl.len(), same=CHOOSES_A.n_unique() == 1)
    phases = rounds.filter(pl.col("seats") == 2).group_by("id").agg(pl.col("same").mean())
    pairs = agents.group_by("id").agg(pl.col(CELL).first(), both=(pl.col("switching") == 1).all())
    by_dyad = (
        pairs.join(phases, "id")
        .group_by(CELL)
        .agg(
            in_phase=(pl.col("both") & (pl.col("same") == 1)).mean(),
            out_of_phase=(pl.col("both") & (pl.col("same") == 0)).mean(),
        )
    )
    varies = (CHOOSES_A.n_unique() > 1) & (CHOSE_A.n_unique() > 1)
    correlation = pl.corr(CHOOSES_A.cast(pl.Float64), CHOSE_A.cast(pl.Float64))
    by_turn = (
        turns.drop_nulls("last_choice")
        .group_by(CELL)
        .agg(autocorrelation=pl.when(varies).then(correlation))
    )
    cells = by_agent.join(by_dyad, CELL, "left", maintain_order="left")
    return cells.join(by_turn, CELL, "left", maintain_order="left")


def cycling(cells: pl.DataFrame, arms: Arms) -> pl.DataFrame:
    """Pool by model and game, and by model, over the same cells as levels.csv."""
    median = pl.col(_MEDIAN).explode().median()  # of the pool's agents, not of its cells' medians
    return pl.concat(
        with_pools(cells, arms, level)
        .group_by(CELL, maintain_order=True)
        .agg(pl.exclude(_MEDIAN).mean(), median, cells=pl.len())
        .select(*cells.columns, "cells")
        for level in ("cells", "by model and game", "by model")
    )
