"""Which sampler settings each kind of OpenAI-compatible server honours."""

from typing import Any

from dyadlab.errors import DyadlabError
from dyadlab.study.config import Sampler
from dyadlab.study.definitions import Model

_HONOURED = {
    "llama-server": {"top_k", "min_p", "repeat_penalty"},
    # Its repetition_penalty spans the whole chat, so it can stand in only for no penalty.
    "vllm": {"top_k", "min_p"},
    "ollama": set(),
    "openai": set(),
}
_OFF = {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0}


def left_to_server(model: Model, sampler: Sampler) -> dict[str, float]:
    """The settings that can't be sent, with the values that the study asks for."""
    left = {key: getattr(sampler, key) for key in _OFF if key not in _HONOURED[model.server]}
    return {} if model.server == "vllm" and sampler.repeat_penalty == 1 else left


def check_sampler(name: str, model: Model, sampler: Sampler, forced: bool) -> None:
    if forced and sampler.repeat_penalty != 1:
        raise DyadlabError(
            f"{name} is behind a server, which hides the tokens and raw logits that a repeat "
            "penalty needs under forced decoding. Set `decoding: free`, or `repeat_penalty: 1`."
        )
    refused = [key for key, value in left_to_server(model, sampler).items() if value != _OFF[key]]
    if refused and not model.accept_server_sampler:
        off = ", ".join(f"{key}: {_OFF[key]:g}" for key in refused)
        raise DyadlabError(
            f"{name}: a server of kind '{model.server}' can't honour {' or '.join(refused)}. Set "
            f"`sampler: {{{off}}}`, or give the model `accept_server_sampler: true` to play with "
            "the server's own values and have that recorded."
        )


def sampler_fields(model: Model, sampler: Sampler) -> dict[str, Any]:
    fields: dict[str, Any] = {"temperature": sampler.temperature, "top_p": sampler.top_p}
    fields |= {"frequency_penalty": 0, "presence_penalty": 0}
    fields |= {key: getattr(sampler, key) for key in sorted(_HONOURED[model.server])}
    if model.server == "llama-server":
        fields["repeat_last_n"] = sampler.repeat_last_n
        fields["samplers"] = ["penalties", "top_k", "top_p", "min_p", "temperature"]
    if model.server == "vllm":
        fields["top_k"] = sampler.top_k or -1
        fields["repetition_penalty"] = 1.0
    return fields
