from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks


def draw(report: Report) -> Figure:
    table = report["layers"].filter(outcome="slope")
    groups = marks.distinct(table, "variant", "model", "game")
    if not groups:
        return marks.placeholder("No model has a complete talk dyad to take activations from.")
    lines = {
        "learned": ("Learned direction", marks.series_style(0) | {"marker": "x"}),
        "reference": ("Random directions", marks.series_style(1) | {"marker": "+"}),
    }
    figure, grid = marks.grid(2, len(groups), 3.3, 1.8, sharex="col", sharey="row")
    for (above, below), (variant, model, game) in zip(grid.T, groups):
        rows = table.filter(variant=variant, model=model, game=game)
        for column, (_, style) in lines.items():
            marks.points(above, rows, rows["layer"], [column] * 3, style, 1, joined=True)
        difference = {"color": "0.2", "marker": "o"}
        marks.points(below, rows, rows["layer"], marks.EFFECT, difference, 1, verdict="verdict")
        above.set_title(marks.heading(report, variant, model=model, game=game, width=40))
        marks.label_layers(above, below, rows["layer"])
    grid[0, 0].set_ylabel("Slope of logit(A) − logit(B)\n(per direction added)")
    grid[1, 0].set_ylabel("Learned − random")
    marks.legend(figure, dict(lines.values()) | marks.FILLED, columns=1 + len(groups))
    return figure
