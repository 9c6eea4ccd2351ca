"""How figures look: our defaults, under whatever the user has set in seaborn or Matplotlib."""

from contextvars import ContextVar
from typing import Any

import matplotlib as mpl
import seaborn as sns
from matplotlib.rcsetup import cycler

# The inches that the figure now being drawn must fit, if a width was asked for.
INCHES: ContextVar[float | None] = ContextVar("inches", default=None)
# For Chinese, Japanese and Korean names, which DejaVu lacks: those of Linux, macOS and Windows.
_OTHER_SCRIPTS = {"Noto Sans CJK JP", "Noto Sans CJK SC", "Hiragino Sans GB", "Microsoft YaHei"}
ACCENT = "#b2182b"  # for what is written or drawn over the data
_OURS: dict[Any, Any] = {
    **sns.axes_style("ticks"),
    "font.sans-serif": ["DejaVu Sans"],  # it comes with Matplotlib, so figures match everywhere
    "font.family": ["sans-serif", *sorted(_OTHER_SCRIPTS & {*mpl.font_manager.get_font_names()})],
    "font.size": 9.6,
    "axes.titlesize": "medium",
    # Okabe and Ito's, which colour-blind readers can tell apart.
    "axes.prop_cycle": cycler(
        color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555"]
    ),
    "lines.markersize": 4.8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.columnspacing": 1.0,
    "legend.handletextpad": 0.1,
    "savefig.dpi": 200,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "svg.hashsalt": "dyadlab",  # so that the same figure is the same file
    "text.hinting": "no_hinting",  # hinted text is wider in a PNG than in the layout, and is cut
    "text.parse_math": False,  # a name may hold dollar signs
}
_SMALLER = ("xtick.labelsize", "ytick.labelsize", "legend.fontsize")
_IN_POINTS = ("font.size", "axes.titlesize", "axes.labelsize", "lines.markersize", *_SMALLER)


def style(scale: float = 1) -> dict[Any, Any]:
    """Return Matplotlib's settings, with text and marks at `scale` times their size."""
    in_file = mpl.rc_params_from_file(mpl.matplotlib_fname(), use_default_template=False)
    now: dict[Any, Any] = {key: mpl.rcParams[key] for key in (*_OURS, *_IN_POINTS)}  # type: ignore[index]
    theirs = {k: v for k, v in now.items() if k in in_file or v != mpl.rcParamsDefault[k]}
    smaller = dict.fromkeys(_SMALLER, 0.92 * (_OURS | theirs)["font.size"])
    chosen = now | _OURS | smaller | theirs
    return chosen | {k: scale * chosen[k] for k in _IN_POINTS if not isinstance(chosen[k], str)}
