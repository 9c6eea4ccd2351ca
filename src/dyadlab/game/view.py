"""What one seat knows of a match. Prompts are made from this alone, so nothing else can leak."""

from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from dyadlab.game.turns import Turn
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Action, Profile


class ShownMessage(NamedTuple):
    """A message that an agent is shown, and whose it appears to be."""

    text: str
    sender: int
    shown_as: Literal["partner", "own", "plain"] = "partner"


class Answer(NamedTuple):
    """One of an agent's own choices, with what it knew of the round by then."""

    choice: int
    seen: Profile = ()
    action: Action = ""  # as it answered, whatever noise made of that
    thought: str | None = None


class Round(NamedTuple):
    """What one agent has seen and done in a round so far."""

    number: int
    before: Profile | None = None  # how the last round was played
    intended: tuple[Action, ...] = ()  # its own answers in that round
    sent: str | None = None
    heard: tuple[ShownMessage, ...] = ()
    answers: tuple[Answer, ...] = ()

    def up_to(self, choice: int) -> "Round":
        """Return the round as it stood when the agent was asked for this choice."""
        return self._replace(answers=tuple(a for a in self.answers if a.choice <= choice))


def round_as_seen(game: Game, seat: int, turns: Sequence[Turn], earlier: Sequence[Turn]) -> Round:
    """Return a seat's view of a round, from its turns and those of the round before."""
    played, own = tuple(turn.action for turn in turns), game.choices_by_seat[seat]
    return Round(
        turns[0].round,
        before=tuple(turn.action for turn in earlier) or None,
        intended=tuple(turn.chosen for turn in earlier if turn.seat == seat),
        sent=turns[own[0].number].message_sent,
        heard=tuple(
            ShownMessage(turn.message_sent, turn.seat)
            for turn in turns
            if turn.seat != seat and turn.message_sent is not None
        ),
        answers=tuple(
            Answer(c.number, played[: c.sees], turns[c.number].chosen, turns[c.number].thought)
            for c in own
        ),
    )


def by_round(turns: Sequence[Turn]) -> list[list[Turn]]:
    """Split one dyad's turns, which are in the order of play."""
    return [list(of_round) for _, of_round in groupby(turns, lambda turn: turn.round)]


def as_seen(game: Game, turns: Sequence[Turn], seat: int) -> list[Round]:
    """Return one dyad's recorded turns as the rounds that a seat lived through."""
    rounds = by_round(turns)
    return [round_as_seen(game, seat, *pair) for pair in zip(rounds, [[], *rounds])]
