from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.plotting.variants import beside_baseline


def draw(report: Report) -> Figure:
    table = report["audit_levels"]
    figure = beside_baseline(report, table, "value", "finding")
    for axes in figure.axes:
        marks.span(axes, report.measure, across=True)
    marks.label_x(figure, f"{marks.level_label(report.measure)}\nWords: the test of the change")
    return figure
