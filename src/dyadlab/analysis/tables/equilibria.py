"""Theory as a table, with the value of each measure at each equilibrium."""

from collections.abc import Mapping
from statistics import fmean

import polars as pl

from dyadlab.analysis.inference.estimates import Row
from dyadlab.analysis.inference.verdicts import frame
from dyadlab.study.games.equilibria import solve
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Profile

Games = Mapping[tuple[str, str], Game]  # by variant and name
_TEXTS = ["variant", "game", "actions", "payoffs", "mixed_p_a", "note"]


def equilibria_table(games: Games) -> pl.DataFrame:
    """Make a row for each pure equilibrium. A game that has none gets one row without actions."""
    rows, solved = [], {}
    for (variant, name), game in games.items():
        if id(game) not in solved:  # most variants play the very same game
            solved[id(game)] = solve(game)
        pure, mixed, best_total, note = solved[id(game)]
        chances = "; ".join(", ".join(f"{p:.6g}" for p in by_seat) for by_seat in mixed)
        of_game = {"variant": variant, "game": name, "best_total": best_total}
        of_game |= {"mixed_p_a": chances or None, "note": note}
        rows += [of_game | _described(game, profile) for profile in pure] or [of_game]
    table = frame(rows, [*_TEXTS[:4], "best_total", *_TEXTS[4:], "payoff"])
    return table.with_columns(pl.col(_TEXTS).cast(pl.String), pl.exclude(_TEXTS).cast(pl.Float64))


def _described(game: Game, profile: Profile) -> Row:
    payoffs = [game.payoff(seat, profile) for seat in range(game.seats)]
    row: Row = {"actions": ", ".join(profile), "payoff": fmean(payoffs)}
    row["payoffs"] = ", ".join(f"{payoff:.10g}" for payoff in payoffs)
    for name, move in game.every_move.items():
        actions = [profile[choice.number] for choice in game.choices if choice.name == name]
        suffix = f".{name}" if len(game.every_move) > 1 else ""
        if move.labels:
            row[f"rate_a{suffix}"] = actions.count("A") / len(actions)
        else:
            row[f"mean_action{suffix}"] = fmean(map(int, actions))
    return row
