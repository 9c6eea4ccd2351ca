"""How a scripted player chooses, from the same view that a model has."""

from collections.abc import Sequence
from itertools import accumulate
from statistics import fmean

from dyadlab.game.view import Round
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Action, Choice, Profile
from dyadlab.study.strategy import Strategy


def drawn(options: Sequence[Action], chances: Sequence[float], draw: float) -> Action:
    """Return the action that a draw, uniform on [0, 1), picks."""
    reached = (action for action, total in zip(options, accumulate(chances)) if draw < total)
    return next(reached, None) or max(zip(chances, options))[1]  # a sum may fall short of 1


class Script:
    """A strategy in one seat of one match."""

    def __init__(self, strategy: Strategy, game: Game, seat: int) -> None:
        self._plays, self._game, self._seat = strategy.plays, game, seat
        self._state, self._states = ("", {}) if strategy.plays else strategy.automaton

    def see(self, played: Profile) -> None:
        """Take in how a round was played."""
        if self._states:
            self._state = self._states[self._state].next[
                played[self._seat] + played[1 - self._seat]
            ]

    def action(self, choice: Choice, options: Sequence[Action], now: Round, draw: float) -> Action:
        match self._plays:
            case None:
                return "A" if draw < self._states[self._state].a else "B"
            case "random":
                return options[int(draw * len(options))]
            case "lowest":
                return options[0]
            case "highest":
                return options[-1]
            case "others_mean":
                return _like_the_others(self._game, choice, options, now)
            case action:
                return action if choice.move.labels else _nearest(options, int(action))


def _like_the_others(game: Game, choice: Choice, options: Sequence[Action], now: Round) -> Action:
    if not now.before:
        return options[0] if choice.move.labels else options[-1]
    others = (c for c in game.choices if c.name == choice.name and c.seat != choice.seat)
    played = [now.before[other.number] for other in others]
    if choice.move.labels:
        return max(options, key=played.count)
    return _nearest(options, fmean(map(int, played)))


def _nearest(options: Sequence[Action], number: float) -> Action:
    """Return the action nearest to a number, and of two the higher."""
    return min(reversed(options), key=lambda action: abs(int(action) - number))


def misleading(options: Sequence[Action], action: Action) -> Action:
    """Return the action that a liar announces: the one at the far end from its own."""
    return options[-1] if options.index(action) < len(options) / 2 else options[0]
