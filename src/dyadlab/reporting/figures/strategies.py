import numpy as np
import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import baseline

_ARM, _MOST_ROWS = ["model", "game", "treatment"], 48


def draw(report: Report) -> Figure:
    table = baseline(report["strategies"]).drop_nulls("share")
    if table.is_empty():
        return marks.placeholder("No arm has two subjects whose partners' actions are known.")
    table = table.group_by(*_ARM, "strategy", maintain_order=True).agg(
        pl.mean("joint_share", "tremble"), tied=pl.col("same_as").is_not_null().any()
    )
    arms, strategies = table.partition_by(_ARM), marks.distinct(table, "strategy")
    shown = arms[:_MOST_ROWS]
    varied = [axis for axis in _ARM if table[axis].n_unique() > 1] or ["treatment"]
    names = [marks.heading(report, width=70, **{a: arm[a][0] for a in varied}) for arm in shown]
    figure, grid = marks.grid(
        1, 1, 0.44 * (len(strategies) + 1), 0.5 + 0.24 * len(shown), 1 + marks.room(names, usual=12)
    )
    axes, shares = grid[0, 0], np.array([100 * arm["joint_share"].to_numpy() for arm in shown])
    edges = np.arange(len(strategies) + 1) - 0.5, np.arange(len(shown) + 1) - 0.5
    axes.pcolormesh(*edges, shares, cmap="Blues", vmin=-5, vmax=100, ec="w", lw=0.6)
    for row, arm in enumerate(shown):
        texts = [f"{'≤' * bool(t and s >= 0.5)}{s:.0f}" for s, t in zip(shares[row], arm["tied"])]
        for column, text in enumerate([*texts, f"{100 * arm['tremble'][0]:.0f}"]):
            colour = "w" if column < len(texts) and shares[row, column] > 55 else "0.15"
            axes.text(column, row, text, ha="center", va="center", color=colour, size="small")
    titles = [*(report.title("model", name) for name in strategies), "Tremble"]
    axes.set_xticks(range(len(titles)), titles, rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(shown)), names)
    axes.set(frame_on=False, xlim=(-0.5, len(titles) - 0.5), ylim=(len(shown) - 0.5, -0.5))
    axes.tick_params(length=0)
    axes.set_title("Share of subjects (%)" + ", in the first arms" * (len(shown) < len(arms)))
    return figure
