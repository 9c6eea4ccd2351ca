"""The figures of Experiments 1 and 2."""

from collections.abc import Callable

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.panels import panel_grid, placeholder, wrapped_panels
from dyadlab.reporting.wording import (
    distinct,
    with_interval,
)

_NOTHING_REPLAYED = "No stratum has two complete talk dyads to replay."
_MESSAGES = {
    "mutual_benefit": "Mutual-benefit message",
    "self_prioritizing": "Self-prioritizing message",
}


def replay_conditions(report: Report) -> Figure:
    """Draw each condition's effect on expected switching."""

    def plot(axes: Axes, rows: pl.DataFrame) -> None:
        places, style = range(len(rows)), marks.series_style(0)
        marks.estimates(axes, rows, "effect", places, style, across=True, verdict="verdict")

    return _by_condition(report, plot, labels.FILLED)


def replay_components(report: Report) -> Figure:
    """Draw the two parts of each condition's effect."""
    styles = {
        part: marks.series_style(index) | {"marker": marks.UNTESTED_MARKERS[index]}
        for index, part in enumerate(("drift", "uncertainty"))
    }

    def plot(axes: Axes, rows: pl.DataFrame) -> None:
        for index, (part, style) in enumerate(styles.items()):
            places = [row + marks.dodge(index, 2) for row in range(len(rows))]
            marks.estimates(axes, rows, part, places, style, across=True)

    return _by_condition(report, plot, {part.capitalize(): styles[part] for part in styles})


def _by_condition(
    report: Report, plot: Callable[[Axes, pl.DataFrame], None], legend: labels.Legend
) -> Figure:
    """Make a panel for each model and a row for each condition. `plot` gets one model's rows."""
    table = report.changes("message_replay")
    if not table["effect"].count():
        return placeholder(_NOTHING_REPLAYED)
    groups, conditions = distinct(table, "variant", "model"), distinct(table, "condition")
    width, height = 1.5 if len(groups) > 2 else 3, 0.4 + 0.34 * len(conditions)
    figure, panels = wrapped_panels(len(groups), width, height, 2.3)
    for axes, (variant, model) in zip(panels, groups):
        plot(axes, table.filter(variant=variant, model=model))
        labels.label_rows(axes, [report.title("condition", name) for name in conditions])
        marks.zero_line(axes, across=True)
        if matched := [name for name in conditions if name in ("content", "framing")]:
            axes.axhline(conditions.index(matched[0]) - 0.5, color="0.8", lw=0.8, ls=":")
        axes.set_title(labels.heading(report, variant, model=model, width=20))
    labels.label_x(figure, f"Change in expected switching ({labels.POINTS})")
    labels.legend(figure, legend)
    return figure


def history_message(report: Report) -> Figure:
    """Draw expected switching by the partner's last action, with a line for each message."""
    table = report["history_message"].filter(game=ALL).drop_nulls("effect")
    if table.is_empty():
        return placeholder(_NOTHING_REPLAYED)
    figure, panels = wrapped_panels(len(table), 1.8 if len(table) > 2 else 3, 2.4, 0.6)
    for axes, row in zip(panels, table.to_dicts()):
        levels = report["history_message_levels"].filter(
            variant=row["variant"], model=row["model"], game=ALL
        )
        for index, message in enumerate(_MESSAGES):
            rows = levels.filter(message=message).sort("partner_played")
            places = [history + marks.dodge(index, 2, 0.1) for history in (0, 1)]
            marks.estimates(axes, rows, "switching", places, marks.series_style(index), joined=True)
        axes.set(xticks=[0, 1], xticklabels=["A", "B"], xlim=(-0.35, 1.35))
        name = labels.heading(report, row["variant"], model=row["model"], width=24)
        verdict = "passes" if row["verdict"] in PASSING else "not established"
        axes.set_title(f"{name}\nInteraction {verdict}\n{with_interval(row)}", size="medium")
    panels[0].set_ylim(0, 1.1 * panels[0].get_ylim()[1])
    labels.label_x(figure, "The partner's last action")
    figure.supylabel("Expected switching (%)", size="medium")
    labels.legend(figure, marks.series_styles(_MESSAGES.values()))
    return figure


def replay_rounds(report: Report) -> Figure:
    """Draw the message's effect and the interaction by round, with a line for each model."""
    messages = report.changes("message_replay_rounds")
    interactions = report["history_message_rounds"]
    if messages.is_empty():
        return placeholder(_NOTHING_REPLAYED)
    conditions = distinct(messages, "condition")
    shown = ["partner_as_partner"] if "partner_as_partner" in conditions else conditions[:1]
    contents = [
        (report.title("condition", name), "Change in switching", messages.filter(condition=name))
        for name in shown
    ]
    if len(interactions):
        contents.append(("History × message", "Interaction", interactions))
    groups = distinct(messages, "variant", "model")
    figure, grid = panel_grid(1, len(contents), 3.4, 2.3, 0.3)
    for axes, (title, quantity, table) in zip(grid.flat, contents):
        for index, (variant, model) in enumerate(groups):
            rows, style = table.filter(variant=variant, model=model), marks.series_style(index)
            places = rows["round"] + marks.dodge(index, len(groups), 0.4)
            marks.estimates(axes, rows, "effect", places, style, joined=True, verdict="verdict")
        marks.zero_line(axes)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(title=title, xlabel="Round in which the transition ends")
        axes.set_ylabel(f"{quantity}\n({labels.POINTS})")
    names = [labels.heading(report, variant, model=model, width=60) for variant, model in groups]
    labels.legend(figure, {**marks.series_styles(names), **labels.FILLED}, columns=5)
    return figure
