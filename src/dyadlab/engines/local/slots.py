"""Which tokens each slot of a KV cache holds, and the least work that gets them there."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from dyadlab.engines.local.backend import Backend, Feed, RunsAhead
from dyadlab.engines.local.sampler import Logits, Sample, Tokens

EMPTY: Tokens = np.empty(0, np.int32)
_UNSEEN: Tokens = np.zeros(1, np.int32)  # stands for a token that only the device knows


def common_prefix(a: Tokens, b: Tokens) -> int:
    size = min(len(a), len(b))
    differ = a[:size] != b[:size]
    first = int(differ.argmax()) if size else 0
    return first if size and differ[first] else size


class Slots:
    def __init__(self, backend: Backend, count: int, capacity: int) -> None:
        self.backend, self.capacity = backend, capacity
        self.held = [EMPTY] * count
        self.slot_of: dict[Hashable, int] = {}  # where each agent's chat lies
        self.evaluated = 0
        # Sharing a prefix costs a pass and a copy, so a short one isn't worth it.
        self._worth_sharing = max(8, backend.pass_cost // 4)

    def clear(self) -> None:
        for slot in range(len(self.held)):
            self.truncate(slot, 0)
        self.slot_of.clear()
        self.evaluated = 0

    def truncate(self, slot: int, length: int) -> None:
        if length < len(self.held[slot]):
            self.backend.truncate(slot, length)
            self.held[slot] = self.held[slot][:length]

    def copy(self, source: int, target: int, length: int) -> None:
        self.backend.copy(source, target, length)
        self.held[target] = self.held[source][:length]

    def spare(self, busy: set[int]) -> list[int]:
        """List the slots that may be overwritten. Last come those that no agent will return to."""
        expected = set(self.slot_of.values())
        idle = (slot for slot in range(len(self.held)) if slot not in busy)
        return sorted(idle, key=lambda slot: (slot in expected, slot), reverse=True)

    def assign(self, prompts: Sequence[Tokens], agents: Sequence[Sequence[Hashable]]) -> list[int]:
        """Give each distinct prompt a slot that holds as much of it as can be had or shared."""
        last_slots = [[self.slot_of.pop(a) for a in group if a in self.slot_of] for group in agents]
        slots = self._place(prompts, self._best_matches(prompts, last_slots))
        targets = {slots[index]: prompt for index, prompt in enumerate(prompts)}
        for slot, prompt in targets.items():
            self.truncate(slot, common_prefix(prompt[:-1], self.held[slot]))
        while self._share(targets):
            pass
        return list(targets)

    def _best_matches(
        self, prompts: Sequence[Tokens], last_slots: Sequence[Sequence[int]]
    ) -> list[tuple[int, int]]:
        """Return for each prompt how many of its tokens the best slot holds, and that slot."""
        by_text = sorted((tokens.tobytes(), slot) for slot, tokens in enumerate(self.held))
        matches = []
        for prompt, last in zip(prompts, last_slots):
            # In sorted order, the longest common prefix is with a neighbour.
            at = bisect_left(by_text, (prompt.tobytes(), 0))
            near = [*dict.fromkeys(last), *(slot for _, slot in by_text[max(0, at - 1) : at + 1])]
            lengths = [common_prefix(prompt[:-1], self.held[slot]) for slot in near]
            # Another slot has to be much better than the agent's own to be worth a copy.
            gain = [
                length + self._worth_sharing if slot in last else length
                for length, slot in zip(lengths, near)
            ]
            best = gain.index(max(gain))
            matches.append((lengths[best], near[best]))
        return matches

    def _place(
        self, prompts: Sequence[Tokens], matches: Sequence[tuple[int, int]]
    ) -> dict[int, int]:
        """Return each prompt's slot by its index: its match if that is free, or else a copy."""
        expected = set(self.slot_of.values())
        slots: dict[int, int] = {}
        busy: set[int] = set()
        for index in sorted(range(len(prompts)), key=lambda index: -matches[index][0]):
            length, source = matches[index]
            if length and source not in busy and source not in expected:
                slots[index] = source
                busy.add(source)
        spare = self.spare(busy)
        for index, prompt in enumerate(prompts):
            if index not in slots:
                slots[index], source = spare.pop(), matches[index][1]
                length = common_prefix(prompt[:-1], self.held[source])
                if length > common_prefix(prompt, self.held[slots[index]]) + self._worth_sharing:
                    self.copy(source, slots[index], length)
        return slots

    def _share(self, targets: Mapping[int, Tokens]) -> bool:
        """Evaluate once what several prompts have next in common. False if there is nothing."""
        groups = defaultdict(list)
        for slot, prompt in targets.items():
            end = len(self.held[slot]) + self._worth_sharing
            if end < len(prompt):
                groups[prompt[:end].tobytes()].append(slot)
        shared = [sorted(group) for group in groups.values() if len(group) > 1]
        feeds = {}
        for leader, *followers in shared:
            prompt = targets[leader]
            end = min(common_prefix(prompt[:-1], targets[slot][:-1]) for slot in followers)
            feeds[leader] = prompt[len(self.held[leader]) : end]
        self.prefill(feeds)
        for leader, *followers in shared:
            for slot in followers:
                self.copy(leader, slot, len(self.held[leader]))
        return bool(shared)

    def prefill(self, tokens: Mapping[int, Tokens]) -> None:
        """Append tokens to slots."""
        for _ in self.extend(tokens, read=False):
            pass

    def extend(self, tokens: Mapping[int, Tokens], read: bool = True) -> Iterator[Logits]:
        """Append tokens to slots, and yield each pass's logits, in the order of the slots."""
        feeds = [Feed(slot, len(self.held[slot]), tokens[slot]) for slot in sorted(tokens)]
        self._record(tokens)
        return self.backend.extend(feeds, read)

    def run_ahead(self, slots: Sequence[int], sample: Sample, rows: Sequence[int]) -> Logits:
        """Append these rows of a sample to slots, and wait for it only once that is under way."""
        assert isinstance(self.backend, RunsAhead)
        feeds = [Feed(slot, len(self.held[slot]), _UNSEEN) for slot in slots]
        logits = self.backend.step(feeds, sample.tokens, rows)
        self._record(dict(zip(slots, sample.read()[rows, None].astype(np.int32))))
        return logits

    def _record(self, tokens: Mapping[int, Tokens]) -> None:
        for slot, more in tokens.items():
            self.held[slot] = np.concatenate([self.held[slot], more])
        self.evaluated += sum(map(len, tokens.values()))
