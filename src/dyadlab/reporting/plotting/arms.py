"""The frame of the dynamics figures: a panel for each model and game, a series for each arm."""

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dyadlab.analysis.measuring.measures import Measure
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import baseline

_MOST_PANELS = 16


def by_arm(report: Report, table: pl.DataFrame, measure: Measure, along: str, label: str) -> Figure:
    """The measure's value along one column of a table of levels. Rounds are joined by lines."""
    table = baseline(table).filter(
        pl.col("model") != "all", pl.col("game") != "all", context="all", measure=measure.name
    )
    if table.is_empty():
        return marks.placeholder(f"No cell has two dyads with {measure.needs} in every arm.")
    pairs, treatments = marks.distinct(table, "model", "game"), marks.distinct(table, "treatment")
    ticks, is_time = table[along].unique().sort(), along == "round"
    shown = pairs[:_MOST_PANELS]
    figure, panels = marks.panels(len(shown), 1.7 if len(shown) > 2 else 3.2, 1.7, 0.6)
    for axes, (model, game) in zip(panels, shown):
        for index, treatment in enumerate(treatments):
            rows = table.filter(model=model, game=game, treatment=treatment)
            at = rows[along] if is_time else ticks.search_sorted(rows[along])
            places = at + marks.dodge(index, len(treatments))
            style = marks.treatment_style(treatment, treatments)
            marks.points(axes, rows, places, marks.VALUE, style, measure.scale, joined=is_time)
        if is_time:
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        else:
            axes.set(xticks=range(len(ticks)), xticklabels=ticks, xlim=(-0.6, len(ticks) - 0.4))
        titles = (
            marks.heading(report, width=24, **own) for own in ({"model": model}, {"game": game})
        )
        axes.set_title("\n".join(titles))
        marks.span(axes, measure)
    marks.label_x(figure, label + " (only the first models are shown)" * (shown != pairs))
    figure.supylabel(marks.level_label(measure, "\n"), size="medium", ma="center")
    marks.treatment_legend(figure, report, treatments)
    return figure
