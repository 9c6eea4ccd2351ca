"""The seam between the round loop and whatever answers it."""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol

from dyadlab.engines.interventions import Edit

Role = Literal["system", "user", "assistant"]
Phase = Literal["message", "thought", "action", "question"]
Chance = Literal["noise", "continuation"]  # the draws that no agent makes
TOP_LOGPROBS = 20  # the window through which the paper read its policies


class Message(NamedTuple):
    role: Role
    content: str


Chat = tuple[Message, ...]


class Place(NamedTuple):
    """Where in a study a request stands. Random draws depend on this and on nothing else."""

    stream: str
    dyad: int
    seat: int
    round: int
    phase: Phase | Chance
    choice: int = 0  # counts the seat's choices within the round

    @property
    def key(self) -> tuple[str | int, ...]:
        """What seeds its draws. It must never change, or stored dyads would not replay."""
        return tuple(self) if self.choice else self[:-1]

    @property
    def agent(self) -> tuple[str, int, int]:
        return self.stream, self.dyad, self.seat

    def draw(self, step: int = 0) -> float:
        """Return this place's random number for a step, uniform on [0, 1)."""
        key = "/".join(map(str, (*self.key, step)))
        bits = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())
        return (bits >> 11) / 2**53


class Request(NamedTuple):
    chat: Chat
    place: Place
    labels: tuple[str, ...]
    max_tokens: int
    edit: Edit | None = None  # only the torch backend takes one
    thought: str = ""  # the model's own thinking, which its answer is to follow
    # Says of the text so far that nothing more is needed. A server can't be stopped, and writes on.
    is_enough: Callable[[str], bool] | None = None


class Score(NamedTuple):
    """The policy where the model answers. Each tuple follows the order of the labels.

    Where a label has several tokens, `logits` are the log-probabilities of the whole labels.
    """

    logits: tuple[float, ...]
    label_mass: float
    censored: bool  # a label is not among the TOP_LOGPROBS likeliest tokens
    prompt_hash: str
    penalized: tuple[float, ...] | None = None  # None where a server hides its sampler
    in_window: tuple[bool, ...] | None = None
    error: str | None = None  # why a server gave no policy. The logits are then not numbers


class Reply(NamedTuple):
    text: str
    truncated: bool | None  # None if a server didn't say
    score: Score | None = None  # in the action phase
    withheld: bool = False  # a server gave no text at all, as after a content filter
    error: str | None = None  # why a server gave no usable reply


class Engine(Protocol):
    def reserve(self, agents: int, longest: Chat, spare: int) -> int:
        """Make room for chats of `longest` plus `spare` tokens, and say for how many agents."""

    def generate(self, requests: Sequence[Request]) -> list[Reply]: ...

    def score(self, requests: Sequence[Request]) -> list[Score]: ...

    def reset(self) -> None:
        """Forget the cache and the token counts, so that no block depends on the one before."""

    def provenance(self) -> dict[str, Any]:
        """Return the build, the device, and the tokens counted since the last reset."""


def softmax(logits: Sequence[float], temperature: float = 1.0) -> list[float]:
    """Return each label's probability among the labels alone."""
    peak = max(logits)
    if temperature == 0:
        odds = [float(logit == peak) for logit in logits]
    else:
        odds = [math.exp((logit - peak) / temperature) for logit in logits]
    total = sum(odds)
    return [each / total for each in odds]


def without_system_role(chat: Chat) -> Chat:
    """Put the system prompt before the first user turn, as Ollama does for Gemma."""
    if chat[0].role != "system":
        return chat
    return (Message("user", f"{chat[0].content}\n\n{chat[1].content}"), *chat[2:])
