import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import baseline


def draw(report: Report) -> Figure:
    measure = report.measure
    table = baseline(report["levels"]).filter(
        pl.col("model") != "all", pl.col("game") != "all", context="all", measure=measure.name
    )
    if table.is_empty():
        return marks.placeholder("No cell has two usable dyads in every arm.")
    games, models, treatments = (marks.distinct(table, c) for c in ("game", "model", "treatment"))
    height = 0.6 + len(models) * max(0.4, 0.14 * len(treatments))
    figure, panels = marks.panels(len(games), 1.6 if len(games) > 2 else 3, height)
    for axes, game in zip(panels, games):
        marks.forest(axes, report, table, measure, "model", game=game)
        axes.set_title(marks.heading(report, game=game, width=22))
    marks.label_x(figure, marks.level_label(measure))
    marks.treatment_legend(figure, report, treatments)
    return figure
