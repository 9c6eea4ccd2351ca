from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.measures import excess_switching, payoff, rate_a, switching
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import (
    POOLED,
    UNPOOLED,
    Row,
    counted,
    in_sentence,
    level,
    listing,
    percent_sign,
    precision,
    with_interval,
    with_q,
)


def findings(report: Report) -> Iterator[str]:
    variants, measure = report["arms"]["variant"], report.measure
    variant = "baseline" if "baseline" in variants else variants[0]
    effects = report.effects(measure).filter(variant=variant)
    if effects.is_empty():
        yield "There is no silent arm with another beside it, so the results are descriptive."
        yield from _levels(report, variant)
    for row in effects.filter(model="all", **POOLED).iter_rows(named=True):
        name = in_sentence(report.title("treatment", row["treatment"]))
        if row["effect"] is None:
            yield f"No cell can compare {name} with silent play: {row['reason']}."
            continue
        of_treatment = effects.filter(treatment=row["treatment"])
        cells = of_treatment.filter(UNPOOLED)
        where = counted(len(cells), "cell")
        if row["cells"] < len(cells):
            where = f"{row['cells']} of {where}"
        yield (
            f"{_claim(row, name, report.more)} {measure.title} was {level(row['silent'], measure)} "
            f"when silent and {level(row['treated'], measure)} with {name}: an effect of "
            f"{with_q(row, measure)}, over {where} and {row['n']:,} dyads."
        )
        if len(cells) > 1:
            counts = cells.group_by("finding").len().sort("len", "finding", descending=True)
            each = listing(f"{finding} in {count}" for finding, count in counts.iter_rows())
            yield f"Cell by cell, after correction: {each}."
        models = of_treatment.filter(pl.col("model") != "all", **POOLED)
        if len(models) > 1:
            yield f"By model: {'; '.join(_of_model(report, m) for m in models.to_dicts())}."
        yield from _other_measures(report, row, name)
    yield from _messages(report, variant)


def _messages(report: Report, variant: str) -> Iterator[str]:
    arms = report["arms"].filter(pl.col("messages") > 0, variant=variant)
    for (treatment,), cells in arms.group_by("treatment", maintain_order=True):
        name, count = in_sentence(report.title("treatment", treatment)), cells["messages"].sum()
        shares = (pl.col("messages_cut_off", "messages_for_others") * pl.col("messages")).sum()
        cut_off, for_others = map(level, cells.select(shares / count).row(0))
        was_cut = f"{cut_off} were cut off, and " if cells["messages_cut_off"].count() else ""
        yield (
            f"Of the {count:,} messages written under {name}, "
            f"{was_cut}rules for English found {for_others} that speak for the partner or the game."
        )


def _claim(row: Row, treatment: str, more: str) -> str:
    if row["verdict"] in PASSING:
        return f"With {treatment} there was {row['finding']} than in silent play."
    return f"The test can't tell whether {treatment} changes {more}."


def _of_model(report: Report, row: Row) -> str:
    effect = with_interval(row, "effect", *precision(report.measure))
    detail = row["reason"] if row["effect"] is None else effect
    return f"{report.title('model', row['model'])}, {row['finding']} ({detail})"


def _other_measures(report: Report, lead: Row, treatment: str) -> Iterator[str]:
    where = {key: lead[key] for key in ("variant", "model", "game", "context", "treatment")}
    others = [
        m for m in (switching, rate_a, payoff, excess_switching) if m.name != report.measure.name
    ]
    parts = [
        f"{in_sentence(measure.title)} {level(row['silent'], measure)} and "
        f"{level(row['treated'], measure)} ({row['finding']})"
        for measure in others
        for row in report.effects(measure).filter(**where).drop_nulls("effect").to_dicts()
    ]
    if parts:
        yield f"When silent and with {treatment}: {'; '.join(parts)}."


def _levels(report: Report, variant: str) -> Iterator[str]:
    measure = report.measure
    levels = report["levels"].filter(
        variant=variant, measure=measure.name, model="all", context="all"
    )
    if levels["game"].n_unique() <= 2:  # one game, and its pool
        levels = levels.filter(game="all")
    for row in levels.iter_rows(named=True):
        game = report.title("game", row["game"])
        where = "With cells weighing equally" if row["game"] == "all" else f"In {game}"
        value = with_interval(row, "value", *precision(measure), signed=False)
        yield (
            f"{where}, {in_sentence(measure.title)} was {value}{percent_sign(measure)} "
            f"({row['n']:,} dyads, {row['treatment']})."
        )
