"""What a reader must know before trusting Experiment 3."""

import polars as pl

from dyadlab.analysis.tables.warnings import (
    LOW_MASS,
    Warnings,
    about_label_mass,
    abridged,
    label_mass_counts,
)
from dyadlab.results import MODEL_GAME
from dyadlab.study.questions import FailedDyads

LARGE_MEAN_GAP = 0.05
LARGE_RISE = 0.1  # in the share of choices with a low label mass


def about_activations(
    layers: pl.DataFrame, agreement: pl.DataFrame, turns: pl.DataFrame, failed_dyads: FailedDyads
) -> Warnings:
    yield from _about_untested(layers)
    for row in agreement.filter(pl.col("gap_mean") > LARGE_MEAN_GAP).iter_rows(named=True):
        yield (
            "agreement",
            f"On played prompts, Transformers' P(A) for {row['model']} lies {row['gap_mean']:.3f} "
            f"from llama.cpp's on average, and {row['gap_max']:.3f} at most. Experiment 3 may "
            "describe a somewhat different network from the one that played.",
        )
    yield from _about_errors(layers, turns, failed_dyads)
    yield from about_label_mass(
        label_mass_counts(turns.filter(arm="clean")), "the clean closed-loop choices"
    )
    yield from _about_broken_arms(turns)


def _about_untested(layers: pl.DataFrame) -> Warnings:
    untested = layers.filter(pl.col("p").is_null())
    for (outcome, control, reason), rows in untested.group_by(
        "outcome", "control", "reason", maintain_order=True
    ):
        what = "Steering" if outcome == "slope" else f"Ablation against the {control} arm"
        models = abridged(rows["model"].unique(maintain_order=True))
        yield "no data", f"{what} has no test in {models}: {reason}."


def _about_errors(layers: pl.DataFrame, turns: pl.DataFrame, failed_dyads: FailedDyads) -> Warnings:
    if errors := turns["error"].count():
        changed = abridged(_places(layers.filter("changed")).unique(maintain_order=True))
        fate = "up to the round before" if failed_dyads == "keep" else "with that answer as B"
        yield (
            "exclusions",
            f"{errors} closed-loop answers were unusable. Each ended its dyad, which counts "
            f"{fate}. The columns of layers.csv that end in _without_errors leave those pairs out, "
            "which changes " + (f"a verdict at {changed}." if changed else "no verdict."),
        )


def _about_broken_arms(turns: pl.DataFrame) -> Warnings:
    """Warn of edits that lose label mass, which under forced decoding shows a broken answer."""
    if "label_mass" not in turns.columns:
        return
    arms = turns.group_by(*MODEL_GAME, "layer", "arm", maintain_order=True).agg(low=LOW_MASS.mean())
    clean = pl.col("low").filter(arm="clean").first().over(MODEL_GAME)
    broken = arms.filter(pl.col("low") - clean >= LARGE_RISE)
    if len(broken):
        each = zip(_places(broken), broken["arm"], broken["low"])
        listed = abridged((f"{place}, {arm} ({share:.0%})" for place, arm, share in each), most=8)
        yield (
            "label mass",
            "Under these edits the two labels had less than half of the probability far more "
            f"often than in clean play, so a change in switching may be a broken answer: {listed}.",
        )


def _places(rows: pl.DataFrame) -> pl.Series:
    return rows.select(pl.format("{}/{}/{} layer {}", *MODEL_GAME, "layer")).to_series()
