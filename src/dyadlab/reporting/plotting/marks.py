"""What the figures share: panels, colours, and points with intervals."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.arms import SILENT
from dyadlab.analysis.measuring.measures import Measure, excess_switching
from dyadlab.analysis.report import Report, interval
from dyadlab.reporting.plotting.style import INCHES
from dyadlab.reporting.wording import in_sentence

Legend = Mapping[str, Mapping[str, Any]]
EFFECT, VALUE = interval("effect"), interval("value")
POINTS = "percentage points"
UNTESTED_MARKERS = "x+"  # neither filled nor hollow, for contrasts that have no test
_MARKERS = "osD^vPX*"
_SHRINK = 0.7  # how far a figure may shrink to a width, before its panels take more rows


def series_style(index: int) -> dict[str, Any]:
    """Shape repeats what colour says, for print and for colour-blind readers."""
    colours = mpl.rcParams["axes.prop_cycle"].by_key().get("color", ["0.15"])
    return {"color": colours[index % len(colours)], "marker": _MARKERS[index % len(_MARKERS)]}


def treatment_style(name: str, treatments: Sequence[str]) -> dict[str, Any]:
    """The first style is silent play's, also in a figure that has none."""
    return series_style([SILENT, *(other for other in treatments if other != SILENT)].index(name))


def distinct(table: pl.DataFrame, *columns: str) -> list[Any]:
    rows = table.select(columns).unique(maintain_order=True)
    return rows.rows() if len(columns) > 1 else rows.to_series().to_list()


def heading(report: Report, variant: str = "baseline", width: int = 32, **names: str) -> str:
    """The titles of names given by axis, and the variant's unless it is the baseline."""
    names |= {} if variant == "baseline" else {"variant": variant}
    return textwrap.fill(", ".join(report.title(*pair) for pair in names.items()), width)


def level_label(measure: Measure, separator: str = " ") -> str:
    return f"{measure.title}{separator}({measure.unit})"


def effect_label(measure: Measure, treated: str, separator: str = " ") -> str:
    unit = POINTS if measure.scale == 100 else measure.unit
    return f"Silent − {treated}, {in_sentence(measure.title)}{separator}({unit})"


def span(axes: Axes, measure: Measure, across: bool = False) -> None:
    """A share gets its whole range, so that no small gap looks large."""
    if measure.name == excess_switching.name:
        zero_line(axes, across)
    elif measure.scale == 100:
        axis = "x" if across else "y"
        axes.set(**{f"{axis}lim": (-3, 103), f"{axis}ticks": range(0, 101, 25)})


def room(labels: Iterable[str], usual: int) -> float:
    """The further inches that labels of more than the usual length take."""
    longest = max(len(line) for label in labels for line in label.split("\n"))
    return 0.065 * max(0, longest - usual)


def grid(
    rows: int, columns: int, width: float, height: float, margin: float = 1.0, **shared: Any
) -> tuple[Figure, Any]:
    figure = Figure((margin + width * columns, 0.7 + height * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def panels(
    count: int, width: float, height: float, margin: float = 1.0, most: int = 4, sharex: bool = True
) -> tuple[Figure, list[Axes]]:
    """Panels on shared axes, in as few rows of equal length as hold them."""
    if inches := INCHES.get():
        most = min(most, max(1, int((inches / _SHRINK - margin) / width)))
    rows = -(-count // most)
    figure, axes = grid(rows, -(-count // rows), width, height, margin, sharex=sharex, sharey=True)
    for spare in axes.flat[count:]:
        spare.remove()
    for panel in axes.flat[:count]:
        panel.tick_params(labelbottom=True)
    return figure, list(axes.flat[:count])


def label_x(figure: Figure, text: str) -> None:
    """Once for all panels. Under the whole figure, a lone panel's label would be off centre."""
    if len(figure.axes) == 1:
        figure.axes[0].set_xlabel(text)
    elif figure.axes:
        figure.supxlabel(text, size="medium")


def placeholder(reason: str) -> Figure:
    figure = Figure((5, 1.2))
    figure.text(0.5, 0.5, textwrap.fill(reason, 70), ha="center", va="center")
    return figure


def points(
    axes: Axes,
    table: pl.DataFrame,
    places: Iterable[float],
    columns: Sequence[str],
    style: Mapping[str, Any],
    scale: float = 100,
    across: bool = False,
    joined: bool = False,
    verdict: str | None = None,
) -> None:
    """Values with intervals. Given a `verdict` column, only those that pass are filled."""
    where = np.fromiter(places, float)
    value, low, high = (table[column].cast(pl.Float64).to_numpy() * scale for column in columns)
    x, y = (value, where) if across else (where, value)
    (axes.hlines if across else axes.vlines)(where, low, high, color=style["color"], lw=1.2)
    if joined:
        axes.plot(x, y, color=style["color"], lw=1)
    passed = table[verdict].is_in(PASSING) if verdict else [True] * len(table)
    faces = [style["color"] if filled else "white" for filled in passed]
    edges = None if style["marker"] in UNTESTED_MARKERS else style["color"]
    axes.scatter(x, y, c=faces, marker=style["marker"], edgecolors=edges, zorder=3, clip_on=False)


def dodge(index: int, count: int, span: float = 0.6) -> float:
    return (index - (count - 1) / 2) * span / max(count, 2)


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), [textwrap.fill(name, 38) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)


def forest(
    axes: Axes, report: Report, levels: pl.DataFrame, measure: Measure, axis: str, **where: str
) -> None:
    """Each treatment's level, in a row for each name on `axis`, so that panels line up."""
    rows, treatments = distinct(levels, axis), distinct(levels, "treatment")
    for index, treatment in enumerate(treatments):
        own = levels.filter(treatment=treatment, measure=measure.name, **where)
        places = [rows.index(name) + dodge(index, len(treatments)) for name in own[axis]]
        style = treatment_style(treatment, treatments)
        points(axes, own, places, VALUE, style, measure.scale, across=True)
    label_rows(axes, [report.title(axis, name) for name in rows])
    span(axes, measure, across=True)


def zero_line(axes: Axes, across: bool = False) -> None:
    (axes.axvline if across else axes.axhline)(0, color="0.55", lw=0.8, zorder=1)


def legend(figure: Figure, entries: Legend, columns: int = 4) -> None:
    handles = [Line2D([], [], ls="", label=label, **style) for label, style in entries.items()]
    figure.legend(handles=handles, loc="outside upper right", ncols=min(len(handles), columns))


def treatment_legend(figure: Figure, report: Report, treatments: Sequence[str]) -> None:
    styles = {report.title("treatment", t): treatment_style(t, treatments) for t in treatments}
    legend(figure, styles)


def series(labels: Iterable[str]) -> dict[str, dict[str, Any]]:
    return {label: series_style(index) for index, label in enumerate(labels)}


FILLED = {"Filled: passes the correction": {"color": "0.3", "marker": "o"}}


def label_layers(above: Axes, below: Axes, layers: pl.Series) -> None:
    ticks = layers.to_list()
    below.set(xlabel="Layer", xticks=ticks[:: -(-len(ticks) // 14)])
    below.margins(x=0.25 if len(ticks) < 4 else 0.04)
    zero_line(above)
    zero_line(below)
