"""What is drawn in a panel: estimates with their intervals, dyads as dots, and heat maps.

seaborn only draws. Every mean and interval comes from the report's tables.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
import seaborn as sns
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.arms import SILENT
from dyadlab.analysis.report import interval

Style = Mapping[str, Any]  # a colour and a marker
UNTESTED_MARKERS = "x+"  # neither filled nor hollow, for contrasts that have no test
DOTS = "dyads"  # the id of the dots, in a Matplotlib figure and in its SVG
_MARKERS = "osD^vPX*"
_MOST_VECTOR_DOTS = 500
_GOLDEN_RATIO = (1 + 5**0.5) / 2


def series_style(index: int) -> dict[str, Any]:
    """Return the style of a figure's nth series. Shape repeats colour, for print and all eyes."""
    colours = mpl.rcParams["axes.prop_cycle"].by_key().get("color", ["0.15"])
    return {"color": colours[index % len(colours)], "marker": _MARKERS[index % len(_MARKERS)]}


def series_styles(labels: Iterable[str]) -> dict[str, Style]:
    return {label: series_style(index) for index, label in enumerate(labels)}


def treatment_style(name: str, treatments: Sequence[str]) -> Style:
    """Return a treatment's style. The first is silent play's, also in a figure that has none."""
    return series_style([SILENT, *(other for other in treatments if other != SILENT)].index(name))


def dodge(index: int, count: int, span: float = 0.6) -> float:
    """Return how far to shift one of `count` series, so that they stand side by side."""
    return (index - (count - 1) / 2) * span / max(count, 2)


def estimates(
    axes: Axes,
    table: pl.DataFrame,
    column: str,
    places: Iterable[float],
    style: Style,
    scale: float = 100,
    across: bool = False,
    joined: bool = False,
    verdict: str | None = None,
) -> None:
    """Draw a column's values with their intervals, a row of the table at each place.

    Values run upwards, or `across`. Given a `verdict` column, only those that pass are filled.
    """
    if table.is_empty():
        return
    at, colour = np.fromiter(places, float), style["color"]
    value = scale * table[column].cast(pl.Float64).to_numpy()
    if interval(column)[1] in table:
        low, high = (scale * table[end].cast(pl.Float64).to_numpy() for end in interval(column)[1:])
        (axes.hlines if across else axes.vlines)(at, low, high, color=colour, lw=1.4)
    x, y = (value, at) if across else (at, value)
    if joined:
        axes.plot(x, y, color=colour, lw=1)  # seaborn would bridge a missing value
    passes = table[verdict].is_in(PASSING).to_list() if verdict else [True] * len(table)
    sns.scatterplot(
        x=x,
        y=y,
        hue=passes,
        palette={True: colour, False: "white"},
        marker=style["marker"],
        linewidth=1.2,
        legend=False,
        zorder=3,
        clip_on=False,
        ax=axes,
        **({} if style["marker"] in UNTESTED_MARKERS else {"edgecolor": colour}),
    )


def dots(
    axes: Axes,
    samples: Sequence[pl.Series],
    places: Iterable[float],
    style: Style,
    scale: float,
    width: float,
    across: bool = False,
) -> None:
    """Draw each sample's values as faint dots, spread over this width around its place."""
    if not any(map(len, samples)):
        return
    # Golden steps spread equal values evenly. Random jitter would differ from file to file.
    at = np.concatenate(
        [
            place + width * ((0.5 + _GOLDEN_RATIO * np.arange(len(sample))) % 1 - 0.5)
            for place, sample in zip(places, samples)
        ]
    )
    values = scale * np.concatenate([sample.sort().to_numpy() for sample in samples])
    largest = max(map(len, samples))
    sns.scatterplot(
        x=values if across else at,
        y=at if across else values,
        color=style["color"],
        s=0.4 * mpl.rcParams["lines.markersize"] ** 2,
        alpha=float(np.clip(1.5 / largest**0.5, 0.04, 0.4)),
        linewidth=0,
        zorder=1.5,
        gid=DOTS,
        rasterized=len(values) > _MOST_VECTOR_DOTS,
        ax=axes,
    )


def heat_map(
    axes: Axes,
    values: ArrayLike,
    texts: ArrayLike,
    rows: Sequence[str],
    columns: Sequence[str],
    **colouring: Any,
) -> None:
    """Draw a table of texts, each on the colour of its value. `colouring` goes to seaborn."""
    sns.heatmap(
        values,
        annot=texts,
        fmt="",
        annot_kws={"size": "small"},
        linewidths=0.6,
        xticklabels=False,
        yticklabels=False,
        ax=axes,
        **colouring,
    )
    slanted: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(np.arange(len(columns)) + 0.5, columns, **slanted)
    axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
    axes.set_ylim(len(rows), 0)
    axes.tick_params(length=0)


def zero_line(axes: Axes, across: bool = False) -> None:
    (axes.axvline if across else axes.axhline)(0, color="0.55", lw=0.8, zorder=1)
