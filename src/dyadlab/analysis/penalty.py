"""How far the repeat penalty, by itself, pushes agents away from their last action."""

import polars as pl

from dyadlab.analysis.effects import SILENT
from dyadlab.analysis.pooling import ALL
from dyadlab.results import CELL

_RECORDED = {
    "in_penalty_window": pl.Boolean,
    "p_a_sampled": pl.Float64,
    "p_a_unpenalized": pl.Float64,
}
_KEYS = ["variant", "model", "treatment"]
LARGE_SHARE, LARGE_GAP = 0.25, 0.02


def penalty_diagnostic(annotated: pl.DataFrame, effects: pl.DataFrame) -> pl.DataFrame:
    absent = [pl.lit(None, t).alias(c) for c, t in _RECORDED.items() if c not in annotated.columns]
    turns = annotated.with_columns(absent).filter(~pl.col("failed"))

    def leaves(p_a: str) -> pl.Expr:
        return pl.when("previous").then(1 - pl.col(p_a)).otherwise(p_a).mean()

    cells = (
        turns.drop_nulls(["previous", *_RECORDED])
        .group_by(CELL, maintain_order=True)
        .agg(
            in_window=pl.col("in_penalty_window").mean(),
            with_penalty=leaves("p_a_sampled"),
            without_penalty=leaves("p_a_unpenalized"),
        )
    )
    table = cells.drop("game", "context").group_by(_KEYS, maintain_order=True).mean()
    table = table.with_columns(one_step=pl.col("with_penalty") - pl.col("without_penalty"))
    silent = pl.col("one_step").filter(pl.col("treatment") == SILENT).first()
    gap = pl.when(pl.col("treatment") != SILENT).then(silent - pl.col("one_step"))
    by_model = effects.cast(dict.fromkeys(CELL, pl.String)).filter(game=ALL, context=ALL)
    table = table.with_columns(gap=gap.over("variant", "model")).join(
        by_model.select(*_KEYS, "effect"), _KEYS, "left", maintain_order="left"
    )
    size = pl.col("gap").abs()
    large = (size >= LARGE_GAP) & (size >= LARGE_SHARE * pl.col("effect").abs())
    return table.with_columns(large=large.fill_null(False))
