from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import (
    OF_ACTIONS,
    excess_switching,
    measures_of,
    payoff,
    rate_a,
    switching,
)
from dyadlab.analysis.report import Report
from dyadlab.analysis.tables.warnings import abridged
from dyadlab.reporting.wording import (
    POOLED,
    UNPOOLED,
    Row,
    control,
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
    variants = report["arms"]["variant"]
    variant = "baseline" if "baseline" in variants else variants[0]
    if report.effects(report.measure).filter(variant=variant).is_empty():
        yield "There is no control arm with another beside it, so the results are descriptive."
        for measure, game in _headlines(report, variant):
            yield from _levels(report, variant, measure, game)
    for measure, game in _headlines(report, variant):
        effects = report.effects(measure).filter(variant=variant)
        for row in effects.filter(model=ALL, game=game, context=ALL).iter_rows(named=True):
            yield from _effect(report, measure, row, effects.filter(treatment=row["treatment"]))
    yield from _messages(report, variant)
    yield from _theory(report, variant)


def _headlines(report: Report, variant: str) -> Iterator[tuple[Measure, str]]:
    """Yield the leading measure over all games, if they are of one kind, or each game's own."""
    shapes = {game: shape for (name, game), shape in report.shapes.items() if name == variant}
    if len({payoff.scale_in(*game) for game in shapes.items()}) == 1:
        shapes = {ALL: next(iter(shapes.values()))}
    for game, shape in shapes.items():
        among = [report.measure] if shape.is_two_by_two else [report.measure, *OF_ACTIONS]
        measures = measures_of([shape], among) or [rate_a]
        for measure in sorted(
            measures, key=lambda m: shape.spans.index(m.span_in(shape) or shape.spans[0])
        ):
            yield measure, game


def _effect(report: Report, measure: Measure, row: Row, effects: pl.DataFrame) -> Iterator[str]:
    name = in_sentence(report.title("treatment", row["treatment"]))
    opening = "" if row["game"] == ALL else f"{report.title('game', row['game'])}: "
    if row["effect"] is None:
        yield f"{opening}No cell can compare {name} with {control(report)} play: {row['reason']}."
        return
    cells = effects.filter(*UNPOOLED, pl.lit(row["game"] == ALL) | (pl.col("game") == row["game"]))
    cells = report.without_imported(cells)
    where = counted(len(cells), "cell")
    if row["cells"] < len(cells):
        where = f"{row['cells']} of {where}"
    yield (
        f"{opening}{_claim(report, row, name, measure)} {measure.title} "
        f"was {level(row['silent'], measure)} in {control(report)} play and "
        f"{level(row['treated'], measure)} with {name}: a change of {with_q(row, measure)}, over "
        f"{where} and {row['n']:,} dyads."
    )
    if len(cells) > 1:
        counts = cells.group_by("finding").len().sort("len", "finding", descending=True)
        each = listing(f"{finding} in {count}" for finding, count in counts.iter_rows())
        yield f"Cell by cell, after correction: {each}."
    models = effects.filter(pl.col("model") != ALL, **POOLED)
    if len(models) > 1 and row["game"] == ALL:
        yield f"By model: {'; '.join(_of_model(report, measure, m) for m in models.to_dicts())}."
    if measure.name == report.measure.name:
        yield from _other_measures(report, row, name)


def _theory(report: Report, variant: str) -> Iterator[str]:
    """Give the equilibria of the games beyond 2×2."""
    for rows in report["equilibria"].filter(variant=variant).partition_by("game"):
        game, note = rows.select("game", "note").row(0)
        if (variant, game) in report.shapes and not report.shapes[variant, game].is_two_by_two:
            pure = abridged((f"({actions})" for actions in rows["actions"].drop_nulls()), 7)
            found = f"Pure equilibria of one round: {pure or 'none'}." if pure or not note else ""
            yield " ".join(filter(None, [f"{report.title('game', game)}.", found, note]))


def _messages(report: Report, variant: str) -> Iterator[str]:
    arms = report.without_imported(report["arms"]).filter(pl.col("messages") > 0, variant=variant)
    for (treatment,), cells in arms.group_by("treatment", maintain_order=True):
        name, count = in_sentence(report.title("treatment", treatment)), cells["messages"].sum()
        shares = (pl.col("messages_cut_off", "messages_for_others") * pl.col("messages")).sum()
        cut_off, for_others = map(level, cells.select(shares / count).row(0))
        was_cut = f"{cut_off} were cut off, and " if cells["messages_cut_off"].count() else ""
        yield (
            f"Of the {count:,} messages written under {name}, {was_cut}{for_others} run on past "
            "their sentence to speak for another player or the game (by a check of English words)."
        )


def _claim(report: Report, row: Row, treatment: str, measure: Measure) -> str:
    more = measure.in_terms_of(report.labels).more
    if row["verdict"] in PASSING:
        return f"With {treatment} there was {row['finding']} than in {control(report)} play."
    what = f"the rate of {more}" if more.startswith("“") else more
    return f"The test can't tell whether {treatment} changes {what}."


def _of_model(report: Report, measure: Measure, row: Row) -> str:
    effect = with_interval(row, "effect", *precision(measure))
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
        yield f"In {control(report)} play and with {treatment}: {'; '.join(parts)}."


def _levels(report: Report, variant: str, measure: Measure, game: str) -> Iterator[str]:
    levels = report["levels"].filter(variant=variant, measure=measure.name, model=ALL, context=ALL)
    if game != ALL or levels["game"].n_unique() <= 2:  # where a pool would repeat its one game
        levels = levels.filter(game=game)
    for row in levels.iter_rows(named=True):
        where = "Overall" if row["game"] == ALL else f"In {report.title('game', row['game'])}"
        value = with_interval(row, "value", *precision(measure), signed=False)
        yield (
            f"{where}, {in_sentence(measure.title)} was {value}{percent_sign(measure)} "
            f"({row['n']:,} dyads, {report.title('treatment', row['treatment'])})."
        )
