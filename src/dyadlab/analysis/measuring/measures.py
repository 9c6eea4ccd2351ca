"""What can be measured about a dyad. To add a measure, add a function here."""

import re
from collections.abc import Callable, Iterable
from typing import Any

import polars as pl

from dyadlab.analysis.measuring.measure import (
    Measure,
    last_of_a_declared_game,
    listed,
    numeric,
    one_move,
    repeated,
    two_by_two,
    weight_of,
)
from dyadlab.analysis.measuring.own_measures import own_measures
from dyadlab.errors import DyadlabError, unknown
from dyadlab.study.games.moves import LETTERS, Action
from dyadlab.study.games.shape import Shape, Span

# What a measure can read in each turn; `turns.annotate` makes these. An agent's behaviour is what
# it chooses. Outcomes are what is played, which differs from that under noise.
CHOICE, LAST_CHOICE = pl.col("choice"), pl.col("last_choice")  # a number; 0 for A, 1 for B…
CHOOSES_A, CHOSE_A = CHOICE == 0, LAST_CHOICE == 0
PLAYS_A, PLAYED_A = pl.col("played") == 0, pl.col("last_played") == 0
PARTNER_PLAYS_A = pl.col("partner_played") == 0
PARTNER_PLAYED_A = pl.col("partner_last_played") == 0
PAYOFF, TOTAL_PAYOFF = pl.col("payoff"), pl.col("total_payoff")
SEATS_PAYOFFS = pl.col(r"^payoff_of_seat_\d+$")
_PARTNER, _ALL_PAYOFFS = "the partner's actions", "all agents' payoffs"
_RATE_OF_AN_ACTION = re.compile(r"rate_([a-z]|-?[0-9]{1,10})")
_SYNONYMS = {"defection": "rate_b", "contribution": "mean_action", "earnings": "payoff"}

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
        weight = weight_of(of_turn)
        among[name] = Measure(name, str(define.__doc__), of_turn.mean(), weight, title, **facts)
        return among[name]

    return register


def rate_of(action: Action) -> Measure:
    """Return the share of choices that are one action, as `rate_c` or `rate_20` is."""

    def is_open(_: Shape, span: Span) -> bool:
        if span.letters or action in LETTERS:
            return action in span.letters
        return int(span.first) <= int(action) <= int(span.last)

    is_chosen = CHOICE.eq(LETTERS.index(action) if action in LETTERS else int(action))
    return Measure(
        f"rate_{action.lower()}",
        f"The share of choices that are {action}.",
        is_chosen.mean(),
        weight_of(is_chosen),
        f"Rate of {action}",
        more=f"the rate of {action}",
        unit="% of choices",
        suits=(is_open,),
    )


def all_measures() -> dict[str, Measure]:
    """Return our measures and then the researcher's own, by name."""
    for own in own_measures():
        if own.name in MEASURES or _RATE_OF_AN_ACTION.fullmatch(own.name):
            raise own.error(f"the name {own.name} is taken by one of our measures. Choose another.")
    return MEASURES | {own.name: own for own in own_measures()}


def find_measure(name: str) -> Measure:
    base, _, move = name.partition(".")
    known = MEASURES if base in MEASURES else all_measures()
    if base not in known and not _RATE_OF_AN_ACTION.fullmatch(base):
        synonyms = {each.more: each.name for each in known.values()} | _SYNONYMS
        raise DyadlabError(unknown("measure", name, known, listed=True, synonyms=synonyms))
    found = known.get(base) or rate_of(base.removeprefix("rate_").upper())
    if move and found.of_rounds:
        raise DyadlabError(f"{base} describes a whole round, and has no moves. Write {base}.")
    return found.in_move(move) if move else found


def measures_of(shapes: Iterable[Shape], among: Iterable[Measure] | None = None) -> list[Measure]:
    """Return the measures that any of these games has, by move where it has several."""
    shapes = list(shapes)
    spans = [span for shape in shapes for span in shape.spans]
    if among is None:
        most = max((span.letters for span in spans), key=len, default=())
        # A's rate is among the measures already, and of two actions it gives B's too.
        among = [*all_measures().values(), *map(rate_of, most[1:] if len(most) > 2 else ())]
    moves = dict.fromkeys(span.move for span in spans)
    candidates = []
    for each in among:
        candidates.append(each)
        if not (each.of_rounds or each.move):
            candidates += map(each.in_move, moves)
    distinct = {each.name: each for each in candidates}.values()
    return [each for each in distinct if any(map(each.span_in, shapes))]


def check_measure(name: str, shapes: Iterable[Shape]) -> Measure:
    """Return the measure of this name. Raises if none of these games has it."""
    wanted, shapes = find_measure(name), list(shapes)
    if not any(map(wanted.span_in, shapes)):
        names = ", ".join(each.name for each in measures_of(shapes))
        raise DyadlabError(f"No game here has the measure {name}. They have: {names}.")
    return wanted


def _is_outcome(own: pl.Expr, partners: pl.Expr) -> pl.Expr:
    return pl.when(partners.is_not_null()).then(own & partners)


@measure(
    "Switching",
    more="switching",
    unit="% of transitions",
    needs="two rounds in a row",
    suits=(repeated,),
    pools_any_game=True,
)
def switching() -> pl.Expr:
    """The share of an agent's transitions between adjacent rounds in which its choice changes."""
    return (CHOICE != LAST_CHOICE).mean()


@rate("Rate of A", more="cooperation", more_by_label="{a}", unit="% of choices", suits=(listed,))
def rate_a() -> pl.Expr:
    """The share of choices that are A."""
    return CHOOSES_A


@rate(
    "Rate of AA",
    more="mutual cooperation",
    more_by_label="mutual {a}",
    unit="% of rounds",
    needs=_PARTNER,
    suits=(two_by_two,),
)
def rate_aa() -> pl.Expr:
    """The share of rounds in which both agents play A."""
    return _is_outcome(PLAYS_A, PARTNER_PLAYS_A)


@rate(
    "Payoff",
    more="payoff",
    unit="per agent and round",
    needs="payoffs",
    bounds=lambda limits: (limits.least_payoff, limits.most_payoff),
    of_rounds=True,
)
def payoff() -> pl.Expr:
    """An agent's mean payoff in a round."""
    return PAYOFF


@measure(
    "Excess switching",
    more="excess switching",
    unit="% of transitions",
    needs=switching.needs,
    bounds=lambda limits: (-0.5, 0.5) if len(limits.span.letters) == 2 else (-1, 0.5),
    depends_on_length=True,
    suits=(repeated,),
)
def excess_switching() -> pl.Expr:
    """An agent's switching beyond what its own choices would give in a random order."""
    choices, alike = CHOICE.count().cast(pl.Float64), CHOICE.drop_nulls().unique_counts()
    share_of_pairs_that_differ = (choices**2 - (alike**2).sum()) / (choices * (choices - 1))
    return switching.value - share_of_pairs_that_differ


@measure(
    "First-round A",
    more="opening cooperation",
    more_by_label="opening with {a}",
    unit="% of agents",
    needs="a first round",
    suits=(listed,),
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
    suits=(two_by_two,),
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
    suits=(two_by_two,),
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
    suits=(two_by_two,),
)
def rate_bb() -> pl.Expr:
    """The share of rounds in which both agents play B."""
    return _is_outcome(~PLAYS_A, ~PARTNER_PLAYS_A)


@rate("Coordination", more="coordination", unit="% of rounds", needs=_PARTNER, suits=(one_move,))
def coordination() -> pl.Expr:
    """The share of rounds in which all agents play the same action."""
    return pl.col("all_alike")


@rate(
    "Efficiency",
    more="efficiency",
    unit="% of the best total",
    needs=f"{_ALL_PAYOFFS}, in a game whose outcomes all have known payoffs of zero or more",
    of_rounds=True,
    pools_any_game=True,
)
def efficiency() -> pl.Expr:
    """The agents' total payoff, as a share of the most that they could earn together."""
    return TOTAL_PAYOFF / pl.col("best_total")


@measure(
    "Payoff inequality",
    more="inequality",
    unit="payoff per round",
    needs=_ALL_PAYOFFS,
    of_rounds=True,
    bounds=lambda limits: (0, limits.most_payoff - limits.least_payoff),
    depends_on_length=True,
)
def inequality() -> pl.Expr:
    """The gap between the best-paid and the worst-paid agent's mean payoff in a round."""
    return pl.max_horizontal(SEATS_PAYOFFS.mean()) - pl.min_horizontal(SEATS_PAYOFFS.mean())


@rate(
    "Retaliation",
    more="retaliation",
    more_by_label="{b} after the partner's {b}",
    unit="% of occasions",
    needs="a round after a partner's B",
    suits=(two_by_two, repeated),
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
    suits=(two_by_two, repeated),
)
def forgiveness() -> pl.Expr:
    """The share of A among the choices made just after the partner returned from B to A."""
    return pl.when(PARTNER_PLAYED_A & (pl.col("partner_played_earlier") == 1)).then(CHOOSES_A)


@rate(
    "Mean action",
    more="the mean action",
    unit="the number chosen",
    bounds=lambda limits: (int(limits.span.first), int(limits.span.last)),
    suits=(numeric,),
)
def mean_action() -> pl.Expr:
    """The mean of the numbers that an agent chooses."""
    return CHOICE


@rate(
    "Best replies",
    more="the rate of best replies",
    unit="% of choices",
    suits=(last_of_a_declared_game,),
)
def best_reply() -> pl.Expr:
    """The share of choices that no other would have beaten, given what the others played."""
    return pl.col("regret") == 0


@rate(
    "Regret",
    more="regret",
    unit="payoff per choice",
    bounds=lambda limits: (0, limits.most_payoff - limits.least_payoff),
    suits=(last_of_a_declared_game,),
)
def regret() -> pl.Expr:
    """How much more the best choice would have paid, given what the others played."""
    return pl.col("regret")


OF_ACTIONS = (rate_a, mean_action)  # one of them says what is chosen in any move
