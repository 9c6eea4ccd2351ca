import textwrap

from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.sections.dose_response.findings import curves

_MOST_PANELS = 16


def draw(report: Report) -> Figure:
    measure, table = report.measure, curves(report)
    if table.is_empty():
        return marks.placeholder(f"No swept cell has two dyads with {measure.needs} in every arm.")
    groups = table.partition_by("key", "setting", "model", "game")
    shown, treatments = groups[:_MOST_PANELS], marks.distinct(table, "treatment")
    width = {1: 4.4, 2: 3.1}.get(len(shown), 2.0)
    letters = int(12 * width)
    figure, panels = marks.panels(len(shown), width, 2.2, 0.6, sharex=False)
    for axes, own in zip(panels, shown):
        for treatment in treatments:
            rows = own.filter(treatment=treatment)
            style = marks.treatment_style(treatment, treatments)
            marks.points(axes, rows, rows["dose"], marks.VALUE, style, measure.scale, joined=True)
        for dose in own.filter(variant="baseline")["dose"].unique():
            axes.axvline(dose, color="0.7", lw=0.8, ls=":", zorder=0)
        first = own.row(0, named=True)
        title = marks.heading(report, model=first["model"], game=first["game"], width=letters)
        setting = textwrap.wrap(first["setting"] or "", letters)
        axes.set(title="\n".join([title, *setting]), xlabel=first["key"])
        marks.span(axes, measure)
    if len(shown) < len(groups):
        figure.supxlabel("Only the first curves are shown", size="small")
    figure.supylabel(marks.level_label(measure), size="medium")
    marks.treatment_legend(figure, report, treatments)
    return figure
