from matplotlib.figure import Figure

from dyadlab.analysis.tables import Report
from dyadlab.reporting import marks

_PARTS = ("drift", "uncertainty")


def draw(report: Report) -> Figure:
    table = report["message_replay"]
    if not table["effect"].count():
        return marks.nothing("No stratum has two complete talk dyads to replay.")
    runs, conditions = marks.distinct(table, "variant", "model"), marks.distinct(table, "condition")
    figure, panels = marks.panels(
        len(runs), 1.5 if len(runs) > 2 else 3, 0.4 + 0.36 * len(conditions), 2.3
    )
    for axes, (variant, model) in zip(panels, runs):
        rows = table.filter(variant=variant, model=model)
        for index, part in enumerate(_PARTS):
            places = [conditions.index(c) + marks.dodge(index, 2) for c in rows["condition"]]
            marks.points(axes, rows, places, marks.interval(part), marks.look(index), across=True)
        marks.label_rows(axes, list(map(report.title, conditions)))
        marks.zero_line(axes, across=True)
        axes.set_title(marks.name_of(report, variant, model, width=20))
    marks.label_x(figure, f"Reduction in expected switching ({marks.POINTS})")
    marks.legend(figure, marks.series(map(report.title, _PARTS)))
    return figure
