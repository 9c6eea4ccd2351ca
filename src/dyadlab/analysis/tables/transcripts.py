"""The first dyads of each cell, for rasters and for reading."""

import polars as pl

from dyadlab.results import CELL, DECISION, MOVE

MOST_DYADS = 20
_BUDGET_BYTES = 8_000_000
_TEXTS = {"message", "message_seen", "reply", "error"}
_SHOWN = [*CELL, *DECISION, "player", "presentation", "action", "payoff", "p_a", *sorted(_TEXTS)]
_SHOWN += ["intended_action", "thought", "thought_truncated", *MOVE, "message_sent"]


def transcripts(turns: pl.DataFrame) -> pl.DataFrame:
    """Return as many whole dyads of every cell as keep the page small."""
    rows = turns.select(column for column in _SHOWN if column in turns.columns)
    rows = rows.with_columns(rank=pl.col("dyad").rank("dense").over(CELL))
    rows = rows.filter(pl.col("rank") <= MOST_DYADS)
    texts = [pl.col(column).str.len_bytes() for column in {*_TEXTS, "thought"} & {*rows.columns}]
    sizes = rows.group_by("rank").agg(size=pl.sum_horizontal(pl.col("rank") * 0 + 60, *texts).sum())
    fitting = (sizes.sort("rank")["size"].cast(pl.Int64).cum_sum() <= _BUDGET_BYTES).sum()
    return rows.filter(pl.col("rank") <= max(1, fitting)).drop("rank")
