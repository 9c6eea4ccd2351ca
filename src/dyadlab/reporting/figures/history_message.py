from matplotlib.figure import Figure

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.report import Report, interval
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import with_interval

_MESSAGES = {
    "mutual_benefit": "Mutual-benefit message",
    "self_prioritizing": "Self-prioritizing message",
}


def draw(report: Report) -> Figure:
    table = report["history_message"].filter(game="all").drop_nulls("effect")
    if table.is_empty():
        return marks.placeholder("No stratum has two complete talk dyads to replay.")
    figure, panels = marks.panels(len(table), 1.8 if len(table) > 2 else 3, 2.4, 0.6)
    for axes, row in zip(panels, table.iter_rows(named=True)):
        levels = report["history_message_levels"].filter(
            variant=row["variant"], model=row["model"], game="all"
        )
        for index, message in enumerate(_MESSAGES):
            rows = levels.filter(message=message).sort("partner_played")
            places = [history + marks.dodge(index, 2, 0.1) for history in (0, 1)]
            marks.points(
                axes, rows, places, interval("switching"), marks.series_style(index), joined=True
            )
        axes.set(xticks=[0, 1], xticklabels=["A", "B"], xlim=(-0.35, 1.35))
        name = marks.heading(report, row["variant"], model=row["model"], width=24)
        verdict = "passes" if row["verdict"] in PASSING else "not established"
        axes.set_title(f"{name}\nInteraction {verdict}\n{with_interval(row)}", size="medium")
    panels[0].set_ylim(0, 1.1 * panels[0].get_ylim()[1])
    marks.label_x(figure, "The partner's last action")
    figure.supylabel("Expected switching (%)", size="medium")
    marks.legend(figure, marks.series(_MESSAGES.values()))
    return figure
