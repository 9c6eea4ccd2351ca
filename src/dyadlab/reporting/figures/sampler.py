from typing import Any

import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import marks
from dyadlab.results import STRATUM


def draw(report: Report) -> Figure:
    measure, settings = report.measure, report.about.get("variants", {})
    levels, baseline = report["levels"].filter(measure=measure.name), settings.get("baseline", {})
    variants = [v for v in settings if _but_sampler(settings[v]) == _but_sampler(baseline)]
    table = levels.filter(pl.col("variant").is_in(variants), pl.col("model") != "all", game="all")
    if len(variants) < 2 or table.is_empty():
        return marks.placeholder("No variant changes the sampler alone, as ollama-sampler would.")
    models, treatments = marks.distinct(table, "model"), marks.distinct(table, "treatment")
    width = max(1.6, 3.2 / len(models), 0.7 * len(treatments))
    figure, panels = marks.panels(len(models), width, 2 + 0.15 * len(variants))  # and the legend
    for axes, model in zip(panels, models):
        for index, variant in enumerate(variants):
            rows = table.filter(variant=variant, model=model)
            places = [
                treatments.index(t) + marks.dodge(index, len(variants), 0.2)
                for t in rows["treatment"]
            ]
            marks.points(
                axes,
                rows,
                places,
                marks.VALUE,
                marks.series_style(index),
                measure.scale,
                joined=True,
            )
        axes.set_xticks(range(len(treatments)), [report.title("treatment", t) for t in treatments])
        axes.set(title=report.title("model", model), xlim=(-0.4, len(treatments) - 0.6))
        marks.span(axes, measure)
    figure.supylabel(marks.level_label(measure), size="medium")
    labels = [_label(report, levels, variant, variants) for variant in variants]
    marks.legend(figure, marks.series(labels), columns=1 if len(models) < 3 else 2)
    return figure


def _but_sampler(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in ("sampler", "dyads")}


def _label(report: Report, levels: pl.DataFrame, variant: str, variants: list[str]) -> str:
    """Its name and the settings in which the samplers differ."""
    samplers = {name: report.about["variants"][name]["sampler"] for name in variants}
    title = report.title("variant", variant)
    notes = [
        f"{key.replace('_', ' ')} {value:g}"
        for key, value in samplers[variant].items()
        if f"{key} = " not in title  # as in a sweep
        and any(other[key] != value for other in samplers.values())
    ]
    # Those with every treatment, which are the ones that a line pools.
    complete = levels.with_columns(arms=pl.len().over(STRATUM)).filter(
        pl.col("arms") == pl.max("arms").over("variant")
    )
    own, whole = (
        set(marks.distinct(complete.filter(variant=v), "game", "context"))
        for v in (variant, "baseline")
    )
    notes += ["other games or contexts"] * (own != whole)
    return title + (f" ({', '.join(notes)})" if notes else "")
