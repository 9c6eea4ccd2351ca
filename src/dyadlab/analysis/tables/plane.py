"""Each arm's levels over a plane of games: a sweep of two of their parameters."""

from collections.abc import Iterable, Mapping

import polars as pl

from dyadlab.analysis.measuring.dyads import dyads_of_parts, measures_in
from dyadlab.analysis.tables.equilibria import Games
from dyadlab.analysis.tables.levels import level_table
from dyadlab.analysis.tables.warnings import warnings_table
from dyadlab.study.games.equilibria import dilemma
from dyadlab.study.questions import Analysis
from dyadlab.study.sweep import Point, point_title

_PLACE = {
    **dict.fromkeys(["variant", "game", "setting", "x_key", "y_key", "region"], pl.String),
    **dict.fromkeys(["x", "y"], pl.Float64),
}


def axes_of(sweep: Mapping[str, Point]) -> list[str]:
    """Return the swept parameters that take several numbers. A plane lies along the last two."""
    keys = (key for key in next(iter(sweep.values()), {}) if key.startswith("parameters."))
    values = {key: {point[key] for point in sweep.values()} for key in keys}
    return [k for k, v in values.items() if len(v) > 1 and all(isinstance(n, float) for n in v)]


def analyze_plane(
    parts: Iterable[pl.DataFrame], sweep: Mapping[str, Point], games: Games, settings: Analysis
) -> dict[str, pl.DataFrame]:
    y_key, x_key = axes_of(sweep)[-2:]
    rows = []
    for (variant, name), game in games.items():
        if point := sweep.get(variant):
            rest = {key: value for key, value in point.items() if key not in (x_key, y_key)}
            place = x_key, y_key, dilemma(game), point[x_key], point[y_key]
            rows.append((variant, name, point_title(rest), *place))
    places = pl.DataFrame(rows, _PLACE, orient="row")
    by_dyad = dyads_of_parts(parts, None, settings.failed_dyads)
    levels = level_table(by_dyad, measures_in(by_dyad)).cast(
        {"variant": pl.String, "game": pl.String}
    )
    table = places.join(levels, ["variant", "game"], maintain_order="right")
    return {"plane": table, "plane_warnings": warnings_table([])}
