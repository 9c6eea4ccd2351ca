"""A block's first batch. Every block of a cell opens with the same prompts, one for each seat."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dyadlab.engines.base import Request
from dyadlab.engines.local.batch import Batch, Rows, by_pass
from dyadlab.engines.local.sampler import Logits, Tokens
from dyadlab.engines.local.slots import Slots


@dataclass
class Opening:
    """What an empty cache made of some prompts, kept in slots that nothing else uses."""

    slots: range
    prompts: list[bytes] = field(default_factory=list)
    logits: list[Logits] = field(default_factory=list)


class OpeningBatch(Batch):
    """A batch on an empty cache, which copies the last block's opening if its prompts are the same.

    A copy has the very bits of an evaluation, so a block still doesn't depend on the last.
    """

    def __init__(
        self, slots: Slots, requests: Sequence[Request], prompts: list[Tokens], opening: Opening
    ) -> None:
        self.opening = opening
        super().__init__(slots, requests, prompts)

    def assign(self, groups: Rows) -> list[int]:
        self._groups, prompts = groups, [self.prompts[group[0]] for group in groups]
        self._prompts = [prompt.tobytes() for prompt in prompts]
        if self._prompts != self.opening.prompts:
            return super().assign(groups)
        for slot, (kept, prompt) in enumerate(zip(self.opening.slots, prompts)):
            self.slots.backend.copy(kept, slot, len(prompt))
            self.slots.held[slot] = prompt
        return list(range(len(groups)))  # as an empty cache assigns them

    def next_logits(self, going: Iterable[int]) -> Iterator[tuple[Rows, Logits]]:
        opening = self.opening
        if any(self.written) or len(self._groups) > len(opening.slots):
            return super().next_logits(going)
        if self._prompts != opening.prompts:
            opening.logits = [logits.copy() for _, logits in super().next_logits(going)]
            opening.prompts = self._prompts
            for kept, (index, *_) in zip(opening.slots, self._groups):
                self.slots.backend.copy(self.slot_of[index], kept, len(self.prompts[index]))
        return by_pass(self._groups, (logits.copy() for logits in opening.logits))
