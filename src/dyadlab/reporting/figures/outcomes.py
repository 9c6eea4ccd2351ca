import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.measuring.measures import excess_switching, payoff, rate_a, rate_aa
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import baseline


def draw(report: Report) -> Figure:
    table = baseline(report["levels"]).filter(pl.col("game") != "all", model="all")
    if table.is_empty():
        return marks.placeholder("No cell has two usable dyads in every arm.")
    games, treatments = marks.distinct(table, "game"), marks.distinct(table, "treatment")
    shown = (rate_a, rate_aa, payoff, excess_switching)
    measures = [measure for measure in shown if measure.name in table["measure"]]
    height = 0.4 + len(games) * max(0.4, 0.14 * len(treatments))
    margin = 1.2 + marks.room((report.title("game", game) for game in games), usual=18)
    figure, panels = marks.panels(len(measures), 1.6, height, margin, sharex=False)
    for axes, measure in zip(panels, measures):
        marks.forest(axes, report, table, measure, "game")
        axes.set_xlabel(marks.level_label(measure, "\n"))
    marks.treatment_legend(figure, report, treatments)
    return figure
