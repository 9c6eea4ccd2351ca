"""What is chosen in games beyond 2×2: each action's rate, and each move by round."""

from collections.abc import Iterable

import polars as pl

from dyadlab.analysis.measuring.dyads import agents, dyads
from dyadlab.analysis.measuring.games import other_games, shapes_in
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import OF_ACTIONS, measures_of, rate_of
from dyadlab.analysis.measuring.turns import annotate
from dyadlab.analysis.tables.levels import level_table
from dyadlab.analysis.tables.warnings import warnings_table
from dyadlab.study.games.moves import LETTERS, ONLY_MOVE
from dyadlab.study.questions import Analysis


def analyze_actions(
    parts: Iterable[pl.DataFrame], settings: Analysis
) -> dict[str, pl.DataFrame] | None:
    """Make the tables of actions, or return None if all games are 2×2."""
    larger = [
        part.filter(pl.col("game").is_in(games)) for part in parts if (games := other_games(part))
    ]
    if not larger:
        return None
    turns = annotate(pl.concat(larger, how="diagonal_relaxed"), settings.failed_dyads)
    shapes = shapes_in(turns).values()
    seen = set(turns["action"].drop_nulls())
    letters = {letter for shape in shapes for span in shape.spans for letter in span.letters}
    actions = [*sorted(letters), *sorted(seen.difference(LETTERS), key=int)]
    rates, courses = measures_of(shapes, map(rate_of, actions)), measures_of(shapes, OF_ACTIONS)
    by_round = dyads(agents(turns.with_columns(weight=1.0), courses, "round"), courses, "round")
    return {
        "actions": _by_action(level_table(dyads(agents(turns, rates), rates), rates), rates),
        "action_rounds": level_table(by_round, courses, ["round"]),
        "actions_warnings": warnings_table([]),
    }


def _by_action(levels: pl.DataFrame, rates: list[Measure]) -> pl.DataFrame:
    names = pl.col("measure").cast(pl.String)
    moves = {rate.name: rate.move or ONLY_MOVE for rate in rates}
    actions = {rate.name: rate.base.removeprefix("rate_").upper() for rate in rates}
    return levels.with_columns(move=names.replace(moves), action=names.replace(actions))
