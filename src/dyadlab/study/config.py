"""Every config key, with its default and its limits. config/README.md describes them."""

from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from dyadlab.study.definitions import Names
from dyadlab.study.fields import (
    MOST_SEATS,
    BySeat,
    Count,
    Frozen,
    Many,
    Name,
    Number,
    Probability,
    Prose,
    SeatCount,
    Some,
    Text,
    Verbatim,
    default_as,
    listed,
)
from dyadlab.study.games.payoffs import Amount
from dyadlab.study.imported import Imported
from dyadlab.study.labels import Labels
from dyadlab.study.questions import Analysis as Analysis
from dyadlab.study.questions import Contrast, Selection
from dyadlab.study.sweep import Sweep

Order = Literal["AB", "BA"]
Reasoning = Literal["none", "scratchpad", "native"]
Stage = Literal[
    "behaviour", "comprehension", "dynamics", "strategies", "messages", "replay", "activations",
    "audit", "dose_response", "tournament", "actions", "beliefs", "plane",
]  # fmt: skip
_GAMES = ("prisoners_dilemma", "snowdrift", "stag_hunt", "harmony")
_CONTEXTS = ("neutral", "business", "environment", "social", "team", "diplomacy")
AXES = ("models", "games", "contexts", "treatments")
MOST_ROUNDS = 1000
Dyads = Annotated[Count, Field(ge=1, le=100_000)]
SomeOrAll = Annotated[Some[str] | None, default_as("all")]
Penalty = Annotated[Number, Field(gt=0, le=10)]
_Opponents = str | Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_SEATS)] | None
_Persona = Annotated[Prose | None, default_as("none")]


class Sampler(Frozen):
    temperature: Annotated[Number, Field(ge=0, le=10)] = 0.8
    top_k: Annotated[Count, Field(ge=0)] = 40
    top_p: Annotated[Number, Field(gt=0, le=1)] = 1.0
    min_p: Probability = 0.0
    repeat_penalty: Penalty = 1.0
    repeat_last_n: Annotated[Count, Field(ge=0)] = 64


class Settings(Frozen):
    """How a cell is played: the keys that a variant may override."""

    dyads: Dyads = 100
    rounds: Annotated[Count, Field(ge=1, le=MOST_ROUNDS)] = 10
    seats: Annotated[SeatCount | None, default_as("declared")] = None
    parameters: dict[str, Amount] = Field(default_factory=dict)
    in_turns: bool = False
    sampler: Sampler = Sampler()
    decoding: Literal["forced", "free"] = "forced"
    parsing: Literal["careful", "paper"] = "careful"
    message_tokens: Annotated[Count, Field(ge=1, le=1000)] = 40
    single_sentence: bool = False
    trim_messages: bool = False
    action_tokens: Annotated[Count, Field(ge=1, le=1000)] = 8
    context_tokens: Annotated[Count, Field(ge=64, le=1_000_000)] = 8192
    labels: Labels = ()
    option_order: Some[Order] = ("AB",)
    payoff_order: Some[Order] = ("AB",)
    history: Literal["chat", "summary"] = "chat"
    memory: Annotated[Annotated[Count, Field(ge=1)] | None, default_as("all")] = None
    announce_end: bool = False
    opponent: Annotated[_Opponents, default_as("itself")] = None
    opponent_messages: Literal["honest", "lying"] = "honest"
    reasoning: Annotated[Reasoning, default_as("none", "none")] = "none"
    reasoning_tokens: Annotated[Count, Field(ge=1, le=100_000)] = 256
    personas: Annotated[BySeat[_Persona] | None, default_as("none")] = None
    continuation: Annotated[Annotated[Number, Field(gt=0, lt=1)] | None, default_as("none")] = None
    noise: Annotated[Number, Field(ge=0, le=0.5)] = 0.0
    # Wording, in place of the catalogue's and the context's.
    prompts: dict[str, Text] = Field(default_factory=dict)
    framings: dict[str, Prose] = Field(default_factory=dict)
    instructions: dict[str, BySeat[Prose]] = Field(default_factory=dict)
    names: Names | None = None
    fillers: tuple[Verbatim, ...] = ()

    @property
    def opponents(self) -> tuple[str | None, ...]:
        """Who plays from seat 1 on. None stands for the cell's own model."""
        return tuple(None if name == "itself" else name for name in listed(self.opponent))


class Runtime(Frozen):
    """How the engines use the machine. None of it decides which cells are rerun."""

    backend: Literal["auto", "llama.cpp", "torch"] = "auto"
    device: Literal["auto", "cpu", "gpu"] = "auto"
    threads: Annotated[Count, Field(ge=1, le=1024)] = 8
    batch_size: Annotated[Count, Field(ge=1, le=128)] | None = None
    dequantize: bool = False
    concurrency: Annotated[Count, Field(ge=1, le=1024)] = 16


class Replay(Frozen):
    dyads: Dyads = 20
    variants: Some[str] = ("baseline",)
    conditions: SomeOrAll = None
    message_pairs: SomeOrAll = None


class Questioning(Frozen):
    """How many recorded dyads of which variants are asked questions, off the record."""

    dyads: Annotated[Count, Field(ge=0, le=100_000)] = 0
    variants: Some[str] = ("baseline",)


class Activations(Frozen):
    dyads: Dyads = 10
    variants: Some[str] = ("baseline",)
    models: SomeOrAll = None
    games: Some[str] | None = None
    layers: Some[Annotated[Count, Field(ge=1)]] | None = None
    grid: Annotated[Count, Field(ge=1, le=1000)] = 14
    strengths: Annotated[Many[Number], Field(min_length=2)] = (-1.0, -0.5, 0.0, 0.5, 1.0)
    random_controls: Annotated[Count, Field(ge=1, le=100)] = 3
    repeat_penalty: Penalty = 1.0


class Config(Settings):
    study: Name = "demo"
    seed: Annotated[Count, Field(ge=0)] = 0
    reuse: bool = False
    budget: Annotated[Annotated[Number, Field(gt=0)] | None, default_as("none")] = None
    models: Some[str] = ("smollm2-360m",)
    games: Annotated[Some[str], default_as("all", _GAMES)] = _GAMES
    contexts: Annotated[Some[str], default_as("all", _CONTEXTS)] = _CONTEXTS
    treatments: Some[str] = ("silent", "talk")
    imported: dict[Name, Imported] = Field(default_factory=dict)
    variants: Annotated[Many[str], default_as("none", ())] = ()
    sweep: Sweep = Field(default_factory=dict)
    exclude: Annotated[Many[Selection], default_as("none", ())] = ()
    stages: Annotated[Some[Stage], default_as("all", get_args(Stage))] = get_args(Stage)
    synthetic: bool = False
    analysis: Analysis = Analysis()
    contrasts: Annotated[tuple[Contrast, ...], BeforeValidator(listed), default_as("none", ())] = ()
    engine: Runtime = Runtime()
    comprehension: Questioning = Questioning()
    beliefs: Questioning = Questioning()
    replay: Replay = Replay()
    activations: Activations = Activations()
    define: dict[str, Any] = Field(default_factory=dict)
