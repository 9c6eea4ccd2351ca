"""A figure's panels, and the room that they need. Sizes are in inches."""

import textwrap
from collections.abc import Iterable
from math import ceil
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dyadlab.reporting.plotting.style import INCHES
from dyadlab.reporting.section import EMPTY_FIGURE

_SHRINK = 0.7  # how far a figure may shrink to a width, before its panels take more rows


def panel_grid(
    rows: int, columns: int, width: float, height: float, margin: float = 1.0, **subplots: Any
) -> tuple[Figure, Any]:
    """Make a figure with a two-dimensional array of panels, each of this width and height."""
    figure = Figure((margin + width * columns, 0.7 + height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **subplots)


def wrapped_panels(
    count: int,
    width: float,
    height: float,
    margin: float = 1.0,
    most_columns: int = 4,
    sharex: bool = True,
    sharey: bool = True,
) -> tuple[Figure, list[Axes]]:
    """Make a figure with `count` panels, in as few rows of equal length as hold them."""
    if inches := INCHES.get():
        most_columns = min(most_columns, max(1, int((inches / _SHRINK - margin) / width)))
    rows = ceil(count / most_columns)
    figure, grid = panel_grid(
        rows, ceil(count / rows), width, height, margin, sharex=sharex, sharey=sharey
    )
    for spare in grid.flat[count:]:
        spare.remove()
    for panel in grid.flat[:count]:
        panel.tick_params(labelbottom=True)
    return figure, list(grid.flat[:count])


def room_for(labels: Iterable[str], usual_length: int) -> float:
    """Return the further inches that labels of more than the usual length take."""
    longest = max(len(line) for label in labels for line in label.split("\n"))
    return 0.065 * max(0, longest - usual_length)


def placeholder(reason: str) -> Figure:
    """Make a figure that only says why there is nothing to draw."""
    figure = Figure((5, 1.2))
    figure.set_gid(EMPTY_FIGURE)
    figure.text(0.5, 0.5, textwrap.fill(reason, 70), ha="center", va="center")
    return figure
