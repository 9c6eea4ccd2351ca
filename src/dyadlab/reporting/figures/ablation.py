import numpy as np
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks

_ARMS = {"learned": "Direction removed", "random": "Random displacement", "mean": "Set to its mean"}


def draw(report: Report) -> Figure:
    arms, layers = report["ablation_arms"], report["layers"].filter(outcome="switching")
    groups = marks.distinct(arms, "variant", "model", "game")
    if not groups:
        return marks.placeholder("No model has a complete talk dyad to take activations from.")
    figure, grid = marks.grid(2, len(groups), 3.3, 1.9, sharex="col", sharey="row")
    for (above, below), (variant, model, game) in zip(grid.T, groups):
        where = {"variant": variant, "model": model, "game": game}
        depths = arms.filter(**where)["layer"].unique().sort()
        step = min(4, np.diff(depths).min(initial=4))
        for index, arm in enumerate(_ARMS):
            places, style = depths + marks.dodge(index, 3, 0.6 * step), marks.series_style(index)
            rows = arms.filter(**where, arm=arm).sort("layer")
            marks.points(
                above, rows, places, marks.EFFECT, style, joined=len(depths) > 2, verdict="verdict"
            )
            if arm != "learned":
                rows = layers.filter(**where, control=arm).sort("layer")
                marks.points(below, rows, places, marks.EFFECT, style, verdict="verdict")
        above.set_title(marks.heading(report, variant, model=model, game=game, width=40))
        marks.label_layers(above, below, depths)
    grid[0, 0].set_ylabel(f"Switching, arm − clean\n({marks.POINTS})")
    grid[1, 0].set_ylabel(f"Removed − control\n({marks.POINTS})")
    marks.legend(figure, marks.series(_ARMS.values()) | marks.FILLED, columns=2 * len(groups))
    return figure
