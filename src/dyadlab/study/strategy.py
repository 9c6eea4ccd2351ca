"""A strategy: what a scripted opponent plays, and what strategy estimation looks for."""

from collections.abc import Iterable
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from dyadlab.errors import unknown
from dyadlab.study.fields import PAIRS, Entry, Frozen, Probability, complete_table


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
    """A finite automaton. One that remembers only the last round needs no named states."""

    opening: Probability | None = None
    after: (
        Annotated[dict[str, Probability], BeforeValidator(complete_table("a probability"))] | None
    ) = None
    start: str | None = None
    states: dict[str, State] | None = None

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        given = {key for key, value in self if value is not None} - {"title"}
        if given not in ({"opening", "after"}, {"start", "states"}):
            raise ValueError("needs either `opening` and `after`, or `start` and `states`")
        start, states = self.automaton
        for name in [start, *(name for state in states.values() for name in state.next.values())]:
            if name not in states:
                raise ValueError(unknown("state", name, states))
        return self

    @property
    def automaton(self) -> Automaton:
        if self.start is not None and self.states is not None:
            return self.start, self.states
        chances = {"opening": self.opening or 0.0, **(self.after or {})}
        last_outcome = dict(zip(PAIRS, PAIRS))
        return "opening", {name: State(a=a, next=last_outcome) for name, a in chances.items()}

    def chance_of_a(self, outcomes: Iterable[str]) -> float:
        """Return the chance of A after these outcomes, each with its own action first."""
        name, states = self.automaton
        for outcome in outcomes:
            name = states[name].next[outcome]
        return states[name].a

    @property
    def identity(self) -> list[Any]:
        """What decides its play when none of its actions is flipped, whichever form it has."""
        if self.states is None:
            return [self.opening, self.after]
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
