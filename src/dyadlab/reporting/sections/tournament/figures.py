"""The tournament's figure."""

import textwrap

import numpy as np
from matplotlib.figure import Figure

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.panels import placeholder, room_for, wrapped_panels
from dyadlab.reporting.sections.tournament.findings import TOURNAMENT, pooled, tournament_title
from dyadlab.reporting.wording import (
    distinct,
    number,
)

_MOST_PANELS = 12


def tournament(report: Report) -> Figure:
    """Draw a table for each tournament: a row for each player, a column for each opponent."""
    table = pooled(report).drop_nulls("payoff")
    if table.is_empty():
        return placeholder("No pairing has a usable match in every context.")
    models, groups = distinct(table, "model"), table.partition_by(TOURNAMENT)
    opponents = [*distinct(table.remove(opponent=ALL), "opponent"), ALL]
    rows = [report.title("model", model) for model in models]
    columns = [*(report.title("model", name) for name in opponents[:-1]), "Mean"]
    shown, width = groups[:_MOST_PANELS], max(2.4, 0.5 * len(columns))
    height = 0.8 + 0.3 * len(rows) + room_for(columns, 8) / 2  # they are slanted
    margin = 1 + room_for(rows, 12)
    figure, panels = wrapped_panels(len(shown), width, height, margin, most_columns=2)
    for axes, group in zip(panels, shown):
        values = np.full((len(rows), len(columns)), np.nan)
        texts = np.full(values.shape, "", object)
        for model, opponent, earned in group.select("model", "opponent", "payoff").rows():
            place = models.index(model), opponents.index(opponent)
            values[place], texts[place] = earned, number(earned, 1, 2, signed=False)
        marks.heat_map(axes, values, texts, rows, columns, cmap="Blues", cbar=False)
        axes.axvline(len(columns) - 1, color="white", lw=4)
        axes.set_title(textwrap.fill(tournament_title(report, group), int(13 * width)))
    cut = " (only the first panels are shown)" if len(shown) < len(groups) else ""
    labels.label_x(figure, f"Opponent{cut}")
    figure.supylabel("Payoff a round", size="medium")
    return figure
