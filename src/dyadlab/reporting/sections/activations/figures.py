"""The figures of Experiment 3."""

from math import ceil

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.panels import panel_grid, placeholder
from dyadlab.reporting.plotting.rasters import draw_raster, explain_rasters
from dyadlab.reporting.wording import (
    distinct,
)
from dyadlab.results import MODEL_GAME

_NOTHING_CAPTURED = "No model has a complete talk dyad to take activations from."
_ARMS = {"learned": "Direction removed", "random": "Random displacement", "mean": "Set to its mean"}
_MOST_TICKS = 14


def steering(report: Report) -> Figure:
    """Draw each layer's slope beside that of random directions, and below their difference."""
    table = report["layers"].filter(outcome="slope")
    groups = distinct(table, *MODEL_GAME)
    if not groups:
        return placeholder(_NOTHING_CAPTURED)
    styles = {
        "Learned direction": marks.series_style(0) | {"marker": "x"},
        "Random directions": marks.series_style(1) | {"marker": "+"},
    }
    figure, grid = panel_grid(2, len(groups), 3.3, 1.8, sharex="col", sharey="row")
    for (above, below), (variant, model, game) in zip(grid.T, groups):
        rows = table.filter(variant=variant, model=model, game=game)
        for column, style in zip(("learned", "reference"), styles.values()):
            marks.estimates(above, rows, column, rows["layer"], style, 1, joined=True)
        grey = {"color": "0.2", "marker": "o"}
        marks.estimates(below, rows, "effect", rows["layer"], grey, 1, verdict="verdict")
        above.set_title(labels.heading(report, variant, model=model, game=game, width=40))
        _label_layers(above, below, rows["layer"])
    grid[0, 0].set_ylabel("Slope toward A\n(logits)")
    grid[1, 0].set_ylabel("Learned − random")
    labels.legend(figure, {**styles, **labels.FILLED}, columns=1 + len(groups))
    return figure


def ablation(report: Report) -> Figure:
    """Draw each arm's change in switching by layer, and below the test against each control."""
    arms, tests = report["ablation_arms"], report["layers"].filter(outcome="switching")
    groups = distinct(arms, *MODEL_GAME)
    if not groups:
        return placeholder(_NOTHING_CAPTURED)
    figure, grid = panel_grid(2, len(groups), 3.3, 1.9, sharex="col", sharey="row")
    for (above, below), (variant, model, game) in zip(grid.T, groups):
        where = {"variant": variant, "model": model, "game": game}
        layers = arms.filter(**where)["layer"].unique().sort()
        step, joined = np.diff(layers).min(initial=4), len(layers) > 2
        for index, arm in enumerate(_ARMS):
            places, style = layers + marks.dodge(index, 3, 0.6 * step), marks.series_style(index)
            rows = arms.filter(**where, arm=arm).sort("layer")
            marks.estimates(above, rows, "effect", places, style, joined=joined, verdict="verdict")
            if arm != "learned":
                rows = tests.filter(**where, control=arm).sort("layer")
                marks.estimates(below, rows, "effect", places, style, verdict="verdict")
        above.set_title(labels.heading(report, variant, model=model, game=game, width=40))
        _label_layers(above, below, layers)
    grid[0, 0].set_ylabel(f"Switching, arm − clean\n({labels.POINTS})")
    grid[1, 0].set_ylabel(f"Removed − control\n({labels.POINTS})")
    entries = {**marks.series_styles(_ARMS.values()), **labels.FILLED}
    labels.legend(figure, entries, columns=2 * len(groups))
    return figure


def _label_layers(above: Axes, below: Axes, layers: pl.Series) -> None:
    ticks = layers.to_list()
    below.set(xlabel="Layer", xticks=ticks[:: ceil(len(ticks) / _MOST_TICKS)])
    below.margins(x=0.25 if len(ticks) < 4 else 0.04)
    marks.zero_line(above)
    marks.zero_line(below)


def ablation_raster(report: Report) -> Figure:
    """Draw the same dyads' actions in clean play and with the direction removed."""
    turns = report["ablation_transcripts"]
    groups = distinct(turns, *MODEL_GAME, "layer")
    if not groups:
        return placeholder(_NOTHING_CAPTURED)
    figure, grid = panel_grid(len(groups), 2, 2.2, 2.0, 0.5)
    for panels, (variant, model, game, layer) in zip(grid, groups):
        titles = {"clean": "Clean", "learned": f"Direction removed at layer {layer}"}
        for axes, (arm, title) in zip(panels, titles.items()):
            draw_raster(axes, turns.filter(variant=variant, model=model, game=game, arm=arm))
            axes.set_title(title)
        panels[0].set_ylabel(labels.heading(report, variant, model=model, game=game, width=22))
    explain_rasters(figure)
    return figure
