"""What theory predicts, as reference lines."""

from typing import Any

from matplotlib.axes import Axes

from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import Row

EQUILIBRIUM = "Equilibrium"  # the lines' label, which a legend looks for
STYLE: dict[str, Any] = {"color": "0.45", "ls": (0, (4, 3)), "lw": 0.8}
_MOST_LINES = 12


def predictions(report: Report, where: Row, measure: Measure) -> list[float]:
    """Return a measure's value at each equilibrium of a game, where it has one."""
    rows = report["equilibria"].filter(variant=where["variant"], game=where["game"])
    values = set(rows[measure.name].drop_nulls()) if measure.name in rows else set()
    for mixed in rows["mixed_p_a"].drop_nulls().unique() if measure.name == "rate_a" else ():
        for by_seat in (each.split(",") for each in mixed.split(";")):
            values.add(sum(map(float, by_seat)) / len(by_seat))
    return sorted(values)


def equilibrium_lines(
    axes: Axes,
    report: Report,
    where: Row,
    measure: Measure,
    across: bool = False,
    row: int | None = None,
) -> None:
    """Draw a line at each equilibrium's value: through the panel, or through one of its rows."""
    values = [measure.scale * value for value in predictions(report, where, measure)]
    for value in values if len(values) <= _MOST_LINES else (values[0], values[-1]):
        if row is not None:
            axes.plot([value] * 2, [row - 0.45, row + 0.45], label=EQUILIBRIUM, zorder=1, **STYLE)
        else:
            (axes.axvline if across else axes.axhline)(value, label=EQUILIBRIUM, zorder=1, **STYLE)
