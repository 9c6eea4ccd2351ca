"""Each arm's level along a setting that a sweep gives numbers."""

from collections.abc import Iterable, Mapping
from typing import Any

import polars as pl

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.measuring.dyads import dyads_of_parts
from dyadlab.analysis.measuring.measures import find_measure, payoff, rate_a
from dyadlab.analysis.tables.levels import level_table
from dyadlab.analysis.tables.warnings import Warnings, warnings_table
from dyadlab.results import CELL
from dyadlab.study.questions import Analysis
from dyadlab.study.sweep import Point, point_title

CURVE = ["key", "setting", "model", "game", "treatment"]
_DOSES = {"key": pl.String, "dose": pl.Float64, "setting": pl.String, "variant": pl.String}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def doses(points: Mapping[str, Point]) -> pl.DataFrame:
    """Return each variant's place on the curves.

    A curve has two doses or more of one key, with the other keys held fixed.
    """
    rows = [
        (key, value, point_title(point, but=key), variant)
        for variant, point in points.items()
        for key, value in point.items()
        if _is_number(value)
    ]
    table = pl.DataFrame(rows, _DOSES, orient="row")
    return table.filter(pl.col("dose").n_unique().over("key", "setting") > 1)


def analyze_dose_response(
    parts: Iterable[pl.DataFrame], points: Mapping[str, Point], settings: Analysis
) -> dict[str, pl.DataFrame]:
    places, names = doses(points), [settings.measure, rate_a.name, payoff.name]
    measures = [find_measure(name) for name in dict.fromkeys(names)]
    by_dyad = dyads_of_parts(parts, measures, settings.failed_dyads)
    levels = level_table(by_dyad.join(places, "variant", "semi", maintain_order="left"), measures)
    levels = levels.cast(dict.fromkeys([*CELL, "measure"], pl.String)).remove(model=ALL)
    table = places.join(levels, "variant", maintain_order="right_left")
    table = table.sort("key", "dose", maintain_order=True)
    return {"dose_response": table, "dose_response_warnings": warnings_table(_about_curves(table))}


def _about_curves(table: pl.DataFrame) -> Warnings:
    if len(table.filter(pl.col("cells").n_unique().over(*CURVE, "context", "measure") > 1)):
        text = "Some points of a dose–response curve pool fewer cells than others."
        yield "no data", f"{text} The column cells says which."
