"""What a researcher defines in resources/ or under `define:`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from dyadlab.study.fields import (
    MOST_SEATS,
    BySeat,
    Count,
    Entry,
    Frozen,
    Many,
    Prose,
    Text,
    Verbatim,
    default_as,
    placeholders,
)

_PAYOFFS = ("own_payoff", "other_payoff")
Names = Annotated[tuple[Text, ...], Field(min_length=2, max_length=MOST_SEATS)]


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
    ask_thought: Prose
    random_end: Annotated[Text, placeholders(optional=("chance",))]
    noise: Annotated[Text, placeholders(optional=("chance",))]
    flipped: Annotated[Text, placeholders(optional=("intended", "own"))]
    question_payoff: Annotated[Text, placeholders("own", "other")]
    question_history: Annotated[Text, placeholders("round")]
    question_score: Prose
    question_outcome: Annotated[Text, placeholders("moves")]
    question_belief: Prose
    one_round: Prose
    group_payoff_line: Annotated[
        Text, placeholders("own", "other", "own_payoff", optional=("other_payoff",))
    ]
    in_turns: Annotated[Text, placeholders(optional=("order",))]
    noise_among_many: Annotated[Text, placeholders(optional=("chance",))]
    ending_of_moves: Prose
    recap: Prose
    told: Annotated[Text, placeholders("actor", "action")]
    points: Annotated[Text, placeholders(optional=("actor", "payoff"))]
    you: Verbatim
    last_in_list: Verbatim


class Context(Entry):
    """A framing. All but its texts is there to put a context into another language."""

    text: Prose
    group_text: Prose | None = None
    names: Names = tuple(f"Agent {number}" for number in range(1, MOST_SEATS + 1))
    prompts: dict[str, Any] = Field(default_factory=dict)
    instructions: dict[str, BySeat[Prose]] = Field(default_factory=dict)
    fillers: tuple[Verbatim, ...] = ()
    message_pairs: tuple[str, ...] = ()


class Treatment(Entry):
    instructions: BySeat[Prose]
    group_instructions: BySeat[Prose] | None = None
    speakers: Annotated[
        Many[Annotated[Count, Field(ge=0, lt=MOST_SEATS)]] | None, default_as("all")
    ] = None
    sequential: bool = False
    opening_only: bool = False
    filler: bool = False

    @property
    def has_messages(self) -> bool:
        return self.speakers != ()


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
