"""A game. Only this knows how many seats and actions there are, and who sees what."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from dyadlab.study.fields import BySeat, Entry, SeatCount, Text, of_seat
from dyadlab.study.games.formula import ActionList, Exact, Formula, Letter, formula
from dyadlab.study.games.moves import (
    LETTERS,
    ONLY_MOVE,
    Action,
    Actions,
    Choice,
    Move,
    Profile,
    choices_of,
)
from dyadlab.study.games.payoffs import Amount, Payoffs, PayoffTable, worth

MOST_MOVES = 8
_REMEMBERED = 250_000  # payoffs, of one game
Word = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=40)]


class Game(Entry):
    """Its form is checked here. `checks.py` checks its names and rules, and tries it out."""

    payoffs: Payoffs
    seats: SeatCount = 2
    parameters: dict[Word, Amount] = Field(default_factory=dict)
    where: dict[Word, Text] = Field(default_factory=dict)
    rules: BySeat[Text] | None = None
    best_total: Amount | None = None
    in_turns: bool = False
    moves: Annotated[dict[Word, Move], Field(max_length=MOST_MOVES)] = Field(default_factory=dict)
    # A game of one move may give that move's keys here.
    actions: Actions | None = None
    fallback: str | None = None
    ask: Text | None = None

    @model_validator(mode="after")
    def _check_form(self) -> Self:
        if self.moves and (self.actions or self.fallback or self.ask):
            raise ValueError("has `moves`, so give `actions`, `fallback` and `ask` for each move")
        for name, move in self.moves.items():
            if move.seats and max(move.seats) >= self.seats:
                seat, last = max(move.seats), self.seats - 1
                raise ValueError(f"'{name}' names seat {seat}. The seats are 0 to {last}")
        if idle := set(range(self.seats)) - {choice.seat for choice in self.choices}:
            raise ValueError(
                f"seat {min(idle)} makes no move. If it has no say, give it `actions: 0..0`"
            )
        if not self.table and not 0 < len(self.payoffs) <= self.seats:
            raise ValueError("needs one formula as its `payoffs`, or one for each seat")
        return self

    def varied(self, **changes: Any) -> dict[str, Any]:
        """Return its declaration with other `seats`, `parameters` or `in_turns`, to validate.

        The entries of a table count as parameters. Parameters that it lacks are left out.
        """
        declared, given = self.model_dump(exclude_defaults=True), changes.pop("parameters")
        declared["parameters"] = {k: given.get(k, v) for k, v in self.parameters.items()}
        if isinstance(self.payoffs, dict):
            declared["payoffs"] = {k: given.get(k, v) for k, v in self.payoffs.items()}
        return declared | {key: value for key, value in changes.items() if value}

    @property
    def variable(self) -> list[str]:
        """The names that the setting `parameters` can change."""
        return [*self.parameters, *(self.payoffs if isinstance(self.payoffs, dict) else ())]

    # Who chooses what, and when

    @cached_property
    def every_move(self) -> dict[str, Move]:
        only = Move(actions=self.actions or ("A", "B"), fallback=self.fallback, ask=self.ask)
        return self.moves or {ONLY_MOVE: only}

    @cached_property
    def choices(self) -> tuple[Choice, ...]:
        return tuple(choices_of(self.every_move, self.seats, self.in_turns))

    @cached_property
    def choices_by_seat(self) -> list[list[Choice]]:
        return [[c for c in self.choices if c.seat == seat] for seat in range(self.seats)]

    @cached_property
    def steps(self) -> list[list[Choice]]:
        """The choices in groups that are made at one time, unseen by each other."""
        starts = dict.fromkeys(choice.sees for choice in self.choices)
        return [[choice for choice in self.choices if choice.sees == start] for start in starts]

    @property
    def has_one_choice_each(self) -> bool:
        return len(self.choices) == self.seats

    @cached_property
    def has_one_move(self) -> bool:
        """Whether all seats make the same single choice."""
        return len(self.every_move) == 1 and not self.choices[0].move.for_each_other_seat

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The names of the actions A, B, C…, in its first move that has any."""
        return next((move.labels for move in self.every_move.values() if move.labels), ())

    @property
    def is_two_by_two(self) -> bool:
        return self.seats == 2 and self.has_one_move and len(self.labels) == 2

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether the declaration treats all seats alike."""
        if not self.has_one_move or self.in_turns:
            return False
        if self.table:
            return self.table.is_symmetric
        by_seat = {"seat", *self.every_move}
        tells_seats_apart = any(f.reads_positions or f.names & by_seat for f in self.formulas)
        return len(self.payoffs) == 1 and not tells_seats_apart

    def options(self, choice: Choice, profile: Profile = ()) -> tuple[Action, ...]:
        """Return the actions that are open at a choice, after the round's earlier choices."""
        return self._options(choice.number, profile[: choice.sees])

    @cached_property
    def _options(self) -> Callable[[int, Profile], tuple[Action, ...]]:
        def options(number: int, seen: Profile) -> tuple[Action, ...]:
            choice = self.choices[number]
            return choice.move.options(self._names(choice.seat, seen))

        return lru_cache(4096)(options)

    # Payoffs

    @cached_property
    def table(self) -> PayoffTable | None:
        if not isinstance(self.payoffs, dict):
            return None
        if not (self.has_one_choice_each and all(c.move.labels for c in self.choices)):
            raise ValueError("a table needs one choice of listed actions for each seat")
        options = [LETTERS[: len(own[0].move.labels)] for own in self.choices_by_seat]
        return PayoffTable(self.payoffs, options)

    @cached_property
    def formulas(self) -> list[Formula]:
        """All those that decide payoffs or actions."""
        entries = self.payoffs.values() if isinstance(self.payoffs, dict) else [self.payoffs]
        amounts = [*self.where.values(), *(amount for entry in entries for amount in entry)]
        ends = [end for move in self.every_move.values() for end in move.ends]
        return [*(formula(amount) for amount in amounts if isinstance(amount, str)), *ends]

    def payoff(self, seat: int, profile: Profile) -> float:
        return float(self.exact_payoff(seat, profile))

    def exact_payoff(self, seat: int, profile: Profile) -> Exact:
        if self.is_symmetric:  # so that a payoff is worked out once for all seats and orders
            others = sorted(profile[:seat] + profile[seat + 1 :])
            return self._payoff(0, (profile[seat], *others))
        return self._payoff(seat, profile)

    @cached_property
    def _payoff(self) -> Callable[[int, Profile], Exact]:
        def payoff(seat: int, profile: Profile) -> Exact:
            names = self._names(seat, profile)
            for name, text in self.where.items():
                names[name] = formula(text).value(names)
            if not self.table:
                return worth(of_seat(list(self.payoffs), seat), names)
            by_seat = tuple(profile[own[0].number] for own in self.choices_by_seat)
            return worth(self.table.amount(seat, by_seat), names)

        return lru_cache(_REMEMBERED)(payoff)

    # What the names in a formula stand for

    @cached_property
    def constants(self) -> dict[str, Any]:
        """The value of each name that doesn't depend on play."""
        values: dict[str, Any] = {"seats": self.seats}
        for move in self.every_move.values():
            values |= {letter: Letter(letter) for letter in LETTERS[: len(move.labels)]}
        for name, amount in self.parameters.items():
            values[name] = worth(amount, values)
        return values

    def _names(self, seat: int, profile: Profile) -> dict[str, Any]:
        values = [Letter(a) if c.move.labels else int(a) for c, a in zip(self.choices, profile)]
        names = self.constants | {"seat": seat} | dict(self._made_moves(values))
        if self.has_one_move and len(values) == self.seats:
            others = ActionList(values[:seat] + values[seat + 1 :])
            names |= {"own": values[seat], "others": others, "everyone": ActionList(values)}
        return names

    def _made_moves(self, values: list[Any]) -> Iterator[tuple[str, Any]]:
        """Yield each finished move's action: a list if several made it, and by target if it has."""
        for name, numbers in self._numbers_by_mover.items():
            if max(n for row in numbers for n in row if n is not None) >= len(values):
                return
            on_itself = Letter("") if self.every_move[name].labels else 0
            rows = [[on_itself if n is None else values[n] for n in row] for row in numbers]
            made = [ActionList(row) if len(row) > 1 else row[0] for row in rows]
            yield name, ActionList(made) if len(made) > 1 else made[0]

    @cached_property
    def _numbers_by_mover(self) -> Mapping[str, list[list[int | None]]]:
        """For each move and each of its seats, the places of its choices in a profile."""
        places = {(c.name, c.seat, c.target): c.number for c in self.choices}
        return {
            name: [
                [
                    places.get((name, seat, target))
                    for target in (range(self.seats) if move.for_each_other_seat else [None])
                ]
                for seat in sorted(move.seats or range(self.seats))
            ]
            for name, move in self.every_move.items()
        }

    @property
    def identity(self) -> object:
        """What decides its play, besides its wording. It enters digests."""
        keys = {"payoffs", "seats", "parameters", "where", "in_turns", "actions", "fallback"}
        declared = self.model_dump(include={*keys, "moves"}, exclude_defaults=True)
        if self.moves:
            declared["order"] = list(self.moves)
        return self.payoffs if list(declared) == ["payoffs"] else declared
