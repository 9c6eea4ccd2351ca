import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report, interval
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.plotting.conditions import by_condition


def _styles() -> marks.Legend:
    return {
        part: marks.series_style(index) | {"marker": marks.UNTESTED_MARKERS[index]}
        for index, part in enumerate(("drift", "uncertainty"))
    }


def draw(report: Report) -> Figure:
    legend = {part.capitalize(): style for part, style in _styles().items()}
    return by_condition(report, _parts, legend)


def _parts(axes: Axes, rows: pl.DataFrame) -> None:
    for index, (part, style) in enumerate(_styles().items()):
        places = [row + marks.dodge(index, 2) for row in range(len(rows))]
        marks.points(axes, rows, places, interval(part), style, across=True)
