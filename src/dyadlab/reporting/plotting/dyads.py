"""The dyads behind a table's rows, to draw as dots."""

from collections.abc import Iterable

import polars as pl
from matplotlib.axes import Axes

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import UNPOOLED, Row
from dyadlab.results import CELL, STRATUM


def _within(table: pl.DataFrame, row: Row, axes: Iterable[str]) -> pl.DataFrame:
    """Return the table's rows that lie in the pool of `row`."""
    return table.filter(**{axis: row[axis] for axis in axes if row[axis] != ALL})


def values_in(report: Report, row: Row, cells: pl.DataFrame, measure: Measure) -> pl.Series:
    """Return the values of the dyads that lie both in a row's pool and in these cells."""
    dyads = _within(report["dyads"], row, CELL)
    if row["model"] == ALL:
        dyads = report.without_imported(dyads)
    if row["model"] == ALL and not report.without_imported(report["dyads"])["scripted"].all():
        dyads = dyads.remove("scripted")
    shared = [axis for axis in CELL if axis in cells]
    return dyads.join(cells, shared, "semi")[measure.name].drop_nulls()


def values_of_level(report: Report, row: Row, measure: Measure) -> pl.Series:
    """Return the values behind a pooled level: those of the strata with data in every arm."""
    treatments = _within(report["arms"], row, STRATUM)["treatment"].n_unique()
    cells = _within(report["levels"], row, STRATUM).filter(*UNPOOLED, measure=measure.name)
    return values_in(report, row, cells.filter(pl.len().over(STRATUM) == treatments), measure)


def levels_with_dyads(
    axes: Axes,
    report: Report,
    levels: pl.DataFrame,
    measure: Measure,
    places: list[float],
    style: marks.Style,
    width: float,
    across: bool = False,
    joined: bool = False,
) -> None:
    """Draw pooled levels with their intervals, each over the dyads that it is the mean of."""
    samples = [values_of_level(report, row, measure) for row in levels.to_dicts()]
    marks.dots(axes, samples, places, style, measure.scale, width, across)
    marks.estimates(axes, levels, "value", places, style, measure.scale, across, joined)
