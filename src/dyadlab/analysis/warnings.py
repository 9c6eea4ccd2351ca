"""What a reader must know before trusting the numbers. Each warning is a kind and a plain text."""

from collections.abc import Iterable, Iterator
from itertools import combinations
from math import comb

import polars as pl

from dyadlab.analysis.arms import FEWEST_DYADS, SILENT, Arms, differ_in_length
from dyadlab.analysis.contrasts import benjamini_hochberg
from dyadlab.analysis.measures import MEASURES
from dyadlab.analysis.turns import with_columns
from dyadlab.results import CELL
from dyadlab.study.questions import Analysis

Warnings = Iterator[tuple[str, str]]
SMALL_ARM = 20
LOW_MASS = pl.col("label_mass") < 0.5
LARGE_BIAS = 0.05
MANY_MESSAGES = 0.1


def warnings_table(found: Iterable[tuple[str, str]]) -> pl.DataFrame:
    schema = {"kind": pl.String, "warning": pl.String}
    return pl.DataFrame(list(dict.fromkeys(found)), schema, orient="row")


def abridged(names: Iterable[object], most: int = 4) -> str:
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def about_missing_data(arms: Arms, lead: str) -> Warnings:
    cells = {f"{stratum}/{t}": arm for stratum in arms for t, arm in arms[stratum].items()}
    if empty := [cell for cell, arm in cells.items() if arm.size < FEWEST_DYADS]:
        yield "no data", f"Fewer than two usable dyads, so no comparison, in {abridged(empty)}."
    played: dict[str, set[str]] = {}
    for stratum, own in arms.items():
        played.setdefault(stratum.variant, set()).update(own)
    lacking = [
        f"{stratum} (no {' or '.join(sorted(absent))})"
        for stratum, own in arms.items()
        if (absent := played[stratum.variant] - own.keys())
    ]
    if lacking:
        text = "These lack an arm, and stay out of every effect and pooled figure that needs it"
        yield "no data", f"{text}: {abridged(lacking)}."
    for name in dict.fromkeys([lead, "rate_aa", "payoff"]):
        sizes = {c: len(a.samples[name].values) for c, a in cells.items() if name in a.samples}
        short = [c for c, arm in cells.items() if sizes.get(c, 0) < arm.size >= FEWEST_DYADS]
        if sizes and short:
            text = f"Some dyads lack {MEASURES[name].needs}, and are left out of {name}"
            yield "no data", f"{text}, in {abridged(short)}."


def about_clusters(arms: Arms) -> Warnings:
    samples = [arm.samples.get("rate_a") for own in arms.values() for arm in own.values()]
    if units := [sample.units for sample in samples if sample and sample.clusters]:
        yield (
            "clusters",
            "Dyads that share a subject or a cluster aren't independent, so intervals and tests "
            f"come from leaving out one of those at a time. The smallest arm has {min(units)}, "
            "and an arm needs two for a test.",
        )


def about_arms(counts: pl.DataFrame) -> Warnings:
    sizes, excluded = counts["dyads"].to_list(), int(counts["excluded"].sum())
    if small := [size for size in sizes if FEWEST_DYADS <= size < SMALL_ARM]:
        yield (
            "small arms",
            f"{len(small)} of {len(sizes)} arms have fewer than {SMALL_ARM} dyads (the smallest "
            f"has {min(small)}). Bootstrap intervals are too narrow on arms this small, and "
            "such an arm can miss a rare kind of dyad, which no test allows for.",
        )
    if excluded:
        yield (
            "exclusions",
            f"{excluded:,} of {sum(sizes) + excluded:,} dyads were excluded: from every measure "
            "for an unusable answer, or from switching for lack of two rounds in a row. errors.csv "
            "lists the answers. sensitivity.csv keeps a failed dyad if it played two rounds.",
        )


def about_lengths(arms: Arms) -> Warnings:
    lengths = {a.lengths for own in arms.values() for a in own.values() if a.size >= FEWEST_DYADS}
    if any(differ_in_length(*pair) for pair in combinations(lengths, 2)):
        means = [own[0][0] for own in lengths]
        yield (
            "lengths",
            f"Arms differ in the lengths of their matches (from {min(means):.3g} to "
            f"{max(means):.3g} rounds on average) or in how much those vary. Inequality, "
            "retaliation and forgiveness depend on length even where agents behave alike, so "
            "such arms aren't compared on them.",
        )


def about_power(arms: Arms, settings: Analysis) -> Warnings:
    """Whether the test holds its level, and even its smallest p would pass the correction."""
    floors: dict[str, list[float]] = {}
    smallest = SMALL_ARM
    for stratum, own in arms.items():
        for treatment in [t for t in own if t != SILENT] if SILENT in own else []:
            pair = [own[t].samples.get(settings.measure) for t in (SILENT, treatment)]
            if len(sizes := [s.units for s in pair if s and not s.clusters]) == 2:
                n, m = sizes
                exact = 2 / comb(n + m, n) if settings.test == "permutation" else 0
                floor, smallest = max(exact, 2 / (settings.resamples + 1)), min(smallest, n, m)
                floors.setdefault(f"{treatment} ({stratum.variant})", []).append(floor)
    if settings.test == "bootstrap" and smallest < SMALL_ARM:
        yield (
            "test",
            f"On arms of under {SMALL_ARM} dyads the bootstrap test passes too often. Use the "
            "permutation test for verdicts that hold their level.",
        )
    remedy = "Play more dyads, or raise the number of resamples if that is low."
    never = [f for f, least in floors.items() if benjamini_hochberg(least).min() > settings.alpha]
    if never:
        text = f"The arms are too small for any cell of {abridged(never)} to pass the correction."
        yield "power", f"{text} {remedy}"
    if alone := [
        f for f, p in floors.items() if min(p) > settings.alpha / len(p) and f not in never
    ]:
        text = f"A lone effect in one cell of {abridged(alone)} could not pass the correction."
        yield "power", f"{text} {remedy}"


def role_gaps(agents: pl.DataFrame) -> pl.DataFrame:
    seats = agents.group_by(*CELL, "seat", maintain_order=True).agg(pl.mean("rate_a"))
    return seats.group_by(CELL, maintain_order=True).agg(gap=pl.max("rate_a") - pl.min("rate_a"))


def about_roles(gaps: pl.DataFrame) -> Warnings:
    """Two seats whose rates of A lie d apart seem to switch d² / 2 less than chance."""
    if unlike := gaps.filter(pl.col("gap") ** 2 / 2 >= LARGE_BIAS).select(CELL).rows():
        yield (
            "roles",
            f"The two seats play A at very different rates in {abridged(map('/'.join, unlike))}. "
            "Excess switching takes one rate for both, so there it comes out too low.",
        )


def label_mass_counts(rows: pl.DataFrame) -> pl.DataFrame:
    by_model = with_columns(rows, {"label_mass": pl.Float64}).group_by("model", maintain_order=True)
    return by_model.agg(count=LOW_MASS.sum(), total=LOW_MASS.count())


def about_label_mass(counts: pl.DataFrame, where: str) -> Warnings:
    if models := _frequent(counts, "count", 0.01):
        yield (
            "label mass",
            f"Less than half of a model's probability was on the two labels in some of {where}: "
            f"{models}. There, P(A) describes a choice that it would seldom make unforced.",
        )


def message_counts(turns: pl.DataFrame) -> pl.DataFrame:
    turns = with_columns(turns, {"message": pl.String, "message_truncated": pl.Boolean})
    return turns.group_by("model", maintain_order=True).agg(
        cut_off=pl.sum("message_truncated"),
        empty=(pl.col("message") == "").sum(),
        total=pl.count("message"),
    )


def about_messages(counts: pl.DataFrame) -> Warnings:
    if models := _frequent(counts, "cut_off", MANY_MESSAGES):
        text = "Read some: raising message_tokens helps if they end too soon, not if they run on."
        yield "messages", f"Many messages were cut off: {models}. {text}"
    if models := _frequent(counts, "empty", MANY_MESSAGES):
        yield "messages", f"Many messages were empty, yet count as talk: {models}."


def _frequent(counts: pl.DataFrame, column: str, least: float) -> str:
    """The models in which `column` is at least this share of the total, with their shares."""
    share = pl.sum(column) / pl.sum("total").clip(1)
    shares = counts.group_by("model", maintain_order=True).agg(share).iter_rows()
    return abridged(f"{model} ({share:.0%})" for model, share in shares if share >= least)


def about_penalty(diagnostic: pl.DataFrame) -> Warnings:
    gaps = [
        f"{row['variant']}/{row['model']}/{row['treatment']} ({100 * row['gap']:+.1f} points, "
        f"beside an effect of {100 * row['effect']:+.1f})"
        for row in diagnostic.filter("large").iter_rows(named=True)
    ]
    if gaps:
        yield (
            "sampler",
            "The repeat penalty alone moves the one-step gap in switching between silent and "
            f"treated play in {abridged(gaps)}. The effect may be the sampler's: compare it with "
            "a run at a repeat penalty of 1.",
        )
