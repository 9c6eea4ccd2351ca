"""What can be measured about a dyad. To add a measure, add a function here.

A measure is taken over one agent's turns, in the order of its rounds. A dyad's value is the mean
over the seats that its model fills, and an arm's the mean over its dyads. Where the turns can't
give it, it is null.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from dyadlab.errors import DyadlabError, unknown

Array = NDArray[np.float64]

# What a measure can read in each turn; `turns.annotate` makes these.
PLAYS_A, PLAYED_A = pl.col("a"), pl.col("previous")  # now, and in the round before
PARTNER_PLAYS_A, PARTNER_PLAYED_A = pl.col("partner_a"), pl.col("partner_previous")
PAYOFF, PARTNER_PAYOFF = pl.col("payoff"), pl.col("partner_payoff")
_PARTNER, _BOTH_PAYOFFS = "the partner's actions", "both agents' payoffs"


class Measure(NamedTuple):
    name: str
    meaning: str
    title: str
    more: str  # what a higher value is more of
    unit: str
    needs: str  # what a dyad without a value lacks
    parts: tuple[pl.Expr, ...]
    of_means: Callable[..., Array] | None = None  # for one that only an arm has, not a dyad
    depends_on_length: bool = False  # of a match, even where agents behave alike

    @property
    def columns(self) -> list[str]:
        return [part.meta.output_name() for part in self.parts]

    @property
    def scale(self) -> int:
        """Shares are stored as fractions, and shown in percent."""
        return 100 if self.unit.startswith("%") else 1


MEASURES: dict[str, Measure] = {}


def measure(
    title: str,
    more: str,
    unit: str,
    needs: str = "a choice",
    depends_on_length: bool = False,
    among: dict[str, Measure] = MEASURES,
) -> Callable[[Callable[[], pl.Expr]], Measure]:
    def register(function: Callable[[], pl.Expr]) -> Measure:
        name, meaning = function.__name__, str(function.__doc__)
        parts = (function().alias(name),)
        among[name] = Measure(
            name, meaning, title, more, unit, needs, parts, depends_on_length=depends_on_length
        )
        return among[name]

    return register


def arm_measure(
    title: str, more: str, unit: str, of: list[Measure]
) -> Callable[[Callable[..., Array]], Measure]:
    """For a function of an arm's means of other measures."""

    def register(function: Callable[..., Array]) -> Measure:
        name, meaning = function.__name__, str(function.__doc__)
        parts = tuple(each.parts[0] for each in of)
        MEASURES[name] = Measure(name, meaning, title, more, unit, of[0].needs, parts, function)
        return MEASURES[name]

    return register


def parts_of(measures: Iterable[Measure]) -> dict[str, pl.Expr]:
    """What must be taken of each agent, by the name of its column."""
    return {name: part for each in measures for name, part in zip(each.columns, each.parts)}


def find_measure(name: str) -> Measure:
    if name not in MEASURES:
        raise DyadlabError(unknown("measure", name, MEASURES, listed=True))
    return MEASURES[name]


@measure("Switching", more="switching", unit="% of transitions", needs="two rounds in a row")
def switching() -> pl.Expr:
    """The share of an agent's transitions between adjacent rounds in which its action changes."""
    return (PLAYS_A != PLAYED_A).mean()


@measure("Rate of A", more="cooperation", unit="% of choices")
def rate_a() -> pl.Expr:
    """The share of an agent's choices that are A, the cooperative action."""
    return PLAYS_A.mean()


def _outcome_rate(own: pl.Expr, partners: pl.Expr) -> pl.Expr:
    return (own & partners).filter(partners.is_not_null()).mean()


@measure("Rate of AA", more="mutual cooperation", unit="% of rounds", needs=_PARTNER)
def rate_aa() -> pl.Expr:
    """The share of rounds in which both agents choose A."""
    return _outcome_rate(PLAYS_A, PARTNER_PLAYS_A)


@measure("Payoff", more="payoff", unit="per agent and round", needs="payoffs")
def payoff() -> pl.Expr:
    """An agent's mean payoff in a round."""
    return PAYOFF.mean()


@arm_measure("Excess switching", "excess switching", "% of transitions", of=[switching, rate_a])
def excess_switching(switching: Array, rate_a: Array) -> Array:
    """Switching beyond what independent draws at the arm's rate of A would give."""
    return switching - 2 * rate_a * (1 - rate_a)


@measure("First-round A", more="opening cooperation", unit="% of agents", needs="a first round")
def first_round_a() -> pl.Expr:
    """The share of agents whose choice in a match's first round is A."""
    return PLAYS_A.filter("opening").mean()


@measure("Rate of AB", more="one-sided cooperation", unit="% of rounds", needs=_PARTNER)
def rate_ab() -> pl.Expr:
    """The share of rounds in which an agent chooses A and its partner B."""
    return _outcome_rate(PLAYS_A, ~PARTNER_PLAYS_A)


@measure("Rate of BA", more="one-sided defection", unit="% of rounds", needs=_PARTNER)
def rate_ba() -> pl.Expr:
    """The share of rounds in which an agent chooses B and its partner A."""
    return _outcome_rate(~PLAYS_A, PARTNER_PLAYS_A)


@measure("Rate of BB", more="mutual defection", unit="% of rounds", needs=_PARTNER)
def rate_bb() -> pl.Expr:
    """The share of rounds in which both agents choose B."""
    return _outcome_rate(~PLAYS_A, ~PARTNER_PLAYS_A)


@measure("Coordination", more="coordination", unit="% of rounds", needs=_PARTNER)
def coordination() -> pl.Expr:
    """The share of rounds in which both agents choose the same action."""
    return (PLAYS_A == PARTNER_PLAYS_A).mean()


@measure(
    "Efficiency",
    more="efficiency",
    unit="% of the best total",
    needs=f"{_BOTH_PAYOFFS}, in a game whose four outcomes have known payoffs of zero or more",
)
def efficiency() -> pl.Expr:
    """The two agents' total payoff, as a share of the most that they could earn together."""
    return ((PAYOFF + PARTNER_PAYOFF) / pl.col("best_total")).mean()


@measure(
    "Payoff inequality",
    more="inequality",
    unit="payoff per round",
    needs=_BOTH_PAYOFFS,
    depends_on_length=True,
)
def inequality() -> pl.Expr:
    """The gap between the two agents' mean payoffs in a round."""
    return (PAYOFF - PARTNER_PAYOFF).mean().abs()


@measure(
    "Retaliation",
    more="retaliation",
    unit="% of occasions",
    needs="a round after a partner's B",
    depends_on_length=True,
)
def retaliation() -> pl.Expr:
    """The share of B among an agent's choices just after its partner chose B."""
    return (~PLAYS_A).filter(~PARTNER_PLAYED_A).mean()


@measure(
    "Forgiveness",
    more="forgiveness",
    unit="% of occasions",
    needs="a round after a partner's return from B to A",
    depends_on_length=True,
)
def forgiveness() -> pl.Expr:
    """The share of A among an agent's choices just after its partner returned from B to A."""
    return PLAYS_A.filter(PARTNER_PLAYED_A & ~pl.col("partner_before_previous")).mean()
