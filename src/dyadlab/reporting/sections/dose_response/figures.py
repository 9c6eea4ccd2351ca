"""The figure of play along a numeric sweep."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.dyads import levels_with_dyads
from dyadlab.reporting.plotting.panels import placeholder, wrapped_panels
from dyadlab.reporting.sections.dose_response.findings import curves
from dyadlab.reporting.wording import (
    distinct,
)

_MOST_PANELS = 16


def dose_response(report: Report) -> Figure:
    """Draw a panel for each swept key, model and game, with a line for each treatment."""
    measure, table = report.measure, curves(report)
    if table.is_empty():
        return placeholder(f"No swept cell has two dyads with {measure.needs} in every arm.")
    groups = table.partition_by("key", "setting", "model", "game")
    shown, treatments = groups[:_MOST_PANELS], distinct(table, "treatment")
    width = {1: 4.4, 2: 3.1}.get(len(shown), 2.0)
    letters = int(12 * width)
    figure, panels = wrapped_panels(len(shown), width, 2.2, 0.6, sharex=False)
    for axes, group in zip(panels, shown):
        spread = 0.03 * float(np.ptp(group["dose"].to_numpy()))
        for treatment in treatments:
            rows = group.filter(treatment=treatment)
            style, doses = marks.treatment_style(treatment, treatments), rows["dose"].to_list()
            levels_with_dyads(axes, report, rows, measure, doses, style, spread, joined=True)
        for dose in group.filter(variant="baseline")["dose"].unique():
            axes.axvline(dose, color="0.7", lw=0.8, ls=":", zorder=0)
        first = group.row(0, named=True)
        title = labels.heading(report, model=first["model"], game=first["game"], width=letters)
        setting = textwrap.wrap(first["setting"] or "", letters)
        axes.set(title="\n".join([title, *setting]), xlabel=first["key"])
        labels.set_scale(axes, measure)
    if len(shown) < len(groups):
        figure.supxlabel("Only the first curves are shown", size="small")
    figure.supylabel(labels.level_label(measure), size="medium")
    labels.treatment_legend(figure, report, treatments)
    return figure
