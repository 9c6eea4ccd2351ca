"""The first dyads of each cell, for rasters and for reading."""

import polars as pl

from dyadlab.results import CELL, DECISION, MOVE

MOST_DYADS = 20
_BUDGET_BYTES = 8_000_000
_TEXTS = {"message", "message_seen", "reply", "error"}
_SHOWN = [*CELL, *DECISION, "player", "presentation", "action", "payoff", "p_a", *sorted(_TEXTS)]
_SHOWN += ["intended_action", "thought", "thought_truncated", *MOVE, "message_sent"]
_OF_PEOPLE = ["subject", "partner_action"]


def transcripts(turns: pl.DataFrame) -> pl.DataFrame:
    """Return as many whole dyads of every cell as keep the page small."""
    known = [column for column in _OF_PEOPLE if column in turns and turns[column].count()]
    rows = turns.select(column for column in [*_SHOWN, *known] if column in turns)
    rows = rows.with_columns(rank=0)
    if "subject" in rows:  # every subject's first match comes before anyone's second
        rows = rows.with_columns(rank=pl.first("subject").over(*CELL, "dyad"))
        rows = rows.with_columns(rank=pl.col("dyad").rank("dense").over(*CELL, "rank"))
    rows = rows.with_columns(rank=pl.struct("rank", "dyad").rank("dense").over(CELL))
    rows = rows.filter(pl.col("rank") <= MOST_DYADS)
    texts = [pl.col(column).str.len_bytes() for column in {*_TEXTS, "thought"} & {*rows.columns}]
    sizes = rows.group_by("rank").agg(size=pl.sum_horizontal(pl.col("rank") * 0 + 60, *texts).sum())
    fitting = (sizes.sort("rank")["size"].cast(pl.Int64).cum_sum() <= _BUDGET_BYTES).sum()
    return rows.filter(pl.col("rank") <= max(1, fitting)).drop("rank")
