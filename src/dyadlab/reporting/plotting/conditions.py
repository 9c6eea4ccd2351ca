"""The frame of Experiment 1's two figures: a panel for each model, a row for each condition."""

from collections.abc import Callable

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks


def by_condition(
    report: Report, plot: Callable[[Axes, pl.DataFrame], None], legend: marks.Legend
) -> Figure:
    """`plot` gets one model's rows, in the order of the conditions."""
    table = report["message_replay"]
    if not table["effect"].count():
        return marks.placeholder("No stratum has two complete talk dyads to replay.")
    groups, conditions = (
        marks.distinct(table, "variant", "model"),
        marks.distinct(table, "condition"),
    )
    width, height = 1.5 if len(groups) > 2 else 3, 0.4 + 0.34 * len(conditions)
    figure, panels = marks.panels(len(groups), width, height, 2.3)
    for axes, (variant, model) in zip(panels, groups):
        plot(axes, table.filter(variant=variant, model=model))
        marks.label_rows(axes, [report.title("condition", name) for name in conditions])
        marks.zero_line(axes, across=True)
        if matched := [c for c in conditions if c in ("content", "framing")]:
            axes.axhline(conditions.index(matched[0]) - 0.5, color="0.8", lw=0.8, ls=":")
        axes.set_title(marks.heading(report, variant, model=model, width=20))
    marks.label_x(figure, f"Reduction in expected switching ({marks.POINTS})")
    marks.legend(figure, legend)
    return figure
