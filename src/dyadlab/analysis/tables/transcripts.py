"""The first dyads of each cell, for rasters and for reading."""

import polars as pl

from dyadlab.results import CELL, DECISION, MOVE

MOST_DYADS = 20
_BUDGET_BYTES = 8_000_000
_ROW_BYTES = 60  # without its texts
_TEXTS = {"message", "message_seen", "reply", "error"}
_SHOWN = [*CELL, *DECISION, "player", "presentation", "action", "payoff", "p_a", *sorted(_TEXTS)]
_SHOWN += ["intended_action", "thought", "thought_truncated", *MOVE, "message_sent"]
_OF_PEOPLE = ["subject", "partner_action"]


def transcripts(turns: pl.DataFrame) -> pl.DataFrame:
    """Return as many whole dyads of every cell as keep the page small."""
    known = [column for column in _OF_PEOPLE if column in turns and turns[column].count()]
    rows = turns.select(column for column in [*_SHOWN, *known] if column in turns)
    rows = rows.with_columns(_earlier_matches(rows).alias("earlier"))
    place = pl.struct("earlier", "dyad").rank("dense").over(CELL)
    rows = rows.with_columns(place=place).filter(pl.col("place") <= MOST_DYADS)
    texts = [pl.col(column).str.len_bytes() for column in {*_TEXTS, "thought"} & {*rows.columns}]
    sizes = rows.select("place", size=pl.sum_horizontal(_ROW_BYTES, *texts).cast(pl.Int64))
    by_place = sizes.group_by("place").sum().sort("place")["size"]
    fitting = (by_place.cum_sum() <= _BUDGET_BYTES).sum()
    return rows.filter(pl.col("place") <= max(1, fitting)).drop("earlier", "place")


def _earlier_matches(rows: pl.DataFrame) -> pl.Series:
    """Count the matches that each dyad's first subject had played, so that all subjects show."""
    if "subject" not in rows:
        return pl.zeros(len(rows), pl.Int32, eager=True)
    dyads = rows.select(*CELL, "dyad", pl.first("subject").over(*CELL, "dyad"))
    return dyads.select(pl.col("dyad").rank("dense").over(*CELL, "subject") - 1).to_series()
