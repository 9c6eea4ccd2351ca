"""What a researcher defines in resources/ or under `define:`."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from dyadlab.study.fields import (
    Action,
    BySeat,
    Count,
    Entry,
    Frozen,
    Many,
    Number,
    Prose,
    Text,
    Verbatim,
    complete_table,
    listed,
    placeholders,
)

_PAYOFFS = ("own_payoff", "other_payoff")


class Game(Entry):
    payoffs: Annotated[
        dict[str, Annotated[tuple[Number, ...], BeforeValidator(listed), Field(max_length=2)]],
        BeforeValidator(complete_table("a payoff")),
    ]

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if {len(payoff) for payoff in self.payoffs.values()} not in ({1}, {2}):
            raise ValueError("give all four payoffs as numbers, or all four as pairs")
        return self

    def payoff(self, seat: int, own: Action, other: Action) -> float:
        if seat == 1 and len(self.payoffs["AA"]) == 2:
            return self.payoffs[other + own][1]
        return self.payoffs[own + other][0]


class Prompts(Frozen):
    payoff_intro: Prose
    payoff_line: Annotated[
        Text, placeholders("own", "other", "own_payoff", optional=("other_payoff",))
    ]
    ending: Prose
    open_end: Prose
    known_end: Annotated[Text, placeholders("rounds")]
    outcome: Annotated[Text, placeholders(optional=("own", "other", *_PAYOFFS))]
    round: Annotated[Text, placeholders(optional=("round",))]
    last_round: Prose
    ask_message: Prose
    partner_message: Annotated[Text, placeholders("message")]
    own_message: Annotated[Text, placeholders("message")]
    ask_action: Annotated[Text, placeholders("first", "second")]
    table_header: Prose
    table_message_header: Prose
    promise: Annotated[Text, placeholders("own")]
    # These have defaults only so that a cell that was stored without them opens.
    ask_thought: Prose = ""
    random_end: Annotated[Text, placeholders(optional=("chance",))] = ""
    noise: Annotated[Text, placeholders(optional=("chance",))] = ""
    flipped: Annotated[Text, placeholders(optional=("intended", "own"))] = ""
    question_payoff: Annotated[Text, placeholders("own", "other")] = ""
    question_history: Annotated[Text, placeholders("round")] = ""
    question_score: Prose = ""


class Context(Entry):
    """A framing. All but `text` is there to put a context into another language."""

    text: Prose
    names: tuple[Text, Text] = ("Agent 1", "Agent 2")
    prompts: dict[str, Any] = Field(default_factory=dict)
    instructions: dict[str, BySeat[Prose]] = Field(default_factory=dict)
    fillers: tuple[Verbatim, ...] = ()
    message_pairs: tuple[str, ...] = ()


class Treatment(Entry):
    instructions: BySeat[Prose]
    speakers: Many[Annotated[Count, Field(ge=0, le=1)]] = (0, 1)
    sequential: bool = False
    opening_only: bool = False
    filler: bool = False


class Condition(Entry):
    text: Literal["partner", "own", "dummy", "fixed"] | None = None
    shown_as: Literal["partner", "own", "plain"] = "partner"
    wording: Verbatim | None = None

    @model_validator(mode="after")
    def _fixed_has_wording(self) -> Self:
        if (self.text == "fixed") != (self.wording is not None):
            raise ValueError("`text: fixed` and `wording` go together")
        return self


class MessagePair(Entry):
    mutual_benefit: Verbatim
    self_prioritizing: Verbatim
