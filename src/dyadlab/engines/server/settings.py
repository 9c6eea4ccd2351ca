"""Which sampler settings each kind of server honours."""

from collections.abc import Collection
from typing import Any

from dyadlab.errors import DyadlabError
from dyadlab.study.config import Sampler
from dyadlab.study.models import Model

_PENALTY = {"repeat_penalty", "repeat_last_n"}
_HONOURED = {
    "llama-server": {"top_k", "min_p", *_PENALTY},
    "ollama": {"top_k", "min_p", *_PENALTY},
    # Its repetition_penalty spans the whole chat, so it can stand in only for no penalty.
    "vllm": {"top_k", "min_p"},
    "openai": set(),
}
_OFF = {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0, "temperature": 1.0, "top_p": 1.0}


def left_to_server(model: Model, sampler: Sampler) -> list[str]:
    """The settings that this kind of server can't be told."""
    left = [
        key for key in ("top_k", "min_p", "repeat_penalty") if key not in _HONOURED[model.server]
    ]
    return [] if model.server == "vllm" and sampler.repeat_penalty == 1 else left


def check_sampler(
    name: str, model: Model, sampler: Sampler, forced: bool, varied: Collection[str] = ()
) -> None:
    """`varied` are the settings in which the cell's variant differs from the baseline."""
    if forced and sampler.repeat_penalty != 1:
        raise DyadlabError(
            f"{name} is behind a server, which hides the tokens and raw logits that a repeat "
            "penalty needs under forced decoding. Set `decoding: free`, or `repeat_penalty: 1`."
        )
    check_can_be_left(name, model, sampler, left_to_server(model, sampler), varied)


def check_can_be_left(
    name: str, model: Model, sampler: Sampler, left: Collection[str], varied: Collection[str]
) -> None:
    """Refuse to leave a setting to the server unless it is off, or the model's entry allows it."""
    server = f"{name}: its server, of kind '{model.server}',"
    unheeded = {*left, *(_PENALTY if "repeat_penalty" in left else ())}
    if changed := sorted(unheeded.intersection(varied)):
        raise DyadlabError(
            f"{server} can't honour {' or '.join(changed)}, so a variant can't change it there. "
            "Leave the variant out, or keep it to other `models`."
        )
    refused = [key for key in left if getattr(sampler, key) != _OFF[key]]
    if refused and not model.accept_server_sampler:
        off = ", ".join(f"{key}: {_OFF[key]:g}" for key in refused)
        raise DyadlabError(
            f"{server} can't honour {' or '.join(refused)}. Set `sampler: {{{off}}}`, or give the "
            "model `accept_server_sampler: true` to play with the server's own values and have "
            "that recorded."
        )


def sampler_fields(model: Model, sampler: Sampler) -> dict[str, Any]:
    fields: dict[str, Any] = {"temperature": sampler.temperature, "top_p": sampler.top_p}
    fields |= {"frequency_penalty": 0, "presence_penalty": 0}
    fields |= {key: getattr(sampler, key) for key in sorted(_HONOURED[model.server])}
    if model.server == "llama-server":
        fields["samplers"] = ["penalties", "top_k", "top_p", "min_p", "temperature"]
    if model.server == "vllm":
        fields["top_k"] = sampler.top_k or -1
        fields["repetition_penalty"] = 1.0
    return fields
