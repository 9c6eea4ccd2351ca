"""What a reader must know about the data. Each warning is a kind and a plain text."""

from collections.abc import Iterable, Iterator

import polars as pl

from dyadlab.analysis.measuring.arms import FEWEST_DYADS, Arms
from dyadlab.analysis.measuring.turns import with_columns
from dyadlab.results import UNSPECIFIED
from dyadlab.study.questions import Analysis, FailedDyads

Warnings = Iterator[tuple[str, str]]
SMALL_ARM = 20
LOW_MASS = pl.col("label_mass") < 0.5
MANY_MESSAGES = 0.1


def warnings_table(warnings: Iterable[tuple[str, str]]) -> pl.DataFrame:
    schema = {"kind": pl.String, "warning": pl.String}
    table = pl.DataFrame(list(dict.fromkeys(warnings)), schema, orient="row")
    # A cell is named by the axes that its file has.
    return table.with_columns(pl.col("warning").str.replace_all(f"/{UNSPECIFIED}", ""))


def abridged(names: Iterable[object], most: int = 4) -> str:
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def about_missing_data(arms: Arms, lead_measure: str) -> Warnings:
    if empty := [cell for cell, arm in arms.items() if arm.size < FEWEST_DYADS]:
        yield "no data", f"Fewer than two usable dyads, so no comparison, in {abridged(empty)}."
    played: dict[str, set[str]] = {}
    for cell in arms:
        played.setdefault(cell.variant, set()).add(cell.treatment)
    lacking = [
        f"{stratum} (no {' or '.join(sorted(absent))})"
        for stratum, treatments in arms.treatments.items()
        if (absent := played[stratum.variant].difference(treatments))
    ]
    if lacking:
        text = "These lack an arm, and stay out of every effect and pooled figure that needs it"
        yield "no data", f"{text}: {abridged(lacking)}."
    for name in filter(arms.measures.get, dict.fromkeys([lead_measure, "rate_aa", "payoff"])):
        measure = arms.measures[name]
        having = {cell: arm for cell, arm in arms.items() if measure.span_in(arm.shape)}
        sizes = {cell: len(arm.samples[name]) for cell, arm in arms.items() if name in arm.samples}
        short = [c for c, arm in having.items() if sizes.get(c, 0) < arm.size >= FEWEST_DYADS]
        if sizes and short:
            text = f"Some dyads lack {measure.needs}, and are left out of {name}"
            yield "no data", f"{text}, in {abridged(short)}."


def about_other_games(games: Iterable[str], needs: str) -> Warnings:
    """Say which games an analysis has skipped, since they aren't 2×2."""
    if names := abridged(dict.fromkeys(games)):
        yield "skipped", f"{needs} two seats and two actions, so {names} went without."


def about_failures(counts: pl.DataFrame, failed_dyads: FailedDyads) -> Warnings:
    if failed := counts["failed"].sum():
        total = (counts["dyads"] + counts["excluded"]).sum()
        kept = "count only for any rounds before it"
        fate = kept if failed_dyads == "keep" else "are left out"
        yield (
            "exclusions",
            f"{failed:,} of {total:,} dyads had an unusable answer, and {fate}. errors.csv lists "
            "the answers, and sensitivity.csv has the effects with those counted as played.",
        )


def about_bootstrap(arms: Arms, settings: Analysis) -> Warnings:
    is_small = any(FEWEST_DYADS <= arm.size < SMALL_ARM for arm in arms.values())
    if settings.test == "bootstrap" and is_small:
        yield (
            "test",
            f"On arms of under {SMALL_ARM} dyads, the paper's bootstrap gives intervals that are "
            "too narrow, and passes too often. The default test holds its level.",
        )


def label_mass_counts(rows: pl.DataFrame) -> pl.DataFrame:
    by_model = with_columns(rows, {"label_mass": pl.Float64}).group_by("model", maintain_order=True)
    return by_model.agg(count=LOW_MASS.sum(), total=LOW_MASS.count())


def about_label_mass(counts: pl.DataFrame, where: str) -> Warnings:
    if models := _frequent(counts, 0.01):
        yield (
            "label mass",
            f"Less than half of a model's probability was on the labels in some of {where}: "
            f"{models}. There, its policy describes a choice that it would seldom make unforced.",
        )


def about_messages(arms: pl.DataFrame) -> Warnings:
    def models_with(fault: str) -> str:
        count = pl.col(f"messages_{fault}") * pl.col("messages")
        return _frequent(arms.select("model", count=count, total="messages"), MANY_MESSAGES)

    if models := models_with("cut_off"):
        cure = "If they end too soon, raise message_tokens. If they run on, set single_sentence."
        yield "messages", f"Many messages were cut off, over all arms: {models}. {cure}"
    if models := models_with("empty"):
        yield "messages", f"Many messages were empty, yet count as talk: {models}."


def thought_counts(turns: pl.DataFrame) -> pl.DataFrame:
    turns = with_columns(turns, {"thought_truncated": pl.Boolean, "player": pl.String})
    thinker = pl.format("{}/{}", "variant", pl.coalesce("player", "model")).alias("model")
    return turns.group_by(thinker, maintain_order=True).agg(
        count=pl.sum("thought_truncated"), total=pl.count("thought_truncated")
    )


def about_thoughts(counts: pl.DataFrame) -> Warnings:
    if models := _frequent(counts, least=1e-9):
        text = "Its action then follows half a thought; raise reasoning_tokens."
        yield "thoughts", f"Some of a model's thoughts were cut off: {models}. {text}"


def _frequent(counts: pl.DataFrame, least: float) -> str:
    """List the models whose `count` is at least this share of their `total`, with their shares."""
    share = pl.sum("count") / pl.sum("total").clip(1)
    shares = counts.group_by("model", maintain_order=True).agg(share).iter_rows()
    return abridged(f"{model} ({share:.1%})" for model, share in shares if share >= least)


def about_penalty(diagnostic: pl.DataFrame) -> Warnings:
    gaps = [
        f"{row['variant']}/{row['model']}/{row['treatment']} ({100 * row['gap']:+.1f} points, "
        f"beside an effect of {-100 * row['effect']:+.1f})"
        for row in diagnostic.filter("large").iter_rows(named=True)
    ]
    if gaps:
        yield (
            "sampler",
            "The repeat penalty alone moves the one-step gap in switching between silent and "
            f"treated play in {abridged(gaps)}. The effect may be the sampler's: compare it with "
            "a run at a repeat penalty of 1.",
        )
