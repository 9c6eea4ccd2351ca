"""Drawing a figure by name, at a journal's width if one is asked for, and saving it."""

import logging
from collections.abc import Callable
from contextvars import copy_context
from importlib import import_module
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from dyadlab.analysis.report import Report
from dyadlab.errors import DyadlabError, unknown
from dyadlab.files import atomic
from dyadlab.reporting.plotting.style import ACCENT, INCHES, style
from dyadlab.reporting.section import FIGURE_FORMATS, Section

Maker = Callable[[Report], Figure]
WIDTHS = {"natural": None, "one-column": 3.4, "two-column": 7.0}  # inches
_SMALLEST_POINTS = 5
# So that the same figure is the same file.
_METADATA = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


def _drawn(make: Maker, report: Report, settings: dict[Any, Any], inches: float | None) -> Figure:
    context = copy_context()
    context.run(INCHES.set, inches)
    with mpl.rc_context(settings):
        figure = context.run(make, report)
        if report.about["synthetic"]:
            # Below, since on saving a legend rises to whatever is highest.
            figure.text(0, 0, "Synthetic data", color=ACCENT, weight="bold", va="top")
    return figure


def _extent(figure: Figure, settings: dict[Any, Any]) -> Bbox:
    with mpl.rc_context(settings):
        figure.draw_without_rendering()
        return figure.get_tightbbox()


def _fitted(
    section: Section, name: str, report: Report, inches: float | None
) -> tuple[Figure, dict[Any, Any]]:
    """Draw a figure to fit a width, and return it with its Matplotlib settings.

    A narrow figure is stretched. A wide one gets more rows where it can, and then shrinks.
    """
    make = getattr(import_module(f"dyadlab.reporting.sections.{section.name}.figures"), name)
    settings = style()
    figure = _drawn(make, report, settings, inches)
    if inches is None:
        return figure, settings
    scale = min(1, inches / max(_extent(figure, settings).width + 0.2, figure.get_figwidth()))
    if scale < 1:
        settings = style(scale)
        figure = _drawn(make, report, settings, inches)
    if (points := settings["font.size"]) < _SMALLEST_POINTS:
        logging.getLogger("dyadlab").warning(
            f"At this width the text of the figure '{name}' is {points:.1f} points. Draw it wider."
        )
    figure.set_size_inches(inches, scale * figure.get_figheight())
    return figure, settings


def _inches(report: Report, width: str | None = None) -> float | None:
    width = width or report.about["analysis"]["figure_width"]
    if width not in WIDTHS:
        raise DyadlabError(unknown("width", width, WIDTHS, listed=True))
    return WIDTHS[width]


def draw(section: Section, name: str, report: Report, width: str | None = None) -> Figure:
    """Return one of a section's figures, at this width or else at the report's."""
    return _fitted(section, name, report, _inches(report, width))[0]


def save(section: Section, name: str, report: Report) -> None:
    """Write one of a section's figures into the report, in each format."""
    inches = _inches(report)
    figure, settings = _fitted(section, name, report, inches)
    box = _extent(figure, settings).padded(0.1)
    if inches:
        box = Bbox([[0, box.y0], [inches, box.y1]])
    # Once is enough. With any engine, even "none", each format would be drawn twice.
    with mpl.rc_context({"figure.autolayout": False, "figure.constrained_layout.use": False}):
        figure.set_layout_engine(None)
    for kind in FIGURE_FORMATS:
        with mpl.rc_context(settings), atomic(report.folder / "figures" / f"{name}.{kind}") as path:
            figure.savefig(path, format=kind, metadata=_METADATA.get(kind), bbox_inches=box)
