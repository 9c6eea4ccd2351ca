"""Evaluating a batch's first prompts on the GPU while the host still tokenizes the later ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from dyadlab.engines.base import Request
from dyadlab.engines.local.backend import RunsAhead
from dyadlab.engines.local.sampler import Tokens
from dyadlab.engines.local.slots import Slots, common_prefix

_FIRST_PASS_TOKENS = 1024  # few, since the GPU is idle until they are there
_REWRITTEN_TOKENS = 16  # the end of a reply may be trimmed, or be read back as other tokens


def prefill_early(
    slots: Slots, requests: Sequence[Request], prompts: Iterable[Tokens]
) -> list[Tokens]:
    """Collect the prompts, and meanwhile append to their slots those that just continue a chat.

    Such a chat has nothing more to share with others. The rest waits for the `Batch`, which sees
    all prompts at once, and so does every prompt's last token.
    """
    backend = slots.backend
    if not (isinstance(backend, RunsAhead) and backend.runs_ahead):
        return list(prompts)
    if len(requests) > len(slots.held):  # a slot might be overwritten before it is read
        return list(prompts)
    unshared = {slot for slot, agents in Counter(slots.slot_of.values()).items() if agents == 1}
    collected, waiting = [], {}
    sizes = _pass_sizes(backend.pass_tokens)
    room = next(sizes)
    for request, prompt in zip(requests, prompts, strict=True):
        collected.append(prompt)
        slot = slots.slot_of.get(request.place.agent)
        if slot is None or slot not in unshared or len(prompt) > slots.capacity:
            continue
        kept = common_prefix(prompt[:-1], slots.held[slot])
        if kept < len(slots.held[slot]) - _REWRITTEN_TOKENS or kept == len(prompt) - 1:
            continue
        unshared.remove(slot)
        slots.truncate(slot, kept)
        waiting[slot] = prompt[kept:-1][:room]
        room -= len(waiting[slot])
        if not room:
            slots.prefill(waiting)
            waiting, room = {}, next(sizes)
    return collected


def _pass_sizes(largest: int) -> Iterator[int]:
    """Yield sizes that grow slowly enough for each pass to be ready before the last has ended."""
    queued = 0
    while True:
        size = min(max(queued, _FIRST_PASS_TOKENS), largest)
        yield size
        queued += size
