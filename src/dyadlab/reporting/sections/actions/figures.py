"""The figures of games beyond 2×2: a panel for each model, game and move."""

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dyadlab.analysis.measuring.measures import find_measure, mean_action
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks, theory
from dyadlab.reporting.plotting.panels import placeholder, wrapped_panels
from dyadlab.reporting.sections.actions.findings import by_model_and_game
from dyadlab.reporting.wording import Row, distinct
from dyadlab.study.games.moves import LETTERS, ONLY_MOVE

_MOST_PANELS = 16
_NO_DATA = "No cell has two usable dyads in every arm."


def action_rounds(report: Report) -> Figure:
    """Draw each move's mean action, or its rate of A, by round."""
    table = by_model_and_game(report["action_rounds"])
    if table.is_empty():
        return placeholder(_NO_DATA)
    figure, panels, treatments = _panels(report, table, "measure")
    for axes, rows in panels:
        first = rows.row(0, named=True)
        measure = find_measure(first["measure"])
        for index, treatment in enumerate(treatments):
            arm = rows.filter(treatment=treatment)
            places = arm["round"] + marks.dodge(index, len(treatments), 0.4)
            style = marks.treatment_style(treatment, treatments)
            marks.estimates(axes, arm, "value", places, style, measure.scale, joined=True)
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1))
        axes.set(
            xlabel="Round", xlim=rows["round"].sort()[[0, -1]].to_numpy() + np.array([-0.6, 0.6])
        )
        axes.set_ylabel(labels.level_label(measure, "\n"))
        labels.set_scale(axes, measure, shape=report.shapes[first["variant"], first["game"]])
        theory.equilibrium_lines(axes, report, first, measure)
    labels.treatment_legend(figure, report, treatments)
    return figure


def spread(report: Report) -> Figure:
    """Draw each action's rate as a bar, with the arms side by side."""
    table = by_model_and_game(report["actions"])
    if table.is_empty():
        return placeholder(_NO_DATA)
    figure, panels, treatments = _panels(report, table, "move")
    for axes, rows in panels:
        first = rows.row(0, named=True)
        is_listed = first["action"] in LETTERS
        place = LETTERS.index if is_listed else int
        ticks = sorted(map(place, distinct(rows, "action")))
        width = 0.8 * np.diff(ticks).min(initial=max(1, np.ptp(ticks) // 4)) / len(treatments)
        for index, treatment in enumerate(treatments):
            arm = rows.filter(treatment=treatment)
            places = np.array([place(a) for a in arm["action"]]) + width * (
                index - (len(treatments) - 1) / 2
            )
            colour = marks.treatment_style(treatment, treatments)["color"]
            axes.bar(places, 100 * arm["value"], width, color=colour, linewidth=0)
        if is_listed:
            axes.set_xticks(ticks, distinct(rows, "action"))
        else:
            _number_line(axes, report, first)
        axes.set(xlabel="Action", ylabel="% of choices")
    labels.treatment_legend(figure, report, treatments)
    return figure


def _number_line(axes: Axes, report: Report, row: Row) -> None:
    measure = mean_action if row["move"] == ONLY_MOVE else mean_action.in_move(row["move"])
    labels.set_scale(axes, measure, True, report.shapes[row["variant"], row["game"]])
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    theory.equilibrium_lines(axes, report, row, measure, across=True)


def _place_in_round(report: Report, rows: pl.DataFrame) -> int:
    first = rows.row(0, named=True)
    moves = [span.move for span in report.shapes[first["variant"], first["game"]].spans]
    return moves.index(find_measure(first["measure"]).move or moves[0])


def _panels(
    report: Report, table: pl.DataFrame, by: str
) -> tuple[Figure, list[tuple[Axes, pl.DataFrame]], list[str]]:
    """Make a titled panel for each model, game and value of `by`, and name the treatments."""
    groups = [
        rows
        for of_game in table.partition_by("model", "game")
        for rows in sorted(of_game.partition_by(by), key=lambda rows: _place_in_round(report, rows))
    ]
    shown = groups[:_MOST_PANELS]
    width = {1: 4.4, 2: 3.2}.get(len(shown), 2.4)
    figure, panels = wrapped_panels(len(shown), width, 2.3, 0.3, sharex=False, sharey=False)
    for axes, rows in zip(panels, shown):
        first = rows.row(0, named=True)
        title = labels.heading(
            report, model=first["model"], game=first["game"], width=int(11 * width)
        )
        axes.set_title(
            title if first.get("move", ONLY_MOVE) == ONLY_MOVE else f"{title}\n({first['move']})"
        )
    if len(shown) < len(groups):
        figure.supxlabel("Only the first models are shown", size="small")
    return figure, list(zip(panels, shown)), distinct(table, "treatment")
