import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.figure import Figure

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import baseline, in_sentence, number, precision


def draw(report: Report) -> Figure:
    measure = report.measure
    table = baseline(report.effects(measure))
    table = table.filter(pl.col(axis) != "all" for axis in ("model", "game", "context"))
    if table.is_empty():
        return marks.placeholder("There are no effects: they need a silent arm and one more.")
    rows, contexts = marks.distinct(table, "model", "game"), marks.distinct(table, "context")
    treatments = marks.distinct(table, "treatment")
    width, height = max(2.6, 0.72 * len(contexts)), max(1.7, 0.9 + 0.27 * len(rows))
    names = [marks.heading(report, model=model, game=game, width=70) for model, game in rows]
    titles = [report.title("context", context) for context in contexts]
    height += marks.room(titles, usual=12) / 2  # they are slanted
    figure, grid = marks.grid(len(treatments), 1, width, height, 3 + marks.room(names, usual=36))
    scale, digits = precision(measure)
    reach = scale * max(0.1, np.abs(table["effect"].drop_nulls().to_numpy()).max(initial=0))
    for axes, treatment in zip(grid.flat, treatments):
        values = np.full((len(rows), len(contexts)), np.nan)  # only those that pass get a colour
        for cell in table.filter(treatment=treatment).iter_rows(named=True):
            row, column = rows.index((cell["model"], cell["game"])), contexts.index(cell["context"])
            text = (
                "no data" if cell["effect"] is None else number(cell["effect"], scale, digits - 1)
            )
            if cell["verdict"] in PASSING:
                values[row, column], text = scale * cell["effect"], f"{text} *"
            dark = abs(values[row, column]) > 0.6 * reach
            axes.text(column, row, text, ha="center", va="center", color="w" if dark else "0.15")
        edges = np.arange(len(contexts) + 1) - 0.5, np.arange(len(rows) + 1) - 0.5
        colours = colormaps["RdBu"].with_extremes(bad="0.94")
        mesh = axes.pcolormesh(
            *edges, values, cmap=colours, vmin=-reach, vmax=reach, ec="w", lw=0.6
        )
        name = in_sentence(report.title("treatment", treatment))
        bar = figure.colorbar(mesh, ax=axes, label=marks.effect_label(measure, name, "\n"))
        bar.outline.set_visible(False)
        axes.set(frame_on=False, ylim=(len(rows) - 0.5, -0.5))
        axes.set_yticks(range(len(rows)), names)
        axes.set_xticks(range(len(titles)), titles, rotation=30, ha="right", rotation_mode="anchor")
        axes.tick_params(length=0)
        for index in range(1, len(rows)):
            if rows[index][0] != rows[index - 1][0]:
                axes.axhline(index - 0.5, color="white", lw=4)
        axes.set_title(f"Effect of {name} on {in_sentence(measure.title)}")
    figure.supxlabel("* passes the correction; only such cells are coloured", size="small")
    return figure
