from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks, rasters
from dyadlab.reporting.wording import baseline

_MOST_ROWS, _MOST_COLUMNS = 8, 12


def draw(report: Report) -> Figure:
    turns = report["transcripts"]
    if len(marks.distinct(turns, "variant", "model")) > _MOST_ROWS:
        turns = baseline(turns)
    rows, columns = (
        marks.distinct(turns, "variant", "model"),
        marks.distinct(turns, "game", "treatment"),
    )
    cut = len(rows) > _MOST_ROWS or len(columns) > _MOST_COLUMNS
    rows, columns = rows[:_MOST_ROWS], columns[:_MOST_COLUMNS]
    figure, grid = marks.grid(len(rows), len(columns), 0.95 if len(columns) > 4 else 1.7, 1.7, 0.5)
    for panels, (variant, model) in zip(grid, rows):
        for axes, (game, treatment) in zip(panels, columns):
            rasters.raster(
                axes, turns.filter(variant=variant, model=model, game=game, treatment=treatment)
            )
        name = marks.heading(report, variant, model=model, width=20)
        panels[0].text(
            -0.06,
            0.5,
            name,
            transform=panels[0].transAxes,
            rotation=90,
            ha="right",
            va="center",
            ma="center",
        )
    for axes, (game, treatment) in zip(grid[0], columns):
        name = marks.heading(report, game=game, width=12 if len(columns) > 4 else 24)
        axes.set_title(f"{name}\n{report.title('treatment', treatment)}")
    rasters.annotate(figure)
    if cut:
        figure.supylabel("Only the first cells of the grid are shown", size="small")
    return figure
