"""The behavioural study's figures."""

import textwrap

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import (
    best_reply,
    coordination,
    efficiency,
    excess_switching,
    inequality,
    payoff,
    rate_a,
    rate_aa,
)
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks, theory
from dyadlab.reporting.plotting.dyads import levels_with_dyads
from dyadlab.reporting.plotting.panels import panel_grid, placeholder, room_for, wrapped_panels
from dyadlab.reporting.plotting.rasters import draw_raster, explain_rasters
from dyadlab.reporting.wording import (
    UNPOOLED,
    baseline,
    distinct,
    in_sentence,
    number,
    precision,
)
from dyadlab.results import MODEL_GAME

_NO_LEVELS = "No cell has two usable dyads in every arm."
_MOST_RASTERS = 48


def switching(report: Report) -> Figure:
    """Draw each arm's level of the lead measure: a panel for each game, a row for each model."""
    measure = report.measure
    levels = baseline(report["levels"]).filter(
        pl.col("model") != ALL, pl.col("game") != ALL, context=ALL, measure=measure.name
    )
    if levels.is_empty():
        return placeholder(_NO_LEVELS)
    games, models, treatments = (distinct(levels, c) for c in ("game", "model", "treatment"))
    height = 0.6 + len(models) * max(0.6, 0.22 * len(treatments))
    width, is_shared = 1.6 if len(games) > 2 else 3, labels.has_one_scale(report, measure)
    figure, panels = wrapped_panels(len(games), width, height, sharex=is_shared)
    for axes, game in zip(panels, games):
        _forest(axes, report, levels, measure, "model", game=game)
        where = {"variant": levels["variant"][0], "game": game}
        labels.set_scale(axes, measure, True, report.shapes[where["variant"], game])
        theory.equilibrium_lines(axes, report, where, measure, across=True)
        axes.set_title(labels.heading(report, game=game, width=22))
    labels.label_x(figure, labels.level_label(measure))
    labels.treatment_legend(figure, report, treatments)
    return figure


def outcomes(report: Report) -> Figure:
    """Draw what agents play and earn: a panel for each measure, a row for each game."""
    levels = baseline(report["levels"]).filter(pl.col("game") != ALL, model=ALL)
    if levels.is_empty():
        return placeholder(_NO_LEVELS)
    games, treatments = distinct(levels, "game"), distinct(levels, "treatment")
    wanted = [rate_a, rate_aa, payoff, excess_switching]
    if not all(shape.is_two_by_two for shape in report.shapes.values()):
        wanted = [efficiency, coordination, best_reply, payoff, inequality]
    measures = [m for m in wanted if m.name in levels["measure"]]
    measures = [measure for measure in measures if labels.has_one_scale(report, measure)]
    if not measures:
        return placeholder(
            "The games have no outcome in common, and their payoffs have unlike scales."
        )
    height = 0.4 + len(games) * max(0.6, 0.22 * len(treatments))
    margin = 1.2 + room_for((report.title("game", game) for game in games), 18)
    figure, panels = wrapped_panels(len(measures), 1.6, height, margin, sharex=False)
    for axes, measure in zip(panels, measures):
        _forest(axes, report, levels, measure, "game")
        for row, game in enumerate(games):
            where = {"variant": levels["variant"][0], "game": game}
            theory.equilibrium_lines(axes, report, where, measure, row=row)
        axes.set_xlabel(labels.level_label(measure, "\n"))
    labels.treatment_legend(figure, report, treatments)
    return figure


def _forest(
    axes: Axes, report: Report, levels: pl.DataFrame, measure: Measure, axis: str, **where: str
) -> None:
    """Draw each treatment's level, in a row for each name on `axis`, so that panels line up."""
    names, treatments = distinct(levels, axis), distinct(levels, "treatment")
    width = 0.55 / max(2, len(treatments))
    for index, treatment in enumerate(treatments):
        rows = levels.filter(treatment=treatment, measure=measure.name, **where)
        shift = marks.dodge(index, len(treatments), 0.8)
        places = [names.index(name) + shift for name in rows[axis]]
        style = marks.treatment_style(treatment, treatments)
        levels_with_dyads(axes, report, rows, measure, places, style, width, across=True)
    labels.label_rows(axes, [report.title(axis, name) for name in names])
    labels.set_scale(axes, measure, across=True)


def heatmap(report: Report) -> Figure:
    """Draw the effect in every cell: a panel for each treatment."""
    measure = report.measure
    effects = baseline(report.effects(measure)).filter(*UNPOOLED)
    if effects.is_empty():
        return placeholder("There are no effects: they need a silent arm and one more.")
    pairs, contexts = distinct(effects, "model", "game"), distinct(effects, "context")
    treatments = distinct(effects, "treatment")
    rows = [labels.heading(report, model=model, game=game, width=70) for model, game in pairs]
    columns = [report.title("context", context) for context in contexts]
    width = max(2.6, 0.72 * len(columns))
    height = max(1.7, 0.9 + 0.27 * len(rows)) + room_for(columns, 12) / 2  # they are slanted
    figure, grid = panel_grid(len(treatments), 1, width, height, 3 + room_for(rows, 36))
    scale, digits = precision(measure)
    reach = scale * np.abs(effects["effect"].drop_nulls().to_numpy()).max(initial=0.1)
    for axes, treatment in zip(grid.flat, treatments):
        values = np.zeros((len(rows), len(columns)))  # only those that pass get a colour
        texts = np.full(values.shape, "", object)
        for cell in effects.filter(treatment=treatment).to_dicts():
            place = pairs.index((cell["model"], cell["game"])), contexts.index(cell["context"])
            has_data = cell["effect"] is not None
            texts[place] = number(cell["effect"], scale, digits - 1) if has_data else "no data"
            if cell["verdict"] in PASSING:
                values[place] = scale * cell["effect"]
                texts[place] += " *"
        name = in_sentence(report.title("treatment", treatment))
        bar = {"label": labels.effect_label(report, report.title("treatment", treatment), "\n")}
        marks.heat_map(
            axes, values, texts, rows, columns, cmap="RdBu_r", vmin=-reach, vmax=reach, cbar_kws=bar
        )
        for index in range(1, len(pairs)):
            if pairs[index][0] != pairs[index - 1][0]:
                axes.axhline(index, color="white", lw=4)  # between models
        axes.set_title(f"Effect of {name} on {in_sentence(measure.title)}")
    figure.supxlabel("* passes the correction; only such cells are coloured", size="small")
    return figure


def raster(report: Report) -> Figure:
    """Draw the first dyads' actions: a panel for each arm that was played."""
    turns, arm = report["transcripts"], [*MODEL_GAME, "treatment"]
    if turns.n_unique(arm) > _MOST_RASTERS:
        turns = baseline(turns)
    arms = turns.partition_by(arm)
    shown = arms[:_MOST_RASTERS]
    varied = [axis for axis in MODEL_GAME if turns[axis].n_unique() > 1] or ["game"]
    width, letters = (1.15, 17) if len(shown) > 4 else (1.7, 24)
    figure, panels = wrapped_panels(
        len(shown), width, 1.6 + 0.18 * len(varied), 0.3, 8, sharex=False, sharey=False
    )
    for axes, rows in zip(panels, shown):
        draw_raster(axes, rows, report.shapes[rows["variant"][0], rows["game"][0]])
        titles = (report.title(axis, rows[axis][0]) for axis in [*varied, "treatment"])
        axes.set_title(
            "\n".join(textwrap.fill(title, letters) for title in titles if title), size="small"
        )
    explain_rasters(figure, {report.shapes[rows["variant"][0], rows["game"][0]] for rows in shown})
    if len(shown) < len(arms):
        figure.supylabel("Only the first cells of the grid are shown", size="small")
    return figure
