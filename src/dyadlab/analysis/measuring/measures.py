"""What can be measured about a dyad. To add a measure, add a function here.

A `rate` gives a value for each turn, or null where the turn doesn't count. An arm's value is the
mean over all its turns, so a long match weighs more than a short one. A `measure` gives one value
for an agent's whole match, and every match weighs the same.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import polars as pl

from dyadlab.analysis.inference.samples import SHARE, Bounds
from dyadlab.errors import DyadlabError, unknown

# What a measure can read in each turn; `turns.annotate` makes these. An agent's behaviour is what
# it chooses. Outcomes are what is played, which differs from that under noise.
CHOOSES_A, CHOSE_A = pl.col("chooses_a"), pl.col("chose_a")  # now, and in the round before
PLAYS_A, PLAYED_A = pl.col("plays_a"), pl.col("played_a")
PARTNER_PLAYS_A, PARTNER_PLAYED_A = pl.col("partner_plays_a"), pl.col("partner_played_a")
PAYOFF, PARTNER_PAYOFF = pl.col("payoff"), pl.col("partner_payoff")
_PARTNER, _BOTH_PAYOFFS = "the partner's actions", "both agents' payoffs"

Labels = tuple[str, str]


class Measure(NamedTuple):
    name: str
    meaning: str
    value: pl.Expr  # of an agent
    weight: pl.Expr | None  # of that value, if it is a rate
    title: str
    more: str  # what a higher value is more of
    unit: str
    needs: str = "a choice"  # what a dyad without a value lacks
    more_by_label: str = ""  # in place of `more`, where A isn't known to be cooperation
    bounds: Callable[[float, float], Bounds] = lambda least_payoff, most_payoff: SHARE
    depends_on_length: bool = False  # of a match, even where agents behave alike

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


MEASURES: dict[str, Measure] = {}
Definition = Callable[[], pl.Expr]


def measure(title: str, **facts: Any) -> Callable[[Definition], Measure]:
    """Register a function of an agent's whole match. `facts` are fields of `Measure`."""

    def register(define: Definition) -> Measure:
        name = define.__name__
        MEASURES[name] = Measure(name, str(define.__doc__), define(), None, title, **facts)
        return MEASURES[name]

    return register


def rate(
    title: str, among: dict[str, Measure] = MEASURES, **facts: Any
) -> Callable[[Definition], Measure]:
    """Register a function of each turn. `facts` are fields of `Measure`."""

    def register(define: Definition) -> Measure:
        name, of_turn = define.__name__, define()
        weight = pl.col("weight").filter(of_turn.is_not_null()).sum()
        among[name] = Measure(name, str(define.__doc__), of_turn.mean(), weight, title, **facts)
        return among[name]

    return register


def find_measure(name: str) -> Measure:
    if name not in MEASURES:
        raise DyadlabError(unknown("measure", name, MEASURES, listed=True))
    return MEASURES[name]


def _is_outcome(own: pl.Expr, partners: pl.Expr) -> pl.Expr:
    return pl.when(partners.is_not_null()).then(own & partners)


@measure("Switching", more="switching", unit="% of transitions", needs="two rounds in a row")
def switching() -> pl.Expr:
    """The share of an agent's transitions between adjacent rounds in which its choice changes."""
    return (CHOOSES_A != CHOSE_A).mean()


@rate("Rate of A", more="cooperation", more_by_label="{a}", unit="% of choices")
def rate_a() -> pl.Expr:
    """The share of choices that are A."""
    return CHOOSES_A


@rate(
    "Rate of AA",
    more="mutual cooperation",
    more_by_label="mutual {a}",
    unit="% of rounds",
    needs=_PARTNER,
)
def rate_aa() -> pl.Expr:
    """The share of rounds in which both agents play A."""
    return _is_outcome(PLAYS_A, PARTNER_PLAYS_A)


@rate(
    "Payoff",
    more="payoff",
    unit="per agent and round",
    needs="payoffs",
    bounds=lambda least, most: (least, most),
)
def payoff() -> pl.Expr:
    """An agent's mean payoff in a round."""
    return PAYOFF


@measure(
    "Excess switching",
    more="excess switching",
    unit="% of transitions",
    needs=switching.needs,
    bounds=lambda *_: (-0.5, 0.5),
    depends_on_length=True,
)
def excess_switching() -> pl.Expr:
    """An agent's switching beyond what its own choices would give in a random order."""
    choices, of_a = CHOOSES_A.count().cast(pl.Float64), CHOOSES_A.sum()
    return switching.value - 2 * of_a * (choices - of_a) / (choices * (choices - 1))


@measure(
    "First-round A",
    more="opening cooperation",
    more_by_label="opening with {a}",
    unit="% of agents",
    needs="a first round",
)
def first_round_a() -> pl.Expr:
    """The share of agents whose choice in a match's first round is A."""
    return CHOOSES_A.filter("opening").mean()


@rate(
    "Rate of AB",
    more="one-sided cooperation",
    more_by_label="one-sided {a}",
    unit="% of rounds",
    needs=_PARTNER,
)
def rate_ab() -> pl.Expr:
    """The share of rounds in which an agent plays A and its partner B."""
    return _is_outcome(PLAYS_A, ~PARTNER_PLAYS_A)


@rate(
    "Rate of BA",
    more="one-sided defection",
    more_by_label="one-sided {b}",
    unit="% of rounds",
    needs=_PARTNER,
)
def rate_ba() -> pl.Expr:
    """The share of rounds in which an agent plays B and its partner A."""
    return _is_outcome(~PLAYS_A, PARTNER_PLAYS_A)


@rate(
    "Rate of BB",
    more="mutual defection",
    more_by_label="mutual {b}",
    unit="% of rounds",
    needs=_PARTNER,
)
def rate_bb() -> pl.Expr:
    """The share of rounds in which both agents play B."""
    return _is_outcome(~PLAYS_A, ~PARTNER_PLAYS_A)


@rate("Coordination", more="coordination", unit="% of rounds", needs=_PARTNER)
def coordination() -> pl.Expr:
    """The share of rounds in which both agents play the same action."""
    return PLAYS_A == PARTNER_PLAYS_A


@rate(
    "Efficiency",
    more="efficiency",
    unit="% of the best total",
    needs=f"{_BOTH_PAYOFFS}, in a game whose four outcomes have known payoffs of zero or more",
)
def efficiency() -> pl.Expr:
    """The two agents' total payoff, as a share of the most that they could earn together."""
    return (PAYOFF + PARTNER_PAYOFF) / pl.col("best_total")


@measure(
    "Payoff inequality",
    more="inequality",
    unit="payoff per round",
    needs=_BOTH_PAYOFFS,
    bounds=lambda least, most: (0, most - least),
    depends_on_length=True,
)
def inequality() -> pl.Expr:
    """The gap between the two agents' mean payoffs in a round."""
    return (PAYOFF - PARTNER_PAYOFF).mean().abs()


@rate(
    "Retaliation",
    more="retaliation",
    more_by_label="{b} after the partner's {b}",
    unit="% of occasions",
    needs="a round after a partner's B",
)
def retaliation() -> pl.Expr:
    """The share of B among the choices made just after the partner played B."""
    return pl.when(~PARTNER_PLAYED_A).then(~CHOOSES_A)


@rate(
    "Forgiveness",
    more="forgiveness",
    more_by_label="{a} after the partner's return to {a}",
    unit="% of occasions",
    needs="a round after a partner's return from B to A",
)
def forgiveness() -> pl.Expr:
    """The share of A among the choices made just after the partner returned from B to A."""
    return pl.when(PARTNER_PLAYED_A & ~pl.col("partner_played_a_earlier")).then(CHOOSES_A)
