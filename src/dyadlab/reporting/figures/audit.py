from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.plotting.variants import beside_baseline


def draw(report: Report) -> Figure:
    figure = beside_baseline(report, report["audit"], "effect", "conclusion")
    for axes in figure.axes:
        marks.zero_line(axes, across=True)
    marks.label_x(figure, marks.effect_label(report.measure, "treated"))
    return figure
