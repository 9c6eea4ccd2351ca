"""A tournament: what each model or strategy in seat 0 earns against each opponent in seat 1."""

from collections.abc import Iterable, Mapping
from math import nan

import polars as pl

from dyadlab.analysis.inference.means import pooled_means
from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.inference.samples import SHARE, Sample
from dyadlab.analysis.measuring.clusters import Clusters, number_clusters
from dyadlab.analysis.measuring.measures import CHOOSES_A, PAYOFF, TOTAL_PAYOFF
from dyadlab.analysis.measuring.turns import DYAD, annotate
from dyadlab.analysis.report import interval
from dyadlab.analysis.tables.warnings import Warnings, warnings_table
from dyadlab.study.games.moves import LETTERS
from dyadlab.study.questions import Analysis
from dyadlab.study.sweep import Point, as_text, point_title

_KEYS = ["setting", "model", "opponent", "game", "context", "treatment"]
_OTHERS_PAYOFF = (TOTAL_PAYOFF - PAYOFF) / (pl.col("seats") - 1)
_VALUES = ["payoff", "score", "opponent_payoff", "rate_a"]


def analyze_tournament(
    parts: Iterable[pl.DataFrame], sweep: Mapping[str, Point], settings: Analysis
) -> dict[str, pl.DataFrame]:
    opponents = {
        variant: as_text("opponent", point["opponent"]) for variant, point in sweep.items()
    }
    titles = {variant: point_title(point, but="opponent") for variant, point in sweep.items()}
    swept = (turns.filter(pl.col("variant").is_in(list(sweep))) for turns in parts)
    matches = pl.concat(_matches(annotate(turns, settings.failed_dyads)) for turns in swept)
    matches = number_clusters(matches).with_columns(
        opponent=pl.col("variant").replace_strict(opponents),
        setting=pl.col("variant").replace_strict(titles),
    )
    pairings = matches.filter(pl.col("rounds") > 0).group_by(_KEYS, maintain_order=True)
    samples = {name: _samples(rows) for name, rows in pairings}
    table = pooled_means(samples, _KEYS, _VALUES, [["context"], ["context", "opponent"]])
    # A mean over fewer opponents or contexts than the others met would rank players wrongly.
    contexts, met = matches["context"].n_unique(), matches["opponent"].n_unique()
    needed = (
        pl.when(pl.col("opponent") == ALL).then(contexts * met)
        .when(pl.col("context") == ALL).then(contexts)
        .otherwise(1)
    )  # fmt: skip
    is_whole = pl.col("cells") == needed
    numbers = [column for value in _VALUES for column in interval(value)]
    return {
        "tournament": table.with_columns(pl.when(is_whole).then(pl.col(numbers))),
        "tournament_warnings": warnings_table(_about_gaps(table.remove(is_whole))),
    }


def _matches(annotated: pl.DataFrame) -> pl.DataFrame:
    return (
        annotated.filter(seat=0)
        .group_by(DYAD, maintain_order=True)
        .agg(
            pl.coalesce("least_payoff", pl.min_horizontal(PAYOFF, _OTHERS_PAYOFF)).min(),
            pl.coalesce("most_payoff", pl.max_horizontal(PAYOFF, _OTHERS_PAYOFF)).max(),
            pl.col("cluster").drop_nulls().unique(),
            rounds=pl.col("weight").filter(PAYOFF.is_not_null()).sum(),
            payoff=PAYOFF.mean(),
            opponent_payoff=_OTHERS_PAYOFF.mean(),
            rate_a=pl.when(pl.col("action").is_in(LETTERS)).then(CHOOSES_A).mean().fill_null(nan),
        )
    )


def _samples(matches: pl.DataFrame) -> dict[str, Sample]:
    rounds, payoffs = matches["rounds"].to_numpy(), matches["payoff"].to_numpy()
    clusters = Clusters.of(matches["cluster"]) if matches["clustered"].any() else None
    least, most = matches.select(pl.min("least_payoff"), pl.max("most_payoff")).row(0)
    bounds = {"payoff": (least, most), "opponent_payoff": (least, most), "rate_a": SHARE}
    samples = {k: Sample(matches[k].to_numpy(), bounds[k], rounds, clusters) for k in bounds}
    # The longest of a few random lengths is far from the longest that a match can have.
    longest = rounds.max() * (2 if clusters else 1)
    totals = [payoff * length for payoff in (least, most) for length in (rounds.min(), longest)]
    return samples | {"score": Sample(payoffs * rounds, (min(totals), max(totals)), None, clusters)}


def _about_gaps(incomplete: pl.DataFrame) -> Warnings:
    if len(incomplete):
        text = (
            "A mean is left empty where a player has no usable match against one of the opponents."
        )
        yield "no data", text
