from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks, rasters


def draw(report: Report) -> Figure:
    turns = report["ablation_transcripts"]
    groups = marks.distinct(turns, "variant", "model", "game", "layer")
    if not groups:
        return marks.placeholder("No model has a complete talk dyad to take activations from.")
    figure, grid = marks.grid(len(groups), 2, 2.2, 2.0, 0.5)
    for panels, (variant, model, game, layer) in zip(grid, groups):
        arms = {"clean": "Clean", "learned": f"Direction removed at layer {layer}"}
        for axes, (arm, title) in zip(panels, arms.items()):
            rasters.raster(axes, turns.filter(variant=variant, model=model, game=game, arm=arm))
            axes.set_title(title)
        panels[0].set_ylabel(marks.heading(report, variant, model=model, game=game, width=22))
    rasters.annotate(figure)
    return figure
