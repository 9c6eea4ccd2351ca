"""The frame of the audit's figures: each variant beside the baseline, with a verdict in words."""

import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report, interval
from dyadlab.reporting.plotting import marks

_UNDECIDED = ("inconclusive", "not established")


def beside_baseline(report: Report, table: pl.DataFrame, quantity: str, words: str) -> Figure:
    """A panel for each model and treatment, of the columns `<side>_<quantity>` and `words`."""
    table = table.filter(pl.col("model") != "all", game="all").drop_nulls("effect")
    if table.is_empty():
        return marks.placeholder("No variant shares such a cell with the baseline.")
    pairs, variants = marks.distinct(table, "treatment", "model"), marks.distinct(table, "variant")
    sides = {
        "baseline": ("Baseline, on the same cells", {"color": "0.6", "marker": "s"}),
        "variant": ("Variant", marks.series_style(0)),
    }
    figure, panels = marks.panels(len(pairs), 3.2, 0.7 + 0.4 * len(variants), 1.4, most=3)
    for axes, (treatment, model) in zip(panels, pairs):
        rows = table.filter(treatment=treatment, model=model)
        places = [variants.index(variant) for variant in rows["variant"]]
        for index, (side, (_, style)) in enumerate(sides.items()):
            dodged = [place + marks.dodge(index, 2) for place in places]
            columns, scale = interval(f"{side}_{quantity}"), report.measure.scale
            verdict = f"{side}_verdict" if f"{side}_verdict" in rows else None
            marks.points(axes, rows, dodged, columns, style, scale, across=True, verdict=verdict)
        for place, text in zip(places, rows[words]):
            weight, where = "normal" if text in _UNDECIDED else "bold", axes.get_yaxis_transform()
            axes.text(
                1.03, place, text, transform=where, va="center", size="x-small", weight=weight
            )
        marks.label_rows(axes, [report.title("variant", variant) for variant in variants])
        axes.tick_params(left=False)  # or a verdict would seem to label the next panel
        axes.set_title(marks.heading(report, model=model, treatment=treatment))
    tested = marks.FILLED if "variant_verdict" in table else {}
    marks.legend(figure, dict(sides.values()) | tested, columns=1 + len(pairs))
    return figure
