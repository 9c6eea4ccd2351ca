"""The audit's figures: each variant beside the baseline."""

from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.report import Report
from dyadlab.reporting.plotting import labels, marks
from dyadlab.reporting.plotting.dyads import levels_with_dyads, values_in
from dyadlab.reporting.plotting.panels import placeholder, wrapped_panels
from dyadlab.reporting.wording import (
    UNPOOLED,
    Row,
    distinct,
)
from dyadlab.results import CELL, STRATUM

_UNDECIDED = ("inconclusive", "not established")
_BASELINE_STYLE = {"color": "0.6", "marker": "s"}


def variants(report: Report) -> Figure:
    """Draw each variant's level of the lead measure, beside the baseline's."""
    figure = _beside_baseline(report, report["audit_levels"], "value", "finding")
    for axes in figure.axes:
        labels.set_scale(axes, report.measure, across=True)
    labels.label_x(figure, f"{labels.level_label(report.measure)}\nWords: the test of the change")
    return figure


def audit(report: Report) -> Figure:
    """Draw each variant's effect, beside the baseline's."""
    figure = _beside_baseline(report, report.changes("audit"), "effect", "conclusion")
    for axes in figure.axes:
        marks.zero_line(axes, across=True)
    labels.label_x(figure, labels.effect_label(report, "Treated"))
    return figure


def _beside_baseline(report: Report, table: pl.DataFrame, quantity: str, words: str) -> Figure:
    """Draw the columns `<side>_<quantity>` and `words`: a panel for each model and treatment."""
    table = table.drop_nulls("effect")
    cells, pooled = table.filter(*UNPOOLED), table.filter(pl.col("model") != ALL, game=ALL)
    if pooled.is_empty():
        return placeholder("No variant shares such a cell with the baseline.")
    pairs, names = distinct(pooled, "treatment", "model"), distinct(pooled, "variant")
    styles = {"baseline": _BASELINE_STYLE, "variant": marks.series_style(0)}
    scale, is_tested = report.measure.scale, "variant_verdict" in table
    figure, panels = wrapped_panels(len(pairs), 3.2, 0.7 + 0.45 * len(names), 1.4, most_columns=3)
    for axes, (treatment, model) in zip(panels, pairs):
        rows = pooled.filter(treatment=treatment, model=model)
        places = [names.index(variant) for variant in rows["variant"]]
        for index, (side, style) in enumerate(styles.items()):
            dodged = [place + marks.dodge(index, 2, 0.7) for place in places]
            if quantity == "value":
                samples = [_values(report, row, cells, side) for row in rows.to_dicts()]
                marks.dots(axes, samples, dodged, style, scale, 0.25, across=True)
            column, verdict = f"{side}_{quantity}", f"{side}_verdict" if is_tested else None
            marks.estimates(axes, rows, column, dodged, style, scale, across=True, verdict=verdict)
        for place, text in zip(places, rows[words]):
            _write_beside(axes, place, text)
        labels.label_rows(axes, [report.title("variant", name) for name in names])
        axes.tick_params(left=False)  # or a verdict would seem to label the next panel
        axes.set_title(labels.heading(report, model=model, treatment=treatment))
    entries = dict(zip(("Baseline, on the same cells", "Variant"), styles.values()))
    labels.legend(figure, {**entries, **(labels.FILLED if is_tested else {})}, 1 + len(pairs))
    return figure


def _values(report: Report, row: Row, cells: pl.DataFrame, side: str) -> pl.Series:
    """Return one side's dyads, in the cells that the row's variant shares with the baseline."""
    shared = cells.filter(variant=row["variant"]).select(CELL[1:])
    variant = row["variant"] if side == "variant" else "baseline"
    return values_in(report, {**row, "variant": variant}, shared, report.measure)


def _write_beside(axes: Axes, place: float, text: str) -> None:
    weight, transform = "normal" if text in _UNDECIDED else "bold", axes.get_yaxis_transform()
    axes.text(1.03, place, text, transform=transform, va="center", size="x-small", weight=weight)


def sampler(report: Report) -> Figure:
    """Draw each treatment's level under the variants that change only the sampler."""
    measure, settings = report.measure, report.about["variants"]
    levels = report["levels"].filter(measure=measure.name)
    of_baseline = _all_but_sampler(settings.get("baseline", {}))
    names = [name for name in settings if _all_but_sampler(settings[name]) == of_baseline]
    pooled = levels.filter(pl.col("variant").is_in(names), pl.col("model") != ALL, game=ALL)
    if len(names) < 2 or pooled.is_empty():
        return placeholder("No variant changes the sampler alone, as ollama-sampler would.")
    models, treatments = distinct(pooled, "model"), distinct(pooled, "treatment")
    width = max(1.6, 3.2 / len(models), 0.8 * len(treatments))
    figure, panels = wrapped_panels(len(models), width, 2 + 0.15 * len(names))  # with the legend
    for axes, model in zip(panels, models):
        for index, variant in enumerate(names):
            rows = pooled.filter(variant=variant, model=model)
            shift, style = marks.dodge(index, len(names), 0.5), marks.series_style(index)
            places = [treatments.index(treatment) + shift for treatment in rows["treatment"]]
            spread = 0.35 / len(names)
            levels_with_dyads(axes, report, rows, measure, places, style, spread, joined=True)
        axes.set_xticks(range(len(treatments)), [report.title("treatment", t) for t in treatments])
        axes.set(title=report.title("model", model), xlim=(-0.4, len(treatments) - 0.6))
        labels.set_scale(axes, measure)
    figure.supylabel(labels.level_label(measure), size="medium")
    entries = marks.series_styles(_sampler_label(report, levels, name, names) for name in names)
    labels.legend(figure, entries, columns=1 if len(models) < 3 else 2)
    return figure


def _all_but_sampler(settings: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if key not in ("sampler", "dyads")}


def _sampler_label(report: Report, levels: pl.DataFrame, variant: str, among: list[str]) -> str:
    """Name a variant, with the settings in which the samplers differ."""
    samplers = {name: report.about["variants"][name]["sampler"] for name in among}
    title = report.title("variant", variant)
    notes = [
        f"{key.replace('_', ' ')} {value:g}"
        for key, value in samplers[variant].items()
        if f"{key} = " not in title  # as in a sweep
        and any(other[key] != value for other in samplers.values())
    ]
    # Strata with every treatment, which are the ones that a line pools.
    complete = levels.with_columns(arms=pl.len().over(STRATUM)).filter(
        pl.col("arms") == pl.max("arms").over("variant")
    )
    of_variant, of_baseline = (
        set(distinct(complete.filter(variant=name), "game", "context"))
        for name in (variant, "baseline")
    )
    if of_variant != of_baseline:
        notes.append("other games or contexts")
    return f"{title} ({', '.join(notes)})" if notes else title
