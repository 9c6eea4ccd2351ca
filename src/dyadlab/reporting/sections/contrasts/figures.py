"""The figure of the declared contrasts."""

import textwrap

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.inference.verdicts import SIGN
from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.analysis.report import MINUS, Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.panels import panel_grid, placeholder, room_for
from dyadlab.reporting.sections.contrasts.findings import limits
from dyadlab.reporting.wording import Row, contrast_title
from dyadlab.results import CELL

_MOST_ROWS = 24


def contrasts(report: Report) -> Figure:
    """Draw a panel for each contrast, with a row for each model and game."""
    # An equivalent row may pass the correction too, and is then filled like any other.
    passes = pl.col("q") <= report.about["analysis"]["alpha"]
    verdict = pl.when(passes).then(pl.lit(SIGN[0])).otherwise("verdict")
    tested = report["contrasts"].drop_nulls("effect").with_columns(verdict=verdict)
    tables = [_rows_to_show(table) for table in tested.partition_by("contrast")]
    if not tables:
        return placeholder("No cell has data in all the arms of a contrast.")
    names = [[_row_name(report, row, table) for row in table.to_dicts()] for table in tables]
    margin = 1.4 + room_for((textwrap.fill(name, 38) for rows in names for name in rows), 18)
    height = 1.1 + 0.26 * sum(map(len, tables)) / len(tables)
    ratios = [len(table) + 0.5 for table in tables]
    figure, grid = panel_grid(len(tables), 1, 3.2, height, margin, height_ratios=ratios)
    first_panel: dict[str, Axes] = {}
    for axes, table, row_names in zip(grid.flat, tables, names):
        measure, places = find_measure(table["measure"][0]), range(len(table))
        # Contrasts in one measure are read against each other, so they share a scale.
        axes.sharex(first_panel.setdefault(measure.name, axes))
        style = marks.series_style(0)
        marks.estimates(
            axes, table, "effect", places, style, measure.scale, across=True, verdict="verdict"
        )
        labels.label_rows(axes, row_names)
        marks.zero_line(axes, across=True)
        first = table.row(0, named=True)
        if first["smallest_effect"]:
            bound = first["smallest_effect"] * measure.scale
            axes.axvspan(-bound, bound, color="0.92", linewidth=0, zorder=0)
        title = contrast_title(report, first, where=False) + limits(first)
        axes.set_title(textwrap.fill(title, 44))
        axes.set_xlabel(f"Difference ({labels.difference_unit(measure)})")
    labels.legend(figure, labels.FILLED)
    return figure


def _rows_to_show(table: pl.DataFrame) -> pl.DataFrame:
    """Return the rows by model and game, with their pool if there are several.

    If those are too many, return the pools alone. `depth` counts the axes that a row pools.
    """
    over_contexts = (pl.col("context") == ALL) | pl.col("context").str.contains(MINUS)
    depth = pl.sum_horizontal(pl.col("model", "game") == ALL)
    table = table.filter(over_contexts).with_columns(depth=depth)
    is_finest, is_pool = pl.col("depth") == pl.min("depth"), pl.col("depth") == pl.max("depth")
    has_several = is_finest.sum().over("variant", "treatment") > 1
    shown = table.filter(is_finest | (is_pool & has_several))
    return shown if len(shown) <= _MOST_ROWS else table.filter(is_pool)


def _row_name(report: Report, row: Row, table: pl.DataFrame) -> str:
    """Name a row by what sets it apart from the table's others."""
    named = [axis for axis in CELL if row[axis] != ALL and MINUS not in row[axis]]
    axes = [axis for axis in named if table.filter(pl.col(axis) != ALL)[axis].n_unique() > 1]
    is_pool = row["depth"] > table["depth"].min()
    if not axes and not is_pool:
        axes = named[1:]  # all but the variant
    names = list(filter(None, [report.titles(row, axes)]))
    if is_pool or not names:
        names.append("Pooled")
    return ", ".join(names)
