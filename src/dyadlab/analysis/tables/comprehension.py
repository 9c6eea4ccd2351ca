"""How often a model answers questions about its game rightly, beside the best blind guess."""

from collections.abc import Iterable

import polars as pl

from dyadlab.analysis.inference.means import pooled_means
from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.inference.samples import Sample
from dyadlab.analysis.tables.warnings import Warnings, abridged, warnings_table
from dyadlab.results import CELL

LOW_ACCURACY = 0.9
_KEYS = [*CELL, "topic"]


def analyze_comprehension(
    answers: pl.DataFrame, asked: Iterable[tuple[str, ...]]
) -> dict[str, pl.DataFrame]:
    """Make the comprehension tables. `asked` names the cells that should have answers."""
    commonest = pl.col("expected").mode().min().over(_KEYS)
    by_dyad = (
        answers.with_columns(guessed=pl.col("expected") == commonest)
        .group_by(*_KEYS, "dyad", maintain_order=True)
        .agg(
            accuracy=pl.mean("correct"),
            guessing=pl.mean("guessed"),
            unreadable=pl.col("answer").is_null().mean(),
        )
    )
    values, pools = ["accuracy", "guessing", "unreadable"], [["game", "context", "treatment"]]
    samples = {
        name: {value: Sample(dyads[value].to_numpy()) for value in values}
        for name, dyads in by_dyad.group_by(_KEYS, maintain_order=True)
    }
    table = pooled_means(samples, _KEYS, values, pools)
    answered = set(answers.select(CELL).unique().iter_rows())
    absent = ["/".join(cell) for cell in asked if cell not in answered]
    return {
        "comprehension": table.drop("^(guessing|unreadable)_.*$"),
        "comprehension_transcripts": answers,
        "comprehension_warnings": warnings_table(_warnings(table, absent)),
    }


def _warnings(table: pl.DataFrame, absent: list[str]) -> Warnings:
    weak = table.filter(pl.col("accuracy") < LOW_ACCURACY, topic="payoffs", game=ALL)
    if models := [f"{r['variant']}/{r['model']} ({r['accuracy']:.0%})" for r in weak.to_dicts()]:
        yield (
            "comprehension",
            f"Under {LOW_ACCURACY:.0%} of the questions about the payoffs were answered rightly by "
            f"{abridged(models)}. A model that can't read them may not be playing this game.",
        )
    if absent:
        yield "no data", f"There was no complete dyad to ask in {abridged(absent)}."
