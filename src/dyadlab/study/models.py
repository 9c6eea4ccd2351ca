"""A model's entry: where its weights come from, or which server runs it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from dyadlab.study.config import Sampler
from dyadlab.study.fields import Count, Entry, Frozen, Number
from dyadlab.study.sources import merge
from dyadlab.study.vendors import REASONING_EFFORT, VENDORS, Fields, ServerKind, Vendor, kind_at

Quantization = Literal["F32", "F16", "BF16", "Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M", "Q4_0"]
BYTES_PER_WEIGHT = {"F32": 4, "F16": 2, "BF16": 2, "Q8_0": 1.1, "Q6_K": 0.85} | dict.fromkeys(
    ["Q5_K_M", "Q4_K_M", "Q4_0"], 0.75
)
NO_THINKING = "template_options: {enable_thinking: false}"


def _without_secret(url: str) -> str:
    if re.search(r"(?i)@|[?&][\w-]*(key|token|secret|sig|password)[\w-]*=", url):
        raise ValueError("holds a key, which would be stored in results. Use `key_env`")
    return url


def _typed(value: Any) -> Any:
    """Turn text into the number or truth value that it spells.

    `--config` hands nested values over as text, and a template would take "false" as true.
    """
    if isinstance(value, dict):
        return {key: _typed(inner) for key, inner in value.items()}
    if isinstance(value, str) and re.fullmatch(r"-?\d*\.\d+", value):
        return float(value)
    return {"true": True, "false": False}.get(str(value).lower(), value)


_SET_BY_STUDY = {
    *Sampler.model_fields,
    *("model", "messages", "seed", "samplers", "max_tokens", "max_completion_tokens"),
    *("repetition_penalty", "frequency_penalty", "presence_penalty"),
    *("num_ctx", "num_predict", "truncate", "shift"),
}
Options = Annotated[dict[str, JsonValue], BeforeValidator(_typed)]


class Pin(Frozen):
    """What a download must be. Unlike `revision`, it is no part of a result's identity."""

    revision: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")]
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]


class Price(Frozen):
    """What a million tokens cost, in the currency of the study's `budget`."""

    input: Annotated[Number, Field(ge=0)]
    output: Annotated[Number, Field(ge=0)]

    def of(self, prompt_tokens: float, generated_tokens: float) -> float:
        return (prompt_tokens * self.input + generated_tokens * self.output) / 1e6


class Model(Entry):
    repo: str | None = None
    file: str | None = None
    path: str | None = None
    ollama: str | None = None
    revision: str | None = None
    pin: Pin | None = None
    quantization: Quantization | None = None
    safetensors: str | None = None
    url: (
        Annotated[str, Field(pattern=r"^https?://\S+$"), AfterValidator(_without_secret)] | None
    ) = None
    server: ServerKind = "openai"
    served_as: str | None = None
    key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")] | None = None
    price: Price | None = None
    system_role: bool = True
    accept_server_sampler: bool = False
    template_options: Options = Field(default_factory=dict)
    request: Options = Field(default_factory=dict)
    billions: Annotated[Number, Field(gt=0)] | None = None
    cache_kb: Annotated[Number, Field(gt=0)] | None = None
    depth: Annotated[Count, Field(ge=1, le=1000)] | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.repo, self.path, self.ollama, self.url))) != 1:
            raise ValueError("needs exactly one of repo, path, ollama and url")
        if self.file and not self.repo:
            raise ValueError("`file` names a GGUF in a `repo`. For a local one use `path`")
        if self.pin and (self.revision or not self.file):
            raise ValueError("`pin` is for a `file` in a `repo` with no `revision`. Remove it")
        if self.url and not self.served_as:
            raise ValueError("needs `served_as`, the server's name for the model")
        if self.quantization and not self.converted:
            raise ValueError("`quantization` applies only to safetensors, which get converted")
        for key in ("request", "price"):
            if getattr(self, key) and not self.url:
                raise ValueError(f"`{key}` applies only to a server")
        options = self.request.get("options")  # where Ollama takes them
        if taken := _SET_BY_STUDY & {
            *self.request,
            *(options if isinstance(options, dict) else ()),
        }:
            raise ValueError(f"`request` can't set '{min(taken)}', which the study decides")
        known = self.vendor.template_options
        if self.url and known is not None and (unsent := self.template_options.keys() - known):
            raise ValueError(
                f"a server of kind '{self.kind}' takes no template option '{min(unsent)}'. "
                "Give the server's own field under `request`, such as `reasoning_effort: none`"
            )
        return self

    @property
    def kind(self) -> ServerKind:
        """The kind of its server. A vendor's own address says it, where `server` doesn't."""
        return kind_at(self.url) if self.url and self.server == "openai" else self.server

    @property
    def vendor(self) -> Vendor:
        return VENDORS[self.kind]

    @property
    def api(self) -> ServerKind:
        """Its server as results know it. Naming a hosted model's vendor changes no identity."""
        return "openai" if self.vendor.is_hosted else self.server

    @property
    def request_fields(self) -> Fields:
        """What every request to its server holds, besides the chat and the sampler."""
        return merge(self.vendor.request, self.request)

    @property
    def chat_options(self) -> dict[str, Any]:
        """What its chat template is told. Thinking is off unless the entry turns it on."""
        return {"enable_thinking": False} | self.template_options

    def with_thinking(self, tokens: int) -> Self:
        """Return this served entry with thoughts of up to so many tokens. 0 turns thinking off."""
        if not self.vendor.is_hosted:
            options = self.template_options | {"enable_thinking": tokens > 0}
            return self.model_copy(update={"template_options": options})
        switch = self.vendor.thinking
        if REASONING_EFFORT.field in self.request and switch.field not in self.request_fields:
            switch = REASONING_EFFORT  # which some of a vendor's models take in place of its own
        if not tokens:
            value = switch.off
        elif self.request_fields.get(switch.field) != switch.off:
            return self
        else:
            value = switch.on | {switch.limit: tokens} if switch.limit else switch.on
        return self.model_copy(update={"request": self.request | {switch.field: value}})

    @property
    def options(self) -> dict[str, Any]:
        """What changes its play besides its weights; empty for an entry that changes nothing."""
        template = {} if self.chat_options == {"enable_thinking": False} else self.chat_options
        return {k: v for k, v in {"template": template, "request": self.request}.items() if v}

    @property
    def converted(self) -> bool:
        folder = self.path is not None and not self.path.lower().endswith(".gguf")
        return folder or (self.repo is not None and self.file is None)

    @property
    def declared(self) -> dict[str, Any]:
        """What identifies the weights before any download."""
        keys = {"repo", "file", "path", "ollama", "revision", "quantization", "served_as"}
        # A server's address changes from job to job, and says nothing about its weights.
        served = {"server": self.api, "system_role": self.system_role} if self.url else {}
        return self.model_dump(include=keys, exclude_none=True) | served
