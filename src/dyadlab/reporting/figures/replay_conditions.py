import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.plotting.conditions import by_condition


def draw(report: Report) -> Figure:
    return by_condition(report, _totals, marks.FILLED)


def _totals(axes: Axes, rows: pl.DataFrame) -> None:
    marks.points(
        axes,
        rows,
        range(len(rows)),
        marks.EFFECT,
        marks.series_style(0),
        across=True,
        verdict="verdict",
    )
