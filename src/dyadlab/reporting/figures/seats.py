from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting.arms import by_arm


def draw(report: Report) -> Figure:
    return by_arm(report, report["seats"], report.measure, "seat", "Seat")
