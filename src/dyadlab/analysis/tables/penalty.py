"""How far the repeat penalty, by itself, pushes agents away from their last action."""

import polars as pl

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.measuring.arms import SILENT, Arms, with_pools
from dyadlab.analysis.measuring.measures import CHOSE_A
from dyadlab.analysis.measuring.turns import with_columns
from dyadlab.results import CELL

_RECORDED = {
    "in_penalty_window": pl.Boolean,
    "p_a_sampled": pl.Float64,
    "p_a_unpenalized": pl.Float64,
}
_KEYS = ["variant", "model", "treatment"]
LARGE_SHARE, LARGE_GAP = 0.25, 0.02


def penalty_by_cell(turns: pl.DataFrame) -> pl.DataFrame:
    """Average the chance of leaving the last choice, with and without the penalty."""

    def leaves(p_a: str) -> pl.Expr:
        return pl.when(CHOSE_A).then(1 - pl.col(p_a)).otherwise(p_a).mean()

    return (
        with_columns(turns, _RECORDED)
        .drop_nulls(["choice", "last_choice", *_RECORDED])
        .group_by(CELL, maintain_order=True)
        .agg(
            in_window=pl.col("in_penalty_window").mean(),
            with_penalty=leaves("p_a_sampled"),
            without_penalty=leaves("p_a_unpenalized"),
        )
    )


def penalty_diagnostic(cells: pl.DataFrame, arms: Arms, effects: pl.DataFrame) -> pl.DataFrame:
    pools = with_pools(cells, arms, "by model").drop("game", "context")
    table = pools.group_by(_KEYS, maintain_order=True).agg(pl.all().mean(), cells=pl.len())
    table = table.with_columns(one_step=pl.col("with_penalty") - pl.col("without_penalty"))
    silent = pl.col("one_step").filter(pl.col("treatment") == SILENT).first()
    gap = pl.when(pl.col("treatment") != SILENT).then(silent - pl.col("one_step"))
    by_model = effects.cast(dict.fromkeys(CELL, pl.String)).filter(game=ALL, context=ALL)
    table = table.with_columns(gap=gap.over("variant", "model")).join(
        by_model.select(*_KEYS, "effect"), _KEYS, "left", maintain_order="left"
    )
    size = pl.col("gap").abs()
    large = (size >= LARGE_GAP) & (size >= LARGE_SHARE * pl.col("effect").abs())
    return table.select(pl.exclude("cells"), large=large.fill_null(False), cells="cells")
