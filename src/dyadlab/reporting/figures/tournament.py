import textwrap

import numpy as np
import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.sections.tournament.findings import TOURNAMENT, pooled, tournament_title
from dyadlab.reporting.wording import number

_MOST_PANELS = 12


def draw(report: Report) -> Figure:
    table = pooled(report).drop_nulls("payoff")
    if table.is_empty():
        return marks.placeholder("No pairing has a usable match in every context.")
    models, groups = marks.distinct(table, "model"), table.partition_by(TOURNAMENT)
    opponents = [*marks.distinct(table.filter(pl.col("opponent") != "all"), "opponent"), "all"]
    names = [report.title("model", model) for model in models]
    titles = [*(report.title("model", name) for name in opponents[:-1]), "Mean"]
    shown, width = groups[:_MOST_PANELS], max(2.4, 0.5 * len(opponents))
    height = 0.8 + 0.3 * len(models) + marks.room(titles, usual=8) / 2  # they are slanted
    figure, panels = marks.panels(len(shown), width, height, 1 + marks.room(names, usual=12), 2)
    edges = np.arange(len(opponents) + 1) - 0.5, np.arange(len(models) + 1) - 0.5
    for axes, own in zip(panels, shown):
        values = np.full((len(models), len(opponents)), np.nan)
        for model, opponent, payoff in own.select("model", "opponent", "payoff").rows():
            values[models.index(model), opponents.index(opponent)] = payoff
        shades = (values - np.nanmin(values)) / (np.nanmax(values) - np.nanmin(values) or 1)
        axes.pcolormesh(*edges, shades, cmap="Blues", vmin=-0.1, vmax=1.1, ec="w", lw=0.6)
        for (row, column), value in np.ndenumerate(values):
            text = number(None if np.isnan(value) else value, 1, 2, signed=False)
            colour = "w" if shades[row, column] > 0.6 else "0.15"
            axes.text(column, row, text, ha="center", va="center", color=colour, size="small")
        axes.axvline(len(opponents) - 1.5, color="white", lw=4)
        axes.set_xticks(range(len(titles)), titles, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_yticks(range(len(names)), names)
        axes.set(frame_on=False, ylim=(len(models) - 0.5, -0.5))
        axes.tick_params(length=0)
        axes.set_title(textwrap.fill(tournament_title(report, own), int(13 * width)))
    marks.label_x(
        figure, "Opponent" + " (only the first panels are shown)" * (len(shown) < len(groups))
    )
    figure.supylabel("Payoff a round", size="medium")
    return figure
