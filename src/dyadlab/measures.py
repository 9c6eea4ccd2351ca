"""What a study's own measures.py imports. docs/measures.md shows how to write one."""

from collections.abc import Callable, Sequence
from math import isfinite

import polars as pl

from dyadlab.analysis.inference.samples import SHARE
from dyadlab.analysis.measuring.measure import (
    Condition,
    Measure,
    listed,
    numeric,
    one_move,
    repeated,
    two_by_two,
    weight_of,
)
from dyadlab.analysis.measuring.measures import (
    CHOICE,
    CHOOSES_A,
    CHOSE_A,
    LAST_CHOICE,
    PARTNER_PLAYED_A,
    PARTNER_PLAYS_A,
    PAYOFF,
    PLAYED_A,
    PLAYS_A,
    TOTAL_PAYOFF,
    Definition,
)
from dyadlab.errors import DyadlabError

__all__ = [
    "CHOICE",
    "CHOOSES_A",
    "CHOSE_A",
    "LAST_CHOICE",
    "PARTNER_PLAYED_A",
    "PARTNER_PLAYS_A",
    "PAYOFF",
    "PLAYED_A",
    "PLAYS_A",
    "TOTAL_PAYOFF",
    "listed",
    "measure",
    "numeric",
    "one_move",
    "rate",
    "repeated",
    "two_by_two",
]


def measure(
    title: str,
    *,
    unit: str,
    more: str | None = None,
    bounds: tuple[float, float] | None = None,
    suits: Sequence[Condition] = (),
    depends_on_length: bool = False,
) -> Callable[[Definition], Measure]:
    """Make a measure of a function that gives one value for an agent's whole match.

    The function's name is the measure's, and its docstring says what it is.

    Args:
        title: For headings and axes.
        unit: One that starts with % makes it a share: a fraction that is shown in percent.
        more: What a higher value is more of. By default the title.
        bounds: Its least and greatest possible value. A share needs none.
        suits: What a game must be like to have it, such as `[two_by_two, repeated]`.
        depends_on_length: Whether longer matches give other values, even if agents act alike.
    """
    if bounds is None and not unit.startswith("%"):
        raise DyadlabError(
            "a measure whose unit doesn't start with % needs its least and greatest possible "
            "value, as in bounds=(0, 10)"
        )
    least, most = SHARE if bounds is None else bounds
    if not (isfinite(least) and isfinite(most) and least < most):
        raise DyadlabError(f"bounds must be two finite numbers, the lower first, not {bounds}")
    if not isinstance(suits, list | tuple) or not all(map(callable, suits)):
        raise DyadlabError("suits takes a list of conditions, as in suits=[two_by_two]")

    def make(define: Definition) -> Measure:
        if not define.__doc__:
            raise DyadlabError(f"{define.__name__} needs a docstring that says what it measures")
        if not isinstance(value := define(), pl.Expr):
            raise DyadlabError(f"{define.__name__} must return a Polars expression")
        return Measure(
            define.__name__,
            " ".join(define.__doc__.split()),
            value.cast(pl.Float64).fill_nan(None),
            None,
            title,
            more or title[:1].lower() + title[1:],
            unit,
            needs="a turn that counts",
            bounds=lambda limits: (least, most),
            depends_on_length=depends_on_length,
            suits=tuple(suits),
            origin=f"{define.__code__.co_filename}, line {define.__code__.co_firstlineno}",
        )

    return make


def rate(
    title: str,
    *,
    unit: str,
    more: str | None = None,
    bounds: tuple[float, float] | None = None,
    suits: Sequence[Condition] = (),
) -> Callable[[Definition], Measure]:
    """Make a measure of a function that gives each turn a value, or null if it doesn't count.

    An arm's value is the mean over its turns. The arguments are those of `measure`.
    """
    describe = measure(title, unit=unit, more=more, bounds=bounds, suits=suits)

    def make(define: Definition) -> Measure:
        described = describe(define)
        # A turn that is left out for an unusable answer keeps its row and its text.
        of_turn = pl.when(CHOICE.is_not_null()).then(described.value)
        return described._replace(value=of_turn.mean(), weight=weight_of(of_turn))

    return make
