"""A strategy: what a scripted opponent plays, and what strategy estimation looks for."""

from functools import cached_property
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from dyadlab.errors import unknown
from dyadlab.study.fields import PAIRS, Entry, Frozen, Probability, complete_table
from dyadlab.study.games.moves import LETTERS, is_number

RULES = ("random", "lowest", "highest", "others_mean")
# What each rule comes to in a 2×2 game: the chance of A at first, and after AA, AB, BA and BB.
_AS_AUTOMATA = {
    **dict.fromkeys(["A", "lowest"], (1.0, 1.0, 1.0, 1.0, 1.0)),
    **dict.fromkeys(["B", "highest"], (0.0, 0.0, 0.0, 0.0, 0.0)),
    "random": (0.5, 0.5, 0.5, 0.5, 0.5),
    "others_mean": (1.0, 1.0, 0.0, 1.0, 0.0),
}


def _rule_or_action(plays: str) -> str:
    if is_number(plays):
        return str(int(plays))
    if plays not in (*RULES, *LETTERS):
        raise ValueError(f"needs an action, such as A or 10, or one of {', '.join(RULES)}")
    return plays


def _for_every_outcome(value: Any) -> Any:
    return dict.fromkeys(PAIRS, value) if isinstance(value, str) else value


class State(Frozen):
    a: Probability
    next: Annotated[
        dict[str, str],
        BeforeValidator(complete_table("a state")),
        BeforeValidator(_for_every_outcome),
    ]


Automaton = tuple[str, dict[str, State]]  # the first state's name, and all states


class Strategy(Entry):
    """A rule that `plays` any game, or a finite automaton for 2×2 games.

    An automaton that remembers only the last round needs no named states.
    """

    plays: Annotated[str, AfterValidator(_rule_or_action)] | None = None
    opening: Probability | None = None
    after: (
        Annotated[dict[str, Probability], BeforeValidator(complete_table("a probability"))] | None
    ) = None
    start: str | None = None
    states: dict[str, State] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = set(self.model_dump(exclude_none=True, exclude={"title"}))
        if given not in ({"plays"}, {"opening", "after"}, {"start", "states"}):
            raise ValueError("needs `plays`, or `opening` and `after`, or `start` and `states`")
        states = self.states or {}
        targets = (name for state in states.values() for name in state.next.values())
        for name in [self.start, *targets] if self.start else ():
            if name not in states:
                raise ValueError(unknown("state", name, states))
        return self

    @property
    def plays_two_by_two(self) -> bool:
        return self.plays is None or self.plays in _AS_AUTOMATA

    @property
    def _memory_one(self) -> tuple[float, dict[str, float]]:
        """The chance of A in the first round of a 2×2 game, and after each outcome."""
        if self.plays is None:
            return self.opening or 0.0, self.after or {}
        opening, *after = _AS_AUTOMATA[self.plays]
        return opening, dict(zip(PAIRS, after))

    @cached_property
    def automaton(self) -> Automaton:
        if self.start is not None and self.states is not None:
            return self.start, self.states
        opening, after = self._memory_one
        chances, last_outcome = {"opening": opening, **after}, dict(zip(PAIRS, PAIRS))
        return "opening", {name: State(a=a, next=last_outcome) for name, a in chances.items()}

    @property
    def identity(self) -> list[Any]:
        """What decides its play when none of its actions is flipped, whichever form it has."""
        if self.states is None:
            return list(self._memory_one)
        start, states = self.automaton
        reached, replies = [start], set[tuple[str, float]]()
        for name in reached:
            state = states[name]
            possible = [o for o in PAIRS if (state.a > 0 if o[0] == "A" else state.a < 1)]
            replies |= {(outcome, states[state.next[outcome]].a) for outcome in possible}
            reached += {state.next[outcome] for outcome in possible}.difference(reached)
        if len(dict(replies)) == len(replies):  # the last round decides
            return [states[start].a, dict(sorted(replies))]
        return [start, {name: state.model_dump() for name, state in states.items()}]
