"""A figure's titles, axis labels, scales and legend."""

import textwrap
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from dyadlab.analysis.measuring.arms import scales
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import excess_switching, mean_action
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting.marks import Style, treatment_style, zero_line
from dyadlab.reporting.plotting.theory import EQUILIBRIUM, STYLE
from dyadlab.reporting.wording import control, in_sentence
from dyadlab.study.games.shape import Shape

Legend = Mapping[str, Style]
POINTS = "percentage points"
FILLED: Legend = {"Filled: passes the correction": {"color": "0.3", "marker": "o"}}


def heading(report: Report, variant: str = "baseline", width: int = 32, **names: str) -> str:
    """Join the titles of names given by axis, and the variant's unless it is the baseline."""
    if variant != "baseline":
        names["variant"] = variant
    return textwrap.fill(report.titles(names, names), width)


def level_label(measure: Measure, separator: str = " ") -> str:
    return f"{measure.title}{separator}({measure.unit})"


def difference_unit(measure: Measure) -> str:
    return POINTS if measure.is_share else measure.unit


def effect_label(report: Report, treated: str, separator: str = " ") -> str:
    name, unit = in_sentence(report.measure.title), difference_unit(report.measure)
    return f"{treated} − {control(report)}, {name}{separator}({unit})"


def label_x(figure: Figure, text: str) -> None:
    """Label the x axis once for all panels, centred under them."""
    if len(figure.axes) == 1:
        figure.axes[0].set_xlabel(text)
    elif figure.axes:
        figure.supxlabel(text, size="medium")


def label_rows(axes: Axes, names: Sequence[str]) -> None:
    """Name the rows of a panel whose values run across, from the top down."""
    axes.set_yticks(range(len(names)), [textwrap.fill(name, 38) for name in names])
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)


def set_scale(
    axes: Axes, measure: Measure, across: bool = False, shape: Shape | None = None
) -> None:
    """Give a share or an action its whole range, so that no small gap looks large."""
    axis, span = "x" if across else "y", shape and measure.span_in(shape)
    if measure.base == excess_switching.name:
        zero_line(axes, across)
    elif measure.base == mean_action.name and span:
        low, high = int(span.first), int(span.last)
        margin = max(0.04 * (high - low), 0.6 if across else 0.1)
        axes.set(**{f"{axis}lim": (low - margin, high + margin)})
    elif measure.is_share:
        axes.set(**{f"{axis}lim": (-3, 103), f"{axis}ticks": range(0, 101, 25)})


def legend(figure: Figure, entries: Legend, columns: int = 4) -> None:
    handles = [Line2D([], [], ls="", label=label, **style) for label, style in entries.items()]
    if any(line.get_label() == EQUILIBRIUM for axes in figure.axes for line in axes.lines):
        handles.append(Line2D([], [], label=EQUILIBRIUM, **STYLE))
    figure.legend(handles=handles, loc="outside upper right", ncols=min(len(handles), columns))


def treatment_legend(figure: Figure, report: Report, treatments: Sequence[str]) -> None:
    styles = {report.title("treatment", t): treatment_style(t, treatments) for t in treatments}
    legend(figure, styles)


def has_one_scale(report: Report, measure: Measure) -> bool:
    """Say whether panels of different games may share an axis of this measure."""
    games = frozenset((game, shape) for (_, game), shape in report.shapes.items())
    return measure.is_share or len(scales(measure, games)) < 2
