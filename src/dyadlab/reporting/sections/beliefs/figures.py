"""The figure of beliefs."""

from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.panels import panel_grid, placeholder
from dyadlab.reporting.sections.beliefs.findings import arm_title, expected_as
from dyadlab.reporting.wording import baseline
from dyadlab.results import CELL

_MOST_ARMS = 12
_TRUTH = {"color": "0.45", "marker": "x"}


def beliefs(report: Report) -> Figure:
    """Draw a block of rows for each game and move, with a row for each of its arms."""
    table = baseline(report["beliefs"])
    if table.is_empty():
        return placeholder("No dyad has a belief to show.")
    arms = table.filter(condition="as_played").head(_MOST_ARMS)
    blocks = arms.partition_by("game", "move")
    ratios = [len(block) + 0.3 for block in blocks]
    height = 0.6 + 0.55 * len(arms) / len(blocks)
    figure, grid = panel_grid(len(blocks), 3, 1.8, height, 2.6, sharey="row", height_ratios=ratios)
    styles = marks.series_styles(["As played", "Without this round's messages"])
    for panels, block in zip(grid, blocks):
        first, keys = block.row(0, named=True), [*CELL, "move"]
        measure, places = expected_as(report, first), block.select(keys).with_row_index("place")
        columns = [("expected", "actual", measure.scale), ("brier", "base_rate_brier", 1)]
        for axes, (name, truth, scale) in zip(panels, [*columns, ("best_reply", None, 100)]):
            for shift, condition, style in zip(
                (-0.25, 0), ("as_played", "no_message"), styles.values()
            ):
                rows = table.filter(condition=condition).join(places, keys).drop_nulls(name)
                marks.estimates(axes, rows, name, rows["place"] + shift, style, scale, across=True)
            if truth:
                marks.estimates(
                    axes, block, truth, places["place"] + 0.25, _TRUTH, scale, across=True
                )
            labels.label_rows(axes, [arm_title(report, row) for row in block.to_dicts()])
        labels.set_scale(panels[0], measure, across=True)
        panels[0].set_xlabel("Expected " + ("rate of A (%)" if measure.is_share else "number"))
        panels[1].set(xlabel="Brier score", xlim=(-0.03, 1.03))
        panels[2].set(xlabel="Best replies\n(% of choices)", xlim=(-3, 103))
        if not block["best_reply"].count():
            panels[2].remove()
    labels.legend(figure, {**styles, "What happened; the base rate": _TRUTH})
    return figure
