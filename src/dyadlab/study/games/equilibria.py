"""What theory predicts of one round: its equilibria, and the most that all can earn together."""

from math import comb
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from dyadlab.study.games.formula import Exact
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Choice, Profile
from dyadlab.study.games.payoffs import worth
from dyadlab.study.games.profiles import alike_profiles, distinct_profiles, every_profile

MOST_SOLVED = 50_000  # profiles, up to the order of like seats


class Solution(NamedTuple):
    pure: list[Profile]  # up to the order of like seats
    mixed: list[tuple[float, ...]]  # each seat's chance of A
    best_total: float | None
    note: str | None  # what was not computed


def solve(game: Game) -> Solution:
    profiles, note = distinct_profiles(game, MOST_SOLVED), None
    too_large = f"The game has over {MOST_SOLVED:,} profiles, so"
    if game.is_symmetric:
        if profiles is None:
            note = f"{too_large} only those in which all choose alike were tried."
        pure = [p for p in profiles or alike_profiles(game) if _is_equilibrium(game, p)]
    elif profiles is None:
        pure, note = [], f"{too_large} its equilibria were not computed."
    else:
        pure = _subgame_perfect(game, ())
    return Solution(pure, _mixed(game), best_total(game), note)


def best_total(game: Game) -> float | None:
    """Return the largest sum of payoffs, unless the game is too large and doesn't declare it."""
    if game.best_total is not None:
        return float(worth(game.best_total, game.constants))
    profiles = distinct_profiles(game, MOST_SOLVED) or []
    totals = (sum(game.exact_payoff(seat, p) for seat in range(game.seats)) for p in profiles)
    return float(max(totals)) if profiles else None


def regret(game: Game, choice: Choice, profile: Profile) -> Exact:
    """Return how much more the best action would have paid, at a choice that nobody reacts to."""
    before, after = profile[: choice.number], profile[choice.number + 1 :]
    others = ((*before, action, *after) for action in game.options(choice, profile))
    best = max(game.exact_payoff(choice.seat, other) for other in others)
    return best - game.exact_payoff(choice.seat, profile)


def _is_equilibrium(game: Game, profile: Profile) -> bool:
    return not any(regret(game, choice, profile) for choice in game.choices)


def _subgame_perfect(game: Game, start: Profile) -> list[Profile]:
    """Return every outcome of a subgame-perfect equilibrium in pure strategies, after `start`.

    An outcome is one if no seat gains by leaving it, given the worst equilibrium that may follow.
    """
    if len(start) == len(game.choices):
        return [start]
    step = next(step for step in game.steps if step[0].number == len(start))
    played = every_profile(game, start, len(start) + len(step))
    outcomes_after = {profile: _subgame_perfect(game, profile) for profile in played}
    if not all(outcomes_after.values()):
        return []
    movers = {choice.seat for choice in step}

    def faced(seat: int, profile: Profile) -> tuple[int, Profile]:
        return seat, tuple(profile[choice.number] for choice in step if choice.seat != seat)

    assured: dict[tuple[int, Profile], Exact] = {}
    for profile, outcomes in outcomes_after.items():
        for seat in movers:
            worst = min(game.exact_payoff(seat, outcome) for outcome in outcomes)
            assured[faced(seat, profile)] = max(worst, assured.get(faced(seat, profile), worst))
    return [
        outcome
        for outcomes in outcomes_after.values()
        for outcome in outcomes
        if all(game.exact_payoff(s, outcome) >= assured[faced(s, outcome)] for s in movers)
    ]


def _mixed(game: Game) -> list[tuple[float, ...]]:
    """Return the fully mixed equilibria of two actions: for two seats, or for a group alike."""
    if not (game.has_one_move and len(game.labels) == 2 and len(game.steps) == 1):
        return []
    if game.is_symmetric:
        return [(chance,) * game.seats for chance in _indifferent_at(game, 0)]
    if game.seats > 2:
        return []
    return [(p, q) for p in _indifferent_at(game, 1) for q in _indifferent_at(game, 0)]


def _indifferent_at(game: Game, seat: int) -> list[float]:
    """Return each chance of A, for all others, at which a seat's two actions pay alike."""
    others, chance, gain = game.seats - 1, Polynomial([0, 1]), Polynomial([0])
    for count in range(others + 1):
        theirs = ("A",) * count + ("B",) * (others - count)
        of_a, of_b = (game.payoff(seat, (*theirs[:seat], own, *theirs[seat:])) for own in "AB")
        gain += (
            (of_a - of_b) * comb(others, count) * chance**count * (1 - chance) ** (others - count)
        )
    roots = (root.real for root in map(complex, gain.trim(1e-9).roots()) if abs(root.imag) < 1e-9)
    # Rounding scatters a multiple root at 0 or 1 around it, where the gain keeps its sign.
    return [p for p in roots if 1e-4 < p < 1 - 1e-4 and _changes_sign(gain, p)]


def _changes_sign(gain: Polynomial, at: float) -> bool:
    return bool(np.prod(gain(np.array([at - 1e-4, at + 1e-4]))) < 0)


def dilemma(game: Game) -> str | None:
    """Name the kind of a symmetric 2×2 game, by which action is the best reply to each."""
    if not (game.is_two_by_two and game.is_symmetric):
        return None
    greed, fear = (game.payoff(0, ("B", other)) - game.payoff(0, ("A", other)) for other in "AB")
    if game.payoff(0, ("A", "A")) <= game.payoff(0, ("B", "B")):
        return "none"
    if not (greed and fear):
        return "boundary"
    return (("Harmony", "Stag Hunt"), ("Snowdrift", "Prisoner's Dilemma"))[greed > 0][fear > 0]
