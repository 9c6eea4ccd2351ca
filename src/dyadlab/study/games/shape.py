"""What an analysis needs to know of a game. Turns carry it as a line of text."""

import re
from functools import cache
from typing import NamedTuple

from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import LETTERS, ONLY_MOVE, Action
from dyadlab.study.games.profiles import sampled_profiles

_MOVE = re.compile(r"(\w+): (\S+)\.\.(\S+)")


class Span(NamedTuple):
    """A move, with its first and its last action."""

    move: str
    first: Action
    last: Action

    @property
    def letters(self) -> tuple[str, ...]:
        """Its actions, or none if those are numbers."""
        return LETTERS[: LETTERS.index(self.last) + 1] if self.last in LETTERS else ()


class Shape(NamedTuple):
    """As text: "4 seats, choice: 0..20"."""

    seats: int = 2
    spans: tuple[Span, ...] = (Span(ONLY_MOVE, "A", "B"),)
    is_one_shot: bool = False
    is_declared: bool = False  # so that what another action would have paid is known

    def __str__(self) -> str:
        parts = [f"{self.seats} seats", *(f"{m}: {a}..{b}" for m, a, b in self.spans)]
        if self.is_one_shot:
            parts.append("one round")
        if self.is_declared:
            parts.append("declared")
        return ", ".join(parts)

    @property
    def has_one_move(self) -> bool:
        return len(self.spans) == 1

    @property
    def has_two_actions(self) -> bool:
        return self.has_one_move and len(self.spans[0].letters) == 2

    @property
    def is_two_by_two(self) -> bool:
        return self.seats == 2 and self.has_two_actions


@cache
def read_shape(text: str) -> Shape:
    seats, *parts = text.split(", ")
    spans = tuple(Span(*match.groups()) for match in map(_MOVE.fullmatch, parts) if match)
    return Shape(int(seats.split()[0]), spans, "one round" in parts, "declared" in parts)


def shape_of(game: Game, rounds: int) -> Shape:
    is_fixed = not any(e.names & {*game.moves} for m in game.moves.values() for e in m.ends)
    profiles = sampled_profiles(game, 2000)[: 1 if is_fixed else None]
    spans = []
    for name, move in game.every_move.items():
        choices = [choice for choice in game.choices if choice.name == name]
        options = {a for p in profiles for choice in choices for a in game.options(choice, p)}
        ordered = sorted(options) if move.labels else sorted(options, key=int)
        spans.append(Span(name, ordered[0], ordered[-1]))
    return Shape(game.seats, tuple(spans), rounds == 1, is_declared=True)


def usual_measure(shapes: list[Shape]) -> str:
    """Name the measure that a report on such games leads with, unless it is told another."""
    single = [shape for shape in shapes if shape.has_one_move]
    repeated = [shape for shape in single if not shape.is_one_shot]
    if any(shape.spans[0].letters for shape in repeated):
        return "switching"
    span = (single or shapes)[0].spans[0]
    name = "rate_a" if span.letters else "mean_action"
    return name if single else f"{name}.{span.move}"
