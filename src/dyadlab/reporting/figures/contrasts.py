import textwrap

import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.measuring.measures import MEASURES
from dyadlab.analysis.report import MINUS, Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import Row, contrast_title
from dyadlab.results import CELL

_MOST_ROWS = 24


def draw(report: Report) -> Figure:
    tables = [_shown(t) for t in report["contrasts"].drop_nulls("effect").partition_by("contrast")]
    if not tables:
        return marks.placeholder("No cell has data in all the arms of a contrast.")
    heights = [0.9 + 0.26 * len(table) for table in tables]
    names = [[_name(report, row, table) for row in table.to_dicts()] for table in tables]
    margin = 1.4 + marks.room((textwrap.fill(n, 38) for own in names for n in own), usual=18)
    mean = sum(heights) / len(tables) + 0.2
    ratios = [len(table) + 0.5 for table in tables]
    figure, grid = marks.grid(len(tables), 1, 3.2, mean, margin, height_ratios=ratios)
    for axes, table, own in zip(grid.flat, tables, names):
        measure, places = MEASURES[table["measure"][0]], range(len(table))
        style = marks.series_style(0)
        marks.points(
            axes, table, places, marks.EFFECT, style, measure.scale, across=True, verdict="verdict"
        )
        marks.label_rows(axes, own)
        marks.zero_line(axes, across=True)
        title = contrast_title(report, table.row(0, named=True), where=False)
        unit = marks.POINTS if measure.scale == 100 else measure.unit
        axes.set(title=textwrap.fill(title, 44), xlabel=f"Difference ({unit})")
    marks.legend(figure, marks.FILLED)
    return figure


def _shown(table: pl.DataFrame) -> pl.DataFrame:
    """Rows by model and game, and their pool if there are several; or only the pools."""
    pooled = {a: (pl.col(a) == "all") | pl.col(a).str.contains(MINUS) for a in CELL[1:4]}
    depth = pl.sum_horizontal(pl.col("model", "game") == "all")
    table = table.filter(pooled["context"]).with_columns(depth=depth)
    finest, whole = pl.col("depth") == pl.min("depth"), pl.col("depth") == pl.max("depth")
    several = finest.sum().over("variant", "treatment") > 1
    shown = table.filter(finest | (whole & several))
    return shown if len(shown) <= _MOST_ROWS else table.filter(whole)


def _name(report: Report, row: Row, table: pl.DataFrame) -> str:
    own = [axis for axis in CELL if row[axis] != "all" and MINUS not in row[axis]]
    varied = [axis for axis in own if table.filter(pl.col(axis) != "all")[axis].n_unique() > 1]
    is_pool = row["depth"] > table["depth"].min()
    names = [report.title(axis, row[axis]) for axis in varied or ([] if is_pool else own[1:])]
    return ", ".join([*names, *["Pooled"] * (is_pool or not names)])
