"""The figure of what messages say."""

import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.report import Report
from dyadlab.analysis.tables.messages import RATES
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.panels import placeholder, wrapped_panels
from dyadlab.reporting.wording import (
    baseline,
    distinct,
)


def promises(report: Report) -> Figure:
    """Draw a panel for each model, with a row for each kind of message and what came of it."""
    table = baseline(report["promises"]).filter(pl.col("model") != ALL, game=ALL)
    if table.is_empty():
        return placeholder("No cell has two usable dyads with messages in every arm.")
    models, treatments = distinct(table, "model"), distinct(table, "treatment")
    figure, panels = wrapped_panels(len(models), 1.5 if len(models) > 2 else 3, 2.4, 1.5)
    for axes, model in zip(panels, models):
        for index, treatment in enumerate(treatments):
            rows = table.filter(model=model, treatment=treatment)
            shift = marks.dodge(index, len(treatments))
            places = [list(RATES).index(name) + shift for name in rows["measure"]]
            style = marks.treatment_style(treatment, treatments)
            marks.estimates(axes, rows, "value", places, style, across=True)
        labels.label_rows(axes, [rate.title for rate in RATES.values()])
        axes.axhline(2.5, color="0.8", lw=0.8, ls=":")
        labels.set_scale(axes, RATES["promises"], across=True)
        axes.set_title(labels.heading(report, model=model, width=20))
    labels.label_x(figure, "Above the line, % of messages;\nbelow, % of promises or proposals")
    labels.treatment_legend(figure, report, treatments)
    return figure
