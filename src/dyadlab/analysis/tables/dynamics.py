"""How play unfolds: a measure by round and by seat, and P(A) after each outcome."""

from collections.abc import Collection, Iterable

import polars as pl

from dyadlab.analysis.measuring.dyads import agents, dyads
from dyadlab.analysis.measuring.games import of_two_by_two_games
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import (
    PARTNER_PLAYED_A,
    PLAYED_A,
    find_measure,
    payoff,
    rate_a,
)
from dyadlab.analysis.measuring.turns import annotate
from dyadlab.analysis.tables.levels import level_table
from dyadlab.analysis.tables.warnings import warnings_table
from dyadlab.study.questions import Analysis

# Own action first. Null in a first round, after a gap, and without the partner's action.
LAST_OUTCOME = pl.concat_str(
    played.replace_strict({True: "A", False: "B"}) for played in (PLAYED_A, PARTNER_PLAYED_A)
)


def analyze_dynamics(parts: Iterable[pl.DataFrame], settings: Analysis) -> dict[str, pl.DataFrame]:
    shown = {each.name: each for each in (find_measure(settings.measure), rate_a)}.values()
    splits: dict[str, tuple[str, Collection[Measure]]] = {
        "rounds": ("round", shown),
        "seats": ("seat", {each.name: each for each in (*shown, payoff)}.values()),
        "responses": ("after", [rate_a]),
    }
    by_dyad: dict[str, list[pl.DataFrame]] = {table: [] for table in splits}
    for turns in parts:
        annotated = annotate(turns, settings.failed_dyads).with_columns(after=LAST_OUTCOME)
        for table, (by, measures) in splits.items():
            known = (of_two_by_two_games(annotated) if by == "after" else annotated).drop_nulls(by)
            if by == "round":  # where a turn can't stand for the rounds that a failure cut off
                known = known.with_columns(weight=1.0)
            rows = dyads(agents(known, measures, by), measures, by)
            by_dyad[table].append(rows.cast({pl.String: pl.Categorical}))
    tables = {
        table: level_table(pl.concat(by_dyad[table]), measures, [by])
        for table, (by, measures) in splits.items()
    }
    return tables | {"dynamics_warnings": warnings_table([])}
