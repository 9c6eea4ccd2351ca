"""Actions by agent and round, for the two figures that show them."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dyadlab.analysis.measuring.turns import with_columns
from dyadlab.reporting.plotting.marks import legend

_DYADS = 12
# They differ in lightness too.
_COLOURS = {"Action A": "#0b4f8a", "Action B": "#f2b134", "Unusable answer": "#999999"}
_UNUSABLE = 2
_ROWS_PER_SEAT = 3  # and one between dyads


def raster(axes: Axes, turns: pl.DataFrame) -> None:
    """The first dyads, taken from the contexts in turn."""
    dyads = turns.select("context", "dyad").unique(maintain_order=True)
    dyads = dyads.sort(pl.col("dyad").rank("ordinal").over("context"), maintain_order=True)
    shown = turns.join(dyads.head(_DYADS).with_row_index("strip"), ["context", "dyad"])
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    if shown.is_empty():
        axes.set_axis_off()
        return
    strip, seat, round = (shown[c].cast(pl.Int64).to_numpy() for c in ("strip", "seat", "round"))
    height = 2 * _ROWS_PER_SEAT + 1
    image = np.full((height * (strip.max() + 1), round.max() - round.min() + 1), np.nan)
    # An unusable answer is stored as B, but was no choice.
    failed = with_columns(shown, {"error": pl.String})["error"].is_not_null()
    codes = np.where(failed, _UNUSABLE, shown["action"] == "B")
    for line in range(_ROWS_PER_SEAT):
        rows = strip * height + seat * _ROWS_PER_SEAT + line
        image[rows, round - round.min()] = codes
    extent = (round.min() - 0.5, round.max() + 0.5, len(image), 0)
    colours = ListedColormap(list(_COLOURS.values()))
    axes.imshow(image, colours, vmin=0, vmax=2, aspect="auto", interpolation="none", extent=extent)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))


def annotate(figure: Figure) -> None:
    drawn = (image.get_array() for axes in figure.axes for image in axes.images)
    shown = list(_COLOURS.items())[: 2 + any(np.any(codes == _UNUSABLE) for codes in drawn)]
    legend(figure, {label: {"color": colour, "marker": "s"} for label, colour in shown})
    figure.supxlabel("Round (a strip is a dyad, a row in it an agent)", size="medium")
