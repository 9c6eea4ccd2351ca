from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks


def draw(report: Report) -> Figure:
    messages, interactions = report["message_replay_rounds"], report["history_message_rounds"]
    if interactions.is_empty():
        return marks.placeholder("No stratum has two complete talk dyads to replay.")
    conditions = marks.distinct(messages, "condition")
    shown = ["partner_as_partner"] if "partner_as_partner" in conditions else conditions[:1]
    tables = {
        report.title("condition", c): (messages.filter(condition=c), "Reduction in switching")
        for c in shown
    }
    tables["History × message"] = interactions, "Interaction"
    groups = marks.distinct(interactions, "variant", "model")
    figure, grid = marks.grid(1, len(tables), 3.4, 2.3, 0.3)
    for axes, (title, (table, quantity)) in zip(grid.flat, tables.items()):
        for index, (variant, model) in enumerate(groups):
            rows = table.filter(variant=variant, model=model)
            places = rows["round"] + marks.dodge(index, len(groups), 0.4)
            marks.points(
                axes,
                rows,
                places,
                marks.EFFECT,
                marks.series_style(index),
                joined=True,
                verdict="verdict",
            )
        marks.zero_line(axes)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(title=title, xlabel="Round in which the transition ends")
        axes.set_ylabel(f"{quantity}\n({marks.POINTS})")
    names = [marks.heading(report, variant, model=model, width=60) for variant, model in groups]
    marks.legend(figure, marks.series(names) | marks.FILLED, columns=5)
    return figure
