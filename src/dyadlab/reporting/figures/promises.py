import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.analysis.tables.messages import RATES
from dyadlab.reporting.plotting import marks
from dyadlab.reporting.wording import baseline


def draw(report: Report) -> Figure:
    table = baseline(report["promises"]).filter(pl.col("model") != "all", game="all")
    if table.is_empty():
        return marks.placeholder("No cell has two usable dyads with messages in every arm.")
    models, treatments = marks.distinct(table, "model"), marks.distinct(table, "treatment")
    figure, panels = marks.panels(len(models), 1.5 if len(models) > 2 else 3, 2.4, 1.5)
    for axes, model in zip(panels, models):
        for index, treatment in enumerate(treatments):
            rows = table.filter(model=model, treatment=treatment)
            shift = marks.dodge(index, len(treatments))
            places = [list(RATES).index(name) + shift for name in rows["measure"]]
            style = marks.treatment_style(treatment, treatments)
            marks.points(axes, rows, places, marks.VALUE, style, across=True)
        marks.label_rows(axes, [rate.title for rate in RATES.values()])
        axes.axhline(2.5, color="0.8", lw=0.8, ls=":")
        marks.span(axes, RATES["promises"], across=True)
        axes.set_title(marks.heading(report, model=model, width=20))
    marks.label_x(figure, "Above the line, % of messages;\nbelow, % of promises or proposals")
    marks.treatment_legend(figure, report, treatments)
    return figure
