"""How servers differ in what they take. docs/servers.md has the same facts for users.

What differs between one vendor's models is not here: it is learned from the server's refusals.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

Fields = dict[str, Any]
ServerKind = Literal[
    "llama-server", "vllm", "ollama", "openai", "azure", "anthropic", "gemini", "mistral",
    "deepseek", "together", "groq", "openrouter",
]  # fmt: skip


class ThinkingSwitch(NamedTuple):
    """The field of a request that turns a hosted model's thinking off and on."""

    field: str
    off: Any
    on: Any
    limit: str | None = None  # the key within `on` that must say how long a thought may be


REASONING_EFFORT = ThinkingSwitch("reasoning_effort", "none", "medium")


@dataclass(frozen=True, kw_only=True)
class Vendor:
    """One kind of server. The defaults describe OpenAI's chat completions."""

    domains: tuple[str, ...] = ()  # by which an entry's `url` is known to be this vendor's
    is_hosted: bool = True
    key_header: str | None = None  # besides Authorization
    request: Fields = field(default_factory=dict)  # sent unless the entry says otherwise
    field_names: Mapping[str, str] = field(default_factory=dict)  # where they aren't OpenAI's
    ignores: tuple[str, ...] = ()  # fields that it refuses, or takes and does nothing with

    sampler: tuple[str, ...] = ("temperature", "top_p")  # the settings that it honours
    # Those that are off when they aren't sent. For the others it has defaults of its own.
    off_by_default: tuple[str, ...] = ("temperature", "top_p")
    off_values: Mapping[str, float] = field(default_factory=dict)  # where they aren't ours
    fixed_sampler: Fields = field(default_factory=dict)  # keeps its other samplers out of play
    highest_temperature: float = float("inf")  # above which it silently takes this one

    thinking: ThinkingSwitch = REASONING_EFFORT
    template_options: tuple[str, ...] | None = ()  # None if it takes any
    ignores_while_thinking: tuple[str, ...] = ()
    hides_thought: bool = False  # and doesn't even say that there was one

    # `logprobs` is a flag beside `top_logprobs`, or is itself the count, or there are none.
    logprobs: Literal["flag", "count"] | None = "flag"
    scoring: Fields = field(default_factory=lambda: {"max_tokens": 1})
    continuation: Fields | None = None  # what makes it go on with an assistant's message


_FULL_SAMPLER = ("temperature", "top_p", "min_p", "repeat_last_n", "repeat_penalty", "top_k")
_NO_PENALTIES = {"frequency_penalty": 0, "presence_penalty": 0}
_CONTINUE = {"continue_final_message": True, "add_generation_prompt": False}
# They report raw log-probabilities at any temperature, and 0 spares them a sort.
_GREEDY_SCORING = {"max_tokens": 1, "temperature": 0}
_THINKING = ThinkingSwitch("thinking", {"type": "disabled"}, {"type": "enabled"})
_SELF_HOSTED = Vendor(is_hosted=False, off_by_default=(), template_options=None)
_OPENAI = Vendor(scoring={"max_tokens": 16})  # GPT-5 refuses a limit of one token

VENDORS: dict[ServerKind, Vendor] = {
    "llama-server": replace(
        _SELF_HOSTED,
        sampler=_FULL_SAMPLER,
        fixed_sampler=_NO_PENALTIES
        | {"samplers": ["penalties", "top_k", "top_p", "min_p", "temperature"]},
        scoring=_GREEDY_SCORING,
        continuation={},
    ),
    "vllm": replace(
        _SELF_HOSTED,
        sampler=("temperature", "top_p", "min_p", "top_k"),
        off_values={"top_k": -1},
        # Its penalty spans the whole chat, so it can stand in only for no penalty.
        fixed_sampler=_NO_PENALTIES | {"repetition_penalty": 1.0},
        continuation=_CONTINUE,
    ),
    "ollama": replace(
        _SELF_HOSTED,
        sampler=_FULL_SAMPLER,
        fixed_sampler=_NO_PENALTIES,
        template_options=("enable_thinking",),
        scoring=_GREEDY_SCORING,
        # It lists nothing for a token that ends the turn, so make it sample any other.
        continuation={"temperature": 1000},
    ),
    "openai": _OPENAI,
    "azure": replace(_OPENAI, domains=("azure.com",), key_header="api-key"),
    "anthropic": Vendor(
        domains=("anthropic.com",),
        request={"thinking": _THINKING.off},
        ignores=("seed", "reasoning_effort"),
        highest_temperature=1,
        thinking=_THINKING._replace(limit="budget_tokens"),
        hides_thought=True,
        logprobs=None,
    ),
    "gemini": Vendor(
        domains=("generativelanguage.googleapis.com",),
        ignores=("seed",),
        off_by_default=("temperature",),
        logprobs=None,
    ),
    "mistral": Vendor(
        domains=("mistral.ai",),
        field_names={"seed": "random_seed"},
        off_by_default=("top_p",),
        thinking=REASONING_EFFORT._replace(on="high"),
        logprobs=None,
    ),
    "deepseek": Vendor(
        domains=("deepseek.com",),
        request={"thinking": _THINKING.off},
        ignores=("seed",),
        thinking=_THINKING,
        ignores_while_thinking=("temperature", "top_p"),
    ),
    "together": Vendor(
        domains=("together.xyz", "together.ai"),
        off_by_default=(),
        thinking=ThinkingSwitch("reasoning", {"enabled": False}, {"enabled": True}),
        logprobs="count",
    ),
    "groq": Vendor(domains=("groq.com",), logprobs=None),
    "openrouter": replace(
        _OPENAI,
        domains=("openrouter.ai",),
        # Otherwise it drops without a word whatever field a provider lacks.
        request={"provider": {"require_parameters": True}},
        off_by_default=(),
    ),
}


def kind_at(url: str) -> ServerKind:
    """Return the vendor that an address belongs to, or `openai` for any other."""
    host = f".{urlsplit(url).hostname}"
    for kind, vendor in VENDORS.items():
        if any(host.endswith(f".{domain}") for domain in vendor.domains):
            return kind
    return "openai"
