"""Experiments 1 and 2: expected switching under counterfactual prompts, paired within dyads."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from dyadlab.analysis.inference.estimates import Estimate, Estimator, Quantity, Row, estimate
from dyadlab.analysis.inference.pooling import Pools, Stratum
from dyadlab.analysis.inference.samples import Array, Sample
from dyadlab.analysis.inference.verdicts import SIGN, STABILITY, add_verdicts, contrast_table, frame
from dyadlab.analysis.measuring.arms import FEWEST_DYADS
from dyadlab.analysis.tables import warnings
from dyadlab.results import DECISION, MOVE, STRATUM

Scores = Mapping[Stratum, pl.DataFrame]
Contrasts = Mapping[str, Mapping[str, float]]  # each contrast's weight on each condition
LARGE_GAP = 0.1
_PARTS = ("total", "drift", "uncertainty")
_MATCHED = {
    "content": {"dummy_partner": 1, "partner_as_partner": -1},
    "framing": {"dummy_partner": 1, "dummy_plain": -1},
}
_CROSSINGS = {
    f"after_{history}_{message}": (history.upper(), message)
    for history in "ab"
    for message in ("mutual_benefit", "self_prioritizing")
}
_AFTER = {
    f"after_{h}": {f"after_{h}_self_prioritizing": 1.0, f"after_{h}_mutual_benefit": -1.0}
    for h in "ab"
}
_INTERACTION = {name: w / 2 for name, w in _AFTER["after_a"].items()} | {
    name: -w / 2 for name, w in _AFTER["after_b"].items()
}


def expected_switching(scores: pl.DataFrame) -> pl.DataFrame:
    """Return the chance of a switch between adjacent policies p and q, and its two parts.

    The total, 1 − Σ p q, is the drift ½ Σ (p − q)² plus the uncertainty 1 − ½ Σ (p² + q²).
    """
    keys = ["condition", *DECISION, *MOVE]
    policy, both = pl.col("policy"), pl.col("policy") * pl.col("policy_right")
    now = scores.select(*keys, "options", "policy", squares=(policy * policy).list.sum())
    now = now.with_columns(pl.col("target").fill_null(-1)).explode("options", "policy")
    before = now.with_columns(pl.col("round") + 1)
    overlap = now.join(before, [*keys, "options"]).group_by(keys).agg(overlap=both.sum())
    pairs = now.unique(keys).join(before.unique(keys), keys).join(overlap, keys, "left")
    total = 1 - pl.col("overlap").fill_null(0)
    uncertainty = 1 - (pl.col("squares") + pl.col("squares_right")) / 2
    parts = {"total": total, "drift": total - uncertainty, "uncertainty": uncertainty}
    return pairs.select(*keys, **parts).sort(keys)


def _by_dyad(transitions: pl.DataFrame) -> dict[str, Array]:
    """Return each dyad's total, drift and uncertainty, and its total by round."""
    whole = transitions.group_by("dyad", maintain_order=True).agg(pl.mean(*_PARTS))
    by_round = transitions.group_by("round", "dyad").agg(pl.mean("total")).sort("round", "dyad")
    return {part: whole[part].to_numpy() for part in _PARTS} | {
        str(number): rows["total"].to_numpy()
        for (number,), rows in by_round.group_by("round", maintain_order=True)
    }


def _sample(
    values: Mapping[str, Mapping[str, Array]], weights: Mapping[str, float], part: str, options: int
) -> Sample:
    """Weigh each dyad's values under the conditions, and add them up."""
    combined = np.sum([weight * values[name][part] for name, weight in weights.items()], axis=0)
    most = 1 - 1 / options if part == "uncertainty" else 1.0
    low = most * sum(weight for weight in weights.values() if weight < 0)
    high = most * sum(weight for weight in weights.values() if weight > 0)
    return Sample(combined, (low, high), arms=len(weights))


class _Pooled:
    """Contrasts averaged over game × context strata."""

    def __init__(
        self, scores: Scores, contrasts: Contrasts, levels: Sequence[str], estimator: Estimator
    ) -> None:
        conditions = {condition for weights in contrasts.values() for condition in weights}

        def means_of(stratum: Stratum) -> dict[str, Quantity]:
            if scores[stratum]["dyad"].n_unique() < FEWEST_DYADS:
                return {}
            transitions = expected_switching(scores[stratum])
            values = {name: _by_dyad(transitions.filter(condition=name)) for name in conditions}
            options = scores[stratum].select(pl.col("options").list.len().max()).item()
            differences = {
                f"{name}/{part}": _sample(values, weights, part, options)
                for name, weights in contrasts.items()
                for part in next(iter(values.values()))
            }
            return estimator.paired(differences, stratum)

        self.pools = [*{s.pooled(level): None for level in levels for s in scores}]
        self._estimates = {
            pool: {key: estimate(each) for key, each in means.items()}
            for pool, means in Pools(scores, levels).average(means_of)
            if pool not in scores
        }

    def part(self, pool: Stratum, name: str, part: str = "total") -> Estimate:
        return self._estimates[pool].get(f"{name}/{part}", Estimate())

    def row(self, pool: Stratum, name: str, family: str) -> Row:
        total, row = self.part(pool, name), pool._asdict()
        for part in ("drift", "uncertainty"):
            row |= self.part(pool, name, part).named(part)
        return row | total.row() | {"family": f"{pool.variant}: {family}", "strata": total.cells}

    def by_round(self, pool: Stratum, name: str, family: str) -> list[Row]:
        return [
            pool._asdict()
            | {"round": int(part), "family": f"{pool.variant}: {family}"}
            | of_round.row()
            for key, of_round in self._estimates[pool].items()
            if (part := key.removeprefix(f"{name}/")).isdigit()
        ]


def _table(
    rows: list[Row], first_columns: list[str], alpha: float, words: tuple[str, str]
) -> pl.DataFrame:
    return contrast_table(add_verdicts(rows, alpha, words), first_columns)


def message_replay(
    scores: Scores, conditions: Sequence[str], estimator: Estimator
) -> dict[str, pl.DataFrame]:
    contrasts: dict[str, Mapping[str, float]] = {
        name: {"none": 1, name: -1} for name in conditions if name != "none"
    }
    contrasts |= {name: ws for name, ws in _MATCHED.items() if set(ws) <= set(conditions)}
    pooled, alpha = _Pooled(scores, contrasts, ["by model"], estimator), estimator.settings.alpha
    rows, rounds = [], []
    for pool in pooled.pools:
        for name in contrasts:
            family = "matched contrasts" if name in _MATCHED else "model × condition"
            rows.append(pooled.row(pool, name, family) | {"condition": name})
            profile = pooled.by_round(pool, name, f"{family} by transition")
            rounds += [row | {"condition": name} for row in profile]
    return {
        "message_replay": _table(rows, ["condition", "drift", "uncertainty"], alpha, STABILITY),
        "message_replay_rounds": _table(rounds, ["condition", "round"], alpha, STABILITY),
    }


def history_message(scores: Scores, estimator: Estimator) -> dict[str, pl.DataFrame]:
    contrasts = {"interaction": _INTERACTION, **_AFTER} | {name: {name: 1.0} for name in _CROSSINGS}
    pooled = _Pooled(scores, contrasts, ["by model", "by model and game"], estimator)
    rows, rounds, levels = [], [], []
    for pool in pooled.pools:
        whole = pool.level == "by model"
        row = pooled.row(
            pool, "interaction", "pooled interactions" if whole else "interactions by game"
        )
        for name in _AFTER:
            row |= pooled.part(pool, name).named(name)
        rows.append(row)
        if whole:
            rounds += pooled.by_round(pool, "interaction", "interactions by transition")
        for name, (history, message) in _CROSSINGS.items():
            level = pooled.part(pool, name)
            crossing = {"partner_played": history, "message": message}
            levels.append(
                pool._asdict() | crossing | level.named("switching") | {"cells": level.cells}
            )
    alpha = estimator.settings.alpha
    return {
        "history_message": _table(rows, [*_AFTER, "drift", "uncertainty"], alpha, SIGN),
        "history_message_rounds": _table(rounds, ["round"], alpha, SIGN),
        "history_message_levels": frame(levels, STRATUM),
    }


def analyze_replay(
    messages: Scores, histories: Scores, conditions: Sequence[str], asked: int, estimator: Estimator
) -> dict[str, pl.DataFrame]:
    both = {s: pl.concat([rows, histories.get(s, rows.clear())]) for s, rows in messages.items()}
    strata = frame([_stratum(stratum, rows, asked) for stratum, rows in both.items()], STRATUM)
    skipped = (stratum.game for stratum in messages if stratum not in histories)
    noted = [
        *_about_strata(strata, asked),
        *warnings.about_other_games(skipped, "Experiment 2 needs simultaneous play,"),
        *warnings.about_label_mass(
            pl.concat(map(warnings.label_mass_counts, both.values())), "the replayed prompts"
        ),
    ]
    return (
        message_replay(messages, conditions, estimator)
        | history_message(histories, estimator)
        | {"replay_strata": strata, "replay_warnings": warnings.warnings_table(noted)}
    )


def _stratum(stratum: Stratum, scores: pl.DataFrame, asked: int) -> Row:
    dyads = scores["dyad"].n_unique()
    checks = scores.select(
        rows=pl.len(),
        label_mass=pl.col("label_mass").mean(),
        censored=pl.col("censored").mean(),
        gap_mean=pl.mean("gap"),
        gap_max=pl.max("gap"),
    )
    status = "missing" if dyads < FEWEST_DYADS else "short" if dyads < asked else "complete"
    return stratum._asdict() | {"dyads": dyads, "status": status} | checks.row(0, named=True)


def _about_strata(strata: pl.DataFrame, asked: int) -> warnings.Warnings:
    def where(chosen: pl.Expr) -> str:
        rows = strata.filter(chosen).select(*STRATUM, "dyads").iter_rows()
        return warnings.abridged(f"{Stratum(*stratum)} ({dyads} dyads)" for *stratum, dyads in rows)

    if missing := where(pl.col("status") == "missing"):
        yield (
            "no data",
            f"Replay is missing these strata, which need two complete dyads: {missing}.",
        )
    if short := where(pl.col("status") == "short"):
        yield (
            "no data",
            f"Replay found fewer than the {asked} complete dyads asked for: {short}.",
        )
    if far := where(pl.col("gap_max").cast(pl.Float64) > LARGE_GAP):
        yield (
            "agreement",
            f"Scored afresh, some played prompts lie over {LARGE_GAP} from their recorded policy: "
            f"{far}. Contrasts use fresh scores alone; replay_strata.csv has the gaps.",
        )
