from matplotlib.figure import Figure

from dyadlab.analysis.measuring.measures import rate_a
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting.arms import by_arm


def draw(report: Report) -> Figure:
    return by_arm(report, report["responses"], rate_a, "after", "Last outcome, own action first")
