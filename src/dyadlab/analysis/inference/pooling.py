"""Strata (a variant, model, game and context), and the ways in which they are pooled."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import NamedTuple

from dyadlab.analysis.inference.estimates import Quantity
from dyadlab.analysis.inference.resampling import K

ALL = "all"
_AXES = ("model", "game", "context")
# Each way of pooling, by the axes that it keeps apart.
LEVELS = {
    "overall": (),
    "by model": ("model",),
    "by game": ("game",),
    "by context": ("context",),
    "by model and game": ("model", "game"),
    "cells": _AXES,
}


class Stratum(NamedTuple):
    """With `all` on an axis, it stands for the pool of all strata along that axis."""

    variant: str
    model: str
    game: str
    context: str

    def pooled(self, level: str) -> "Stratum":
        return self._replace(**{axis: ALL for axis in _AXES if axis not in LEVELS[level]})

    @property
    def level(self) -> str:
        kept = tuple(axis for axis in _AXES if getattr(self, axis) != ALL)
        return next(level for level, axes in LEVELS.items() if axes == kept)

    def __str__(self) -> str:
        return "/".join(self)


class Pools:
    """Each stratum by itself, then each pool of strata: the order of a table's rows.

    No message or context can change a `scripted` player, so it isn't pooled with models. Nor are
    turns that were `imported` into a study.
    """

    def __init__(
        self,
        strata: Collection[Stratum],
        levels: Collection[str],
        scripted: Collection[str] = (),
        imported: Collection[str] = (),
    ) -> None:
        has_models = any(stratum.model not in {*scripted, *imported} for stratum in strata)
        self.members = {stratum: [stratum] for stratum in strata}
        self._pools_of: dict[Stratum, list[Stratum]] = {}
        for stratum in strata:
            pools = [stratum.pooled(level) for level in levels if level != "cells"]
            if stratum.model in imported or (has_models and stratum.model in scripted):
                pools = [pool for pool in pools if pool.model != ALL]
            self._pools_of[stratum] = [stratum, *pools]
            for pool in pools:
                self.members.setdefault(pool, []).append(stratum)

    def average(
        self,
        quantities_of: Callable[[Stratum], Mapping[K, Quantity]],
        admits: Callable[[Stratum, Stratum, K], bool] = lambda pool, stratum, key: True,
    ) -> Iterator[tuple[Stratum, dict[K, Quantity]]]:
        """Yield each pool's mean over its strata, which weigh equally.

        A pool is handed over as soon as its last stratum is in, so few are in memory at once.
        """
        sums: dict[Stratum, dict[K, Quantity]] = {}
        for stratum, pools in self._pools_of.items():
            quantities = quantities_of(stratum)
            for pool in pools:
                totals = sums.setdefault(pool, {})
                for key in (key for key in quantities if admits(pool, stratum, key)):
                    if key in totals:
                        totals[key].add(quantities[key])
                    else:
                        totals[key] = quantities[key].scaled(1)  # a copy, to add to
                if self.members[pool][-1] == stratum:
                    yield pool, {k: q.scaled(1 / q.cells) for k, q in sums.pop(pool).items()}
