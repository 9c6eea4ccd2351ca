"""The figure of a plane of games."""

import textwrap

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.panels import placeholder, wrapped_panels
from dyadlab.reporting.plotting.style import ACCENT
from dyadlab.reporting.sections.plane.findings import MOST_PLANES, REGIONS, plane_title, planes
from dyadlab.reporting.wording import number, precision

_MOST_WRITTEN = 64  # tiles; of more, only the colours show


def plane(report: Report) -> Figure:
    """Draw a heat map for each model and arm, on one scale."""
    measure, shown = report.measure, planes(report)[:MOST_PLANES]
    if not shown:
        return placeholder(f"No swept cell has two dyads with {measure.needs} in every arm.")
    scale, digits = precision(measure)
    every = scale * pl.concat(shown)["value"].to_numpy()
    low, high = (min(0, every.min()), 100) if measure.is_share else (every.min(), every.max())
    figure, panels = wrapped_panels(len(shown), 3.3, 3.2, 0.9, 3, sharex=False, sharey=False)
    for axes, tiles in zip(panels, shown):
        xs, ys = sorted(set(tiles["x"])), sorted(set(tiles["y"]), reverse=True)
        values = np.full((len(ys), len(xs)), np.nan)
        texts, regions = np.full(values.shape, "", object), np.full(values.shape, "", object)
        for tile in tiles.to_dicts():
            place = ys.index(tile["y"]), xs.index(tile["x"])
            values[place], regions[place] = scale * tile["value"], tile["region"] or ""
            if values.size <= _MOST_WRITTEN:
                texts[place] = number(tile["value"], scale, digits - 1, signed=False)
        rows, columns = ([f"{value:g}" for value in axis] for axis in (ys, xs))
        marks.heat_map(
            axes, values, texts, rows, columns, cmap="Blues", vmin=low, vmax=high, cbar=False
        )
        axes.set_xticks(axes.get_xticks(), columns)
        axes.tick_params(axis="x", labelrotation=0)
        _mark_regions(axes, regions)
        first = tiles.row(0, named=True)
        x_name, y_name = (first[key].removeprefix("parameters.") for key in ("x_key", "y_key"))
        axes.set(xlabel=x_name, ylabel=y_name, title=textwrap.fill(plane_title(report, first), 36))
    figure.colorbar(panels[0].collections[0], ax=panels, label=labels.level_label(measure))
    return figure


def _mark_regions(axes: Axes, regions: NDArray[np.object_]) -> None:
    """Draw a line between tiles of unlike games, and name each kind in its top left tile."""
    for row, column in np.argwhere(regions[:, 1:] != regions[:, :-1]):
        axes.plot([column + 1] * 2, [row, row + 1], color=ACCENT, lw=1.5)
    for row, column in np.argwhere(regions[1:] != regions[:-1]):
        axes.plot([column, column + 1], [row + 1] * 2, color=ACCENT, lw=1.5)
    for name in (name for name in REGIONS if name in regions):
        row, column = np.argwhere(regions == name)[0]
        box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(column + 0.06, row + 0.06, name, va="top", size="x-small", color=ACCENT, bbox=box)
