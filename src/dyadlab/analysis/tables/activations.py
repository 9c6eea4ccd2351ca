"""Experiment 3: steering slopes and closed-loop switching, against their controls."""

from typing import Literal

import numpy as np
import polars as pl
import scipy

from dyadlab.analysis.inference.estimates import Estimate, Quantity, Row, estimate
from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.inference.samples import Sample
from dyadlab.analysis.inference.verdicts import add_verdicts, contrast_table, frame
from dyadlab.analysis.inference.welch import prediction
from dyadlab.analysis.measuring.dyads import agents
from dyadlab.analysis.measuring.measures import rate_a, switching
from dyadlab.analysis.measuring.turns import annotate
from dyadlab.analysis.tables import warnings
from dyadlab.analysis.tables.activation_warnings import about_activations
from dyadlab.analysis.tables.transcripts import transcripts
from dyadlab.results import DECISION, MODEL_GAME
from dyadlab.study.questions import Analysis, FailedDyads

_LAYER_COLUMNS = ["layer", "outcome", "control", "learned", "reference"]
_LAST = ["cells", "random_directions", "reason"]
_PAIR = ["context", "dyad"]  # a dyad has the same draws in every arm
_MEANS = pl.col("switching", "entropy").mean()


def analyze_activations(
    steering: pl.DataFrame, turns: pl.DataFrame, captured: pl.DataFrame, settings: Analysis
) -> dict[str, pl.DataFrame]:
    """Make the tables of Experiment 3.

    `turns` holds every closed-loop arm; the clean one has layer 0.
    """
    pairs, alpha = _pairs(turns, settings.failed_dyads), settings.alpha
    versus = [("learned", control) for control in ("clean", "random", "mean")]
    layers = _table([*steering_rows(steering), *_switching(pairs, versus)], _LAYER_COLUMNS, alpha)
    # The same test on the pairs in which neither dyad had a parse error.
    sound = _table(_switching(pairs, versus, without_errors=True), _LAYER_COLUMNS, alpha)
    keys = [*MODEL_GAME, "layer", "outcome", "control"]
    kept = sound.select(*keys, pl.col("effect", "n", "q", "verdict").name.suffix("_without_errors"))
    layers = layers.join(kept, keys, "left", maintain_order="left").with_columns(
        changed=pl.col("verdict") != pl.col("verdict_without_errors")
    )
    arms = _switching(pairs, [(arm, "clean") for arm in ("learned", "random", "mean")])
    agreement = captured.group_by(MODEL_GAME, maintain_order=True).agg(
        gap_mean=pl.col("gap_mean").mean(), gap_max=pl.col("gap_max").max()
    )
    return {
        "layers": layers.select(pl.exclude("arm", *_LAST), *_LAST),
        "ablation_arms": _table(arms, ["layer", "arm"], alpha)
        .rename({"learned": "ablated", "reference": "clean"})
        .drop("outcome", "control"),
        "ablation_transcripts": _strongest(turns, layers),
        "engine_agreement": agreement,
        "activations_warnings": warnings.warnings_table(
            about_activations(layers, agreement, turns, settings.failed_dyads)
        ),
    }


def no_activations() -> dict[str, pl.DataFrame]:
    """Make the same tables when there is nothing to put in them."""
    return {
        "layers": _table([], _LAYER_COLUMNS, 1),
        "ablation_arms": _table([], ["layer", "arm"], 1),
        "ablation_transcripts": frame([], [*MODEL_GAME, "layer"]),
        "engine_agreement": frame([], [*MODEL_GAME, "gap_mean", "gap_max"]),
        "activations_warnings": warnings.warnings_table([]),
    }


def _table(rows: list[Row], first_columns: list[str], alpha: float) -> pl.DataFrame:
    return contrast_table(add_verdicts(rows, alpha), first_columns, last=_LAST)


def steering_rows(steering: pl.DataFrame) -> list[Row]:
    """Set each layer's learned direction against the spread of the random ones."""
    slope = pl.cov("strength", "margin") / pl.col("strength").var()
    keys = [*MODEL_GAME, "layer", "direction"]
    directions = (
        steering.group_by(*keys, "context", *DECISION, "condition", maintain_order=True)
        .agg(slope=slope)
        .group_by(*keys, "context", maintain_order=True)
        .agg(pl.mean("slope"))
        .group_by(keys, maintain_order=True)
        .agg(pl.mean("slope"), contexts=pl.len())
    )
    rows = []
    for (*model_game, layer), group in directions.group_by(keys[:-1], maintain_order=True):
        learned, contexts = group.filter(direction="learned").select("slope", "contexts").row(0)
        random = group.remove(direction="learned")["slope"].to_list()
        reference = float(np.mean(random))
        result = Estimate(learned - reference, n=contexts, cells=contexts)
        rows.append(
            _row(model_game, layer, "slope", "learned", "random")
            | {"learned": learned, "reference": reference}
            | _among_random(result, learned, random)
        )
    return rows


def _among_random(result: Estimate, value: float, random: list[float]) -> Row:
    """Widen a result so that it holds among random directions, and not just for those drawn."""
    counted = {"random_directions": len(random)}
    if (student := prediction(value, random)) is None:
        reason = "one random direction can't show how much random directions differ"
        return (
            Estimate(result.effect, n=result.n, cells=result.cells).row()
            | counted
            | {"reason": reason}
        )
    (low, high), p = student.interval, student.p
    if result.p is not None:  # it has a test over dyads too
        # Random arms that play alike leave the test over dyads to decide.
        p = max(p, result.p) if student.error else result.p
        low, high = min(low, result.ci_low or 0), max(high, result.ci_high or 0)
    widened = result._replace(ci_low=low, ci_high=high, test="prediction", p=p)
    return widened.row() | counted | {"reason": None}


def _pairs(turns: pl.DataFrame, failed_dyads: FailedDyads) -> pl.DataFrame:
    """Return each dyad's switching and entropy in each arm. `kind` is `random` for all of those."""
    # The paper's closed-loop analysis scores an unusable answer as B, and drops no pair.
    rule: Literal["keep", "score_b"] = "keep" if failed_dyads == "keep" else "score_b"
    per_arm = []
    for (layer, arm), rows in turns.group_by("layer", "arm", maintain_order=True):
        each = agents(annotate(rows, rule), [switching, rate_a])
        rate = each["rate_a"].to_numpy()
        nats = pl.Series(scipy.special.entr([rate, 1 - rate]).sum(axis=0)).fill_nan(None)
        names = {"arm": pl.lit(arm), "kind": pl.lit(str(arm).partition("_")[0])}
        per_arm.append(each.with_columns(entropy=nats, layer=layer, **names))
    keys = [*MODEL_GAME, "layer", "kind", "arm", *_PAIR]
    return (
        pl.concat(per_arm).group_by(keys, maintain_order=True).agg(_MEANS, pl.col("failed").any())
    )


def _switching(
    pairs: pl.DataFrame, versus: list[tuple[str, str]], without_errors: bool = False
) -> list[Row]:
    layers = pairs.filter(pl.col("layer") > 0).select(*MODEL_GAME, "layer")
    rows = []
    for *model_game, layer in layers.unique(maintain_order=True).iter_rows():
        arms = pairs.filter(pl.col("layer").is_in([0, layer]), **dict(zip(MODEL_GAME, model_game)))
        for arm, control in versus:
            row = _row(model_game, layer, "switching", arm, control)
            rows.append(row | _paired(arms, arm, control, without_errors))
    return rows


def _paired(arms: pl.DataFrame, arm: str, control: str, without_errors: bool) -> Row:
    """Compare two kinds of arm within dyads. A dyad's random arms are averaged."""
    first, second = (
        arms.filter(kind=kind)
        .group_by(_PAIR, maintain_order=True)
        .agg(_MEANS, pl.col("failed").any())
        for kind in (arm, control)
    )
    matched = first.join(second, _PAIR, maintain_order="left")
    matched = matched.drop_nulls(["switching", "switching_right"])
    if without_errors:
        matched = matched.remove(pl.col("failed") | pl.col("failed_right"))
    means = matched.select(
        learned=pl.mean("switching"),
        reference=pl.mean("switching_right"),
        entropy=pl.mean("entropy"),
        entropy_reference=pl.mean("entropy_right"),
    ).row(0, named=True)
    result = Estimate()
    if len(differences := (matched["switching"] - matched["switching_right"]).to_numpy()):
        result = estimate(Quantity.mean_of(Sample(differences, (-1, 1), arms=2)))
    result = result._replace(cells=matched["context"].n_unique())
    if result.p is None:
        return means | result.row() | {"reason": "fewer than two pairs of dyads"}
    if control != "random":
        return means | result.row() | {"reason": None}
    random = arms.filter(kind="random").join(matched, _PAIR, "semi").drop_nulls("switching")
    by_direction = random.group_by("arm", maintain_order=True).agg(pl.mean("switching"))
    return means | _among_random(result, means["learned"], by_direction["switching"].to_list())


def _row(model_game: list[str], layer: int, outcome: str, arm: str, control: str) -> Row:
    return (
        dict(zip(MODEL_GAME, model_game))
        | {"context": ALL, "layer": layer, "outcome": outcome, "control": control, "arm": arm}
        | {"family": f"{'/'.join(model_game)}: {outcome}: {arm} − {control}"}
    )


def _strongest(turns: pl.DataFrame, layers: pl.DataFrame) -> pl.DataFrame:
    """Return clean and ablated play at the layer where ablation changes switching most."""
    changes = layers.filter(outcome="switching", control="clean")
    ranked = changes.sort(
        pl.col("effect").abs(), descending=True, nulls_last=True, maintain_order=True
    )
    shown = []
    for *model_game, layer in (
        layers.select(MODEL_GAME)
        .unique(maintain_order=True)
        .join(ranked.unique(MODEL_GAME, keep="first"), MODEL_GAME, maintain_order="left")
        .select(*MODEL_GAME, "layer")
        .iter_rows()
    ):
        here = turns.filter(pl.col("layer").is_in([0, layer]), **dict(zip(MODEL_GAME, model_game)))
        for arm in ("clean", "learned"):
            shown.append(
                transcripts(here.filter(arm=arm)).with_columns(layer=layer, arm=pl.lit(arm))
            )
    return pl.concat(shown)
