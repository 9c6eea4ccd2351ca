"""Actions by agent and round, for the two figures that show them."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dyadlab.analysis.measuring.turns import with_columns
from dyadlab.reporting.plotting.labels import legend

_DYADS = 12
# They differ in lightness too.
_COLOURS = {"Action A": "#0b4f8a", "Action B": "#f2b134", "Unusable answer": "#999999"}
_UNUSABLE = 2
_LINES_PER_SEAT = 3  # and one between dyads


def draw_raster(axes: Axes, turns: pl.DataFrame) -> None:
    """Draw a strip for each of the first dyads, taken from the contexts in turn."""
    dyads = turns.select("context", "dyad").unique(maintain_order=True)
    dyads = dyads.sort(pl.col("dyad").rank("ordinal").over("context"), maintain_order=True)
    shown = turns.join(dyads.head(_DYADS).with_row_index("strip"), ["context", "dyad"])
    strip, seat = (shown[name].cast(pl.Int64).to_numpy() for name in ("strip", "seat"))
    rounds, column = np.unique(shown["round"].to_numpy(), return_inverse=True)
    height = 2 * _LINES_PER_SEAT + 1
    image = np.full((height * (strip.max() + 1), len(rounds)), np.nan)
    # An unusable answer is stored as B, but was no choice.
    failed = with_columns(shown, {"error": pl.String})["error"].is_not_null()
    codes = np.where(failed, _UNUSABLE, shown["action"] == "B")
    for line in range(_LINES_PER_SEAT):
        image[strip * height + seat * _LINES_PER_SEAT + line, column] = codes
    colours = ListedColormap(list(_COLOURS.values()))
    extent = (0.5, len(rounds) + 0.5, len(image), 0)
    axes.imshow(image, colours, vmin=0, vmax=2, aspect="auto", interpolation="none", extent=extent)
    ticks = MaxNLocator(4, integer=True).tick_values(1, len(rounds))
    places = [int(tick) for tick in ticks if 1 <= tick <= len(rounds)]
    axes.set_xticks(places, [str(rounds[place - 1]) for place in places])
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)


def explain_rasters(figure: Figure) -> None:
    """Add the legend and the label that all of a figure's rasters share."""
    drawn = (image.get_array() for axes in figure.axes for image in axes.images)
    colours = dict(_COLOURS)
    if not any(np.any(codes == _UNUSABLE) for codes in drawn):
        del colours["Unusable answer"]
    legend(figure, {label: {"color": colour, "marker": "s"} for label, colour in colours.items()})
    figure.supxlabel("Round (a strip is a dyad, a row in it an agent)", size="medium")
