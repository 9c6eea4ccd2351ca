"""A game's moves, their actions, and the choices that they make up in a round."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from string import ascii_uppercase
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from dyadlab.study.fields import MOST_SEATS, Count, Frozen, Some, Text, default_as, placeholders
from dyadlab.study.games.formula import Formula, formula
from dyadlab.study.labels import distinct_labels

Action = str  # A, B, C… whatever its label, or a whole number as text
Profile = tuple[Action, ...]  # a round's actions, or its first ones, in the order of its choices
LETTERS = tuple(ascii_uppercase)
MOST_NUMBERS = 1001
LARGEST_NUMBER = 10**9
ONLY_MOVE = "choice"  # the name of a game's move, if it declares none


def is_number(action: Action) -> bool:
    return bool(re.fullmatch(r"-?[0-9]+", action))


def _actions(value: Any) -> Any:
    if isinstance(value, str) and value.count("..") == 1:
        return value
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("needs a list, such as [A, B, C], or a range, such as 0..20")
    if any(isinstance(action, bool) for action in value):
        raise ValueError("YAML reads yes, no, on and off as true or false. Quote them")
    names = [str(action).strip() for action in value]
    if not all(map(is_number, names)):
        return distinct_labels(tuple(names))
    numbers = sorted(set(map(int, names)))
    if len(numbers) < len(names):
        raise ValueError("lists a number twice")
    if len(numbers) > MOST_NUMBERS or max(map(abs, numbers)) > LARGEST_NUMBER:
        raise ValueError(f"takes up to {MOST_NUMBERS:,} numbers, none beyond {LARGEST_NUMBER:,}")
    return tuple(map(str, numbers))


Actions = Annotated[
    tuple[str, ...] | str, BeforeValidator(_actions, json_schema_input_type=list[Any] | str)
]
Seats = Annotated[Some[Annotated[Count, Field(ge=0, lt=MOST_SEATS)]] | None, default_as("all")]


class Move(Frozen):
    """Its seats act unseen by each other, and see the moves before it."""

    seats: Seats = None
    actions: Actions = ("A", "B")
    for_each_other_seat: bool = False
    fallback: str | None = None
    ask: Text | None = None
    told: Annotated[Text, placeholders("actor", "action", optional=("target",))] | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.for_each_other_seat and self.labels:
            raise ValueError("`for_each_other_seat` needs numbers as its actions")
        if self.for_each_other_seat and "{target}" not in (self.ask or ""):
            raise ValueError("`for_each_other_seat` needs an `ask` with the placeholder {target}")
        if self.for_each_other_seat and "{target}" not in (self.told or ""):
            raise ValueError("`for_each_other_seat` needs a `told` with the placeholder {target}")
        return self

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The names of its actions A, B, C…, or none if its actions are numbers."""
        is_numeric = isinstance(self.actions, str) or all(map(is_number, self.actions))
        return () if is_numeric else tuple(self.actions)

    @cached_property
    def ends(self) -> list[Formula]:
        """The formulas of its lowest and highest action, if its actions are a range."""
        is_range = isinstance(self.actions, str)
        return [formula(end.strip()) for end in str(self.actions).split("..")] if is_range else []

    def options(self, names: Mapping[str, Any]) -> tuple[Action, ...]:
        """Return its actions, given the parameters and the earlier moves."""
        if not self.ends:
            return LETTERS[: len(self.labels)] or tuple(self.actions)
        low, high = math.ceil(self.ends[0].number(names)), math.floor(self.ends[1].number(names))
        if low > high:
            raise ValueError(f"the range {self.actions} is empty: it is {low}..{high}")
        if high - low >= MOST_NUMBERS or max(-low, high) > LARGEST_NUMBER:
            raise ValueError(
                f"the range {self.actions} is {low:,}..{high:,}. The limit is {MOST_NUMBERS:,} "
                f"numbers, none beyond {LARGEST_NUMBER:,}"
            )
        return tuple(map(str, range(low, high + 1)))

    def scored_if_unusable(self, options: Sequence[Action]) -> Action:
        """Return the action with which a round is finished after an unusable answer."""
        named = dict(zip(self.labels, LETTERS)).get(self.fallback or "", self.fallback)
        if named is None:
            return "B" if self.labels else options[0]
        if named not in options:
            raise ValueError(f"the fallback '{self.fallback}' is not one of the actions")
        return named


class Choice(NamedTuple):
    """One decision of a round, and so one row of its turns."""

    number: int  # its place in a profile
    name: str  # of its move
    move: Move
    seat: int
    target: int | None  # the seat that it is about
    sees: int  # how many of the round's choices are known when it is made


def choices_of(moves: Mapping[str, Move], seats: int, in_turns: bool) -> Iterator[Choice]:
    """Yield a round's choices in order: by move, seat and target."""
    number = 0
    for name, move in moves.items():
        sees = number
        for seat in sorted(move.seats or range(seats)):
            if in_turns:
                sees = number
            others = [other for other in range(seats) if other != seat]
            for target in others if move.for_each_other_seat else [None]:
                yield Choice(number, name, move, seat, target, sees)
                number += 1
