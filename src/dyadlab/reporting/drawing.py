"""Drawing a figure by name, and saving it."""

import importlib

import matplotlib as mpl
import seaborn as sns
from matplotlib.figure import Figure

from dyadlab.analysis.tables import Report
from dyadlab.errors import DyadlabError, unknown
from dyadlab.files import atomic
from dyadlab.reporting.catalogue import FIGURES

_STYLE = {
    **sns.axes_style("ticks"),
    **sns.plotting_context("paper"),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.1,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.parse_math": False,  # a name may hold dollar signs
}


def draw(name: str, report: Report) -> Figure:
    if name not in FIGURES:
        raise DyadlabError(unknown("figure", name, FIGURES))
    with mpl.rc_context(_STYLE):
        figure: Figure = importlib.import_module(f"dyadlab.reporting.figures.{name}").draw(report)
        if report.about.get("synthetic"):
            # Below, since on saving a legend rises to whatever is highest.
            figure.text(0, 0, "Synthetic data", color="#b2182b", weight="bold", va="top")
    return figure


def save(name: str, report: Report) -> None:
    figure = draw(name, report)
    for kind, metadata in {"png": {}, "pdf": {"CreationDate": None}}.items():
        with mpl.rc_context(_STYLE), atomic(report.folder / "figures" / f"{name}.{kind}") as path:
            figure.savefig(path, format=kind, dpi=200, metadata=metadata, bbox_inches="tight")
        figure.set_layout_engine("none")  # laying out takes long, and once is enough
