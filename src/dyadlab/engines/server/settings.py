"""Telling a server the study's sampler, and refusing a setting that it can't honour."""

from collections.abc import Collection

from dyadlab.engines.base import TOP_LOGPROBS
from dyadlab.errors import DyadlabError
from dyadlab.study.config import Sampler
from dyadlab.study.models import Model
from dyadlab.study.vendors import Fields

OFF = {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0, "temperature": 1.0, "top_p": 1.0}
_PENALTY = {"repeat_penalty", "repeat_last_n"}


def left_to_server(model: Model, sampler: Sampler) -> list[str]:
    """Return the settings that this kind of server can't be told."""
    vendor = model.vendor
    honoured = set(vendor.sampler)
    if sampler.repeat_penalty == vendor.fixed_sampler.get("repetition_penalty"):
        honoured.add("repeat_penalty")
    if sampler.temperature > vendor.highest_temperature:
        honoured.remove("temperature")
    return [key for key in OFF if key not in honoured]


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
    server = f"{name}: its server, of kind '{model.kind}',"
    unheeded = {*left, *(_PENALTY if "repeat_penalty" in left else ())}
    if changed := sorted(unheeded.intersection(varied)):
        raise DyadlabError(
            f"{server} can't honour {' or '.join(changed)}, so a variant can't change it there. "
            "Leave the variant out, or keep it to other `models`."
        )
    refused = [key for key in left if getattr(sampler, key) != OFF[key]]
    if refused and not model.accept_server_sampler:
        off = ", ".join(f"{key}: {OFF[key]:g}" for key in refused)
        raise DyadlabError(
            f"{server} can't honour {' or '.join(refused)}. Set `sampler: {{{off}}}`, or give the "
            "model `accept_server_sampler: true` to play with the server's own values and have "
            "that recorded."
        )


def sampler_fields(model: Model, sampler: Sampler) -> Fields:
    """Return a request's fields for the sampler, without those that the server assumes anyway."""
    vendor, left = model.vendor, left_to_server(model, sampler)
    fields = {}
    for key in vendor.sampler:
        value = getattr(sampler, key)
        is_off = value == OFF.get(key)
        if key not in left and not (is_off and key in vendor.off_by_default):
            fields[key] = vendor.off_values.get(key, value) if is_off else value
    return fields | vendor.fixed_sampler


def scoring_fields(model: Model, continuing: bool) -> Fields:
    """Return the fields that ask for the likeliest next tokens, of a new answer or a begun one."""
    vendor = model.vendor
    # With the sampler off, they are raw whether a server reports them before or after it.
    fields = sampler_fields(model, Sampler(temperature=1, top_k=0)) | vendor.scoring
    if continuing:
        fields |= vendor.continuation or {}
    if vendor.logprobs == "count":
        return fields | {"logprobs": TOP_LOGPROBS}
    return fields | {"logprobs": True, "top_logprobs": TOP_LOGPROBS}
