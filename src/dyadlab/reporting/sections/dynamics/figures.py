"""The figures of how play unfolds: a panel for each model and game, a series for each arm."""

import polars as pl
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import payoff, rate_a
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks, theory
from dyadlab.reporting.plotting.panels import placeholder, wrapped_panels
from dyadlab.reporting.wording import (
    baseline,
    distinct,
)

_MOST_PANELS = 16


def rounds(report: Report) -> Figure:
    return _by_arm(report, report["rounds"], report.measure, "round", "Round")


def seats(report: Report) -> Figure:
    if report["seats"]["seat"].n_unique() < 2:
        return placeholder("Only one seat's play is known.")
    measure = payoff if report.measure.move else report.measure  # a move may have one seat
    return _by_arm(report, report["seats"], measure, "seat", "Seat")


def responses(report: Report) -> Figure:
    if not any(shape.is_two_by_two and not shape.is_one_shot for shape in report.shapes.values()):
        return placeholder("Responses to the last outcome need a repeated 2×2 game.")
    return _by_arm(report, report["responses"], rate_a, "after", "Last outcome, own action first")


def _by_arm(
    report: Report, levels: pl.DataFrame, measure: Measure, along: str, label: str
) -> Figure:
    """Draw the measure along one column of a table of levels. Rounds are joined by lines."""
    levels = baseline(levels).filter(
        pl.col("model") != ALL, pl.col("game") != ALL, context=ALL, measure=measure.name
    )
    if levels.is_empty():
        return placeholder(f"No cell has two dyads with {measure.needs} in every arm.")
    pairs, treatments = distinct(levels, "model", "game"), distinct(levels, "treatment")
    ticks, is_time = levels[along].unique().sort(), along == "round"
    shown = pairs[:_MOST_PANELS]
    width, is_shared = 1.7 if len(shown) > 2 else 3.2, labels.has_one_scale(report, measure)
    figure, panels = wrapped_panels(len(shown), width, 1.7, 0.6, sharey=is_shared)
    for axes, (model, game) in zip(panels, shown):
        for index, treatment in enumerate(treatments):
            rows = levels.filter(model=model, game=game, treatment=treatment)
            places = rows[along] if is_time else ticks.search_sorted(rows[along])
            places += marks.dodge(index, len(treatments))
            style = marks.treatment_style(treatment, treatments)
            marks.estimates(axes, rows, "value", places, style, measure.scale, joined=is_time)
        if is_time:
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        else:
            axes.set(xticks=range(len(ticks)), xticklabels=ticks, xlim=(-0.6, len(ticks) - 0.4))
        model_title = labels.heading(report, model=model, width=24)
        axes.set_title(f"{model_title}\n{labels.heading(report, game=game, width=24)}".strip())
        where = {"variant": levels["variant"][0], "game": game}
        labels.set_scale(axes, measure, shape=report.shapes[where["variant"], game])
        if along != "after":
            theory.equilibrium_lines(axes, report, where, measure)
    if shown != pairs:
        label += " (only the first models are shown)"
    labels.label_x(figure, label)
    figure.supylabel(labels.level_label(measure, "\n"), size="medium", ma="center")
    labels.treatment_legend(figure, report, treatments)
    return figure
