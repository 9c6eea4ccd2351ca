"""The figure of the estimated strategies."""

import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.panels import panel_grid, placeholder, room_for
from dyadlab.reporting.wording import (
    baseline,
    distinct,
)

_ARM = ["model", "game", "treatment"]
_MOST_ROWS = 48


def strategies(report: Report) -> Figure:
    """Draw a table with a row for each arm, a column for each strategy, and the tremble."""
    table = baseline(report["strategies"]).drop_nulls("share")
    if table.is_empty():
        return placeholder("No arm has two subjects whose partners' actions are known.")
    table = table.group_by(*_ARM, "strategy", maintain_order=True).agg(
        pl.mean("joint_share", "tremble") * 100, tied=pl.col("same_as").is_not_null().any()
    )
    arms = table.partition_by(_ARM)
    shown = arms[:_MOST_ROWS]
    varied = [axis for axis in _ARM if table[axis].n_unique() > 1] or ["treatment"]
    rows = [labels.heading(report, width=70, **{a: arm[a][0] for a in varied}) for arm in shown]
    columns = [*(report.title("model", name) for name in distinct(table, "strategy")), "Tremble"]
    width, height = 0.44 * len(columns), 0.5 + 0.24 * len(rows)
    figure, grid = panel_grid(1, 1, width, height, 1 + room_for(rows, 12))
    shares = [[*arm["joint_share"], 0] for arm in shown]  # the tremble gets no colour
    texts = [
        [*map(_share_text, arm["joint_share"], arm["tied"]), f"{arm['tremble'][0]:.0f}"]
        for arm in shown
    ]
    axes = grid[0, 0]
    marks.heat_map(axes, shares, texts, rows, columns, cmap="Blues", vmin=-5, vmax=100, cbar=False)
    axes.axvline(len(columns) - 1, color="white", lw=4)
    cut = ", in the first arms" if len(shown) < len(arms) else ""
    axes.set_title(f"Share of subjects (%){cut}")
    return figure


def _share_text(percent: float, is_tied: bool) -> str:
    return f"≤{percent:.0f}" if is_tied and percent >= 0.5 else f"{percent:.0f}"
