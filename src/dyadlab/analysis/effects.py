"""Each treatment against `silent`: by cell, and pooled."""

from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from dyadlab.analysis.contrasts import STABILITY, Row, corrected, estimate, frame
from dyadlab.analysis.dyads import MEASURES, Arms, with_excess
from dyadlab.analysis.pooling import Site
from dyadlab.analysis.resampling import Array, Draws, Pools, Resampler, difference
from dyadlab.results import CELL

SILENT = "silent"
FEWEST_DYADS = 2
_OWN = ["treatment", "silent", "treated"]


class Comparison(NamedTuple):
    levels: pl.DataFrame  # each arm's value of each measure
    effects: pl.DataFrame  # contrasts of switching
    outcomes: pl.DataFrame  # contrasts of the other measures


def bootstrap_arms(site: Site, arms: dict[str, Array], resampler: Resampler) -> dict[str, Draws]:
    return {
        treatment: resampler.arm(dyads, (*site, treatment), with_excess)
        for treatment, dyads in arms.items()
        if len(dyads) >= FEWEST_DYADS
    }


def compare(arms: Arms, resampler: Resampler) -> Comparison:
    treatments: dict[str, dict[str, None]] = {}
    for site, present in arms.items():
        treatments.setdefault(site.variant, {}).update(dict.fromkeys(present))
    levels: list[Row] = []
    contrasts: list[Row] = []
    pooled: Pools[tuple[Site, str, str]] = Pools()
    for site, dyads in arms.items():
        draws = bootstrap_arms(site, dyads, resampler)
        for treatment, arm in draws.items():
            levels += _levels(site, treatment, arm)
            # Pooled arms cover the same sites, or they couldn't be set side by side.
            for pool in site.pools() if draws.keys() == treatments[site.variant].keys() else []:
                pooled.add((pool, treatment, "level"), arm)
        for treatment in _treated(treatments[site.variant], dyads):
            parts: dict[str, Draws] = {}
            if SILENT in draws and treatment in draws:
                key = (*site, treatment)
                null = resampler.shuffled(dyads[SILENT], dyads[treatment], key, with_excess)
                parts = {"silent": draws[SILENT], "treated": draws[treatment]}
                parts["effect"] = difference(draws[SILENT], draws[treatment], null)
            contrasts += _contrasts(
                site, treatment, *map(parts.get, ("silent", "treated", "effect"))
            )
            for pool in site.pools():
                for part, values in parts.items():
                    pooled.add((pool, treatment, part), values)

    for pool in dict.fromkeys(pool for site in arms for pool in site.pools()):
        for treatment in treatments[pool.variant]:
            levels += _levels(pool, treatment, pooled.get((pool, treatment, "level")))
        within = [t for site in arms if site.pooled(pool.level) == pool for t in arms[site]]
        for treatment in _treated(treatments[pool.variant], within):
            found = (pooled.get((pool, treatment, p)) for p in ("silent", "treated", "effect"))
            contrasts += _contrasts(pool, treatment, *found)

    alpha = resampler.settings.alpha
    switching = [row for row in contrasts if row["measure"] == "switching"]
    others = [row for row in contrasts if row["measure"] != "switching"]
    return Comparison(
        frame(levels, [*CELL, "measure", "value", "ci_low", "ci_high", "n"]),
        corrected(switching, _OWN, alpha, STABILITY).drop("measure", strict=False),
        corrected(others, ["measure", *_OWN], alpha),
    )


def _treated(of_variant: Iterable[str], present: Iterable[str]) -> list[str]:
    names = list(of_variant)
    return [t for t in names if t != SILENT and t in present] if SILENT in names else []


def _levels(site: Site, treatment: str, draws: Draws | None) -> list[Row]:
    estimates = {measure: estimate(draws, index) for index, measure in enumerate(MEASURES)}
    return [
        site._asdict()
        | {"treatment": treatment, "measure": measure, "value": found.effect}
        | {"ci_low": found.ci_low, "ci_high": found.ci_high, "n": found.n}
        for measure, found in estimates.items()
        if found.effect is not None
    ]


def _contrasts(site: Site, treatment: str, *parts: Draws | None) -> list[Row]:
    silent, treated, effect = parts
    return [
        site._asdict()
        | {"treatment": treatment, "measure": measure}
        | {"silent": _value(silent, index), "treated": _value(treated, index)}
        | estimate(effect, index).row()
        | {"family": f"{site.variant}: {treatment}: {measure}: {site.level}"}
        for index, measure in enumerate(MEASURES)
    ]


def _value(draws: Draws | None, index: int) -> float | None:
    value = None if draws is None else float(draws.observed[index])
    return value if value == value else None
