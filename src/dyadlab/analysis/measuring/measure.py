"""What a measure is: its value, the games that have it, and its words. measures.py defines them.

A rate gives a value for each turn, or null where the turn doesn't count. An arm's value is the mean
over all its turns, so a long match weighs more than a short one. Any other measure gives one value
for an agent's whole match, and every match weighs the same.
"""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from dyadlab.analysis.inference.samples import SHARE, Bounds
from dyadlab.errors import DyadlabError
from dyadlab.study.games.shape import Shape, Span

Labels = tuple[str, str]
Condition = Callable[[Shape, Span], bool]


class Limits(NamedTuple):
    """The least and the most that a game allows."""

    least_payoff: float
    most_payoff: float
    span: Span


class Measure(NamedTuple):
    name: str
    meaning: str
    value: pl.Expr  # of an agent, in one move
    weight: pl.Expr | None  # of that value, if it is a rate
    title: str
    more: str  # what a higher value is more of
    unit: str
    needs: str = "a choice"  # what a dyad without a value lacks
    more_by_label: str = ""  # in place of `more`, where A isn't known to be cooperation
    bounds: Callable[[Limits], Bounds] = lambda limits: SHARE
    depends_on_length: bool = False  # of a match, even where agents behave alike
    suits: tuple[Condition, ...] = ()  # what a game must be like to have it
    of_rounds: bool = False  # it describes a whole round, and so doesn't come by move
    pools_any_game: bool = False  # it has one scale in all games
    move: str | None = None
    origin: str | None = None  # the file and line, if a researcher defined it

    @property
    def columns(self) -> set[str]:
        """The columns of the turns that it reads."""
        return set(self.value.meta.root_names())

    @property
    def base(self) -> str:
        """Its name without its move."""
        return self.name.partition(".")[0]

    def error(self, problem: str) -> DyadlabError:
        """Make an error that points to a researcher's definition."""
        return DyadlabError(f"{self.origin}: {problem}")

    def in_move(self, move: str) -> "Measure":
        """Return the measure for one move of a game that has several, as in `mean_action.send`."""
        return self._replace(
            name=f"{self.name}.{move}",
            title=f"{self.title} ({move})",
            more=f"{self.more} ({move})",
            more_by_label=self.more_by_label and f"{self.more_by_label} ({move})",
            move=move,
        )

    def span_in(self, shape: Shape) -> Span | None:
        """Return the move that it measures in a game, or None if that game doesn't have it."""
        if not self.of_rounds and shape.has_one_move == bool(self.move):
            return None
        spans = (span for span in shape.spans if self.move in (None, span.move))
        return next((s for s in spans if all(holds(shape, s) for holds in self.suits)), None)

    def scale_in(self, game: str, shape: Shape) -> str:
        """Name its scale in a game. Only values on one scale are pooled or compared."""
        if self.pools_any_game:
            return "any game"
        return "2×2 games" if shape.is_two_by_two else game

    @property
    def is_share(self) -> bool:
        return self.unit.startswith("%")

    @property
    def scale(self) -> int:
        """The factor for showing it: shares are stored as fractions, and shown in percent."""
        return 100 if self.is_share else 1

    def in_terms_of(self, labels: Labels | None) -> "Measure":
        """Speak of these labels in place of cooperation and defection."""
        if not (labels and self.more_by_label):
            return self
        a, b = (f"“{label}”" for label in labels)
        return self._replace(more=self.more_by_label.format(a=a, b=b))


def weight_of(of_turn: pl.Expr) -> pl.Expr:
    """Return a rate's weight: the turns that count for it."""
    return pl.when(of_turn.is_not_null()).then("weight").sum()


# What a game may have to be like


def repeated(shape: Shape, _: Span) -> bool:
    return not shape.is_one_shot


def two_by_two(shape: Shape, _: Span) -> bool:
    return shape.is_two_by_two


def one_move(shape: Shape, _: Span) -> bool:
    return shape.has_one_move


def listed(_: Shape, span: Span) -> bool:
    return bool(span.letters)


def numeric(_: Shape, span: Span) -> bool:
    return not span.letters


def last_of_a_declared_game(shape: Shape, span: Span) -> bool:
    return shape.is_declared and span == shape.spans[-1]
