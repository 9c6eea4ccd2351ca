from matplotlib.figure import Figure

from dyadlab.analysis.tables import Report
from dyadlab.reporting import marks


def draw(report: Report) -> Figure:
    table = report["message_replay"]
    if not table["effect"].count():
        return marks.nothing("No stratum has two complete talk dyads to replay.")
    runs, conditions = marks.distinct(table, "variant", "model"), marks.distinct(table, "condition")
    figure, panels = marks.panels(
        len(runs), 1.5 if len(runs) > 2 else 3, 0.4 + 0.3 * len(conditions), 2.3
    )
    for axes, (variant, model) in zip(panels, runs):
        rows = table.filter(variant=variant, model=model)
        places = map(conditions.index, rows["condition"])
        marks.points(axes, rows, places, marks.EFFECT, marks.look(0), across=True, tested=True)
        marks.label_rows(axes, list(map(report.title, conditions)))
        marks.zero_line(axes, across=True)
        if matched := [c for c in conditions if c in ("content", "framing")]:
            axes.axhline(conditions.index(matched[0]) - 0.5, color="0.8", lw=0.8, ls=":")
        axes.set_title(marks.name_of(report, variant, model, width=20))
    marks.label_x(figure, f"Reduction in expected switching ({marks.POINTS})")
    marks.legend(figure, marks.FILLED)
    return figure
