"""Requests that are answered together: which of them share a row of logits, step by step."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from dyadlab.engines.base import Request
from dyadlab.engines.local.backend import Editable, Feed
from dyadlab.engines.local.sampler import Logits, Tokens
from dyadlab.engines.local.slots import Slots

Rows = list[list[int]]  # for each row of logits, the requests that it answers


class Batch:
    """Requests in their slots. Equal prompts share one, and fork it when their replies part."""

    def __init__(self, slots: Slots, requests: Sequence[Request], prompts: list[Tokens]) -> None:
        self.slots, self.requests, self.prompts = slots, requests, prompts
        self.written: list[list[int]] = [[] for _ in requests]
        # Equal chats have the very same array, which is quicker to tell than equal tokens.
        groups = _grouped((id(prompt), index) for index, prompt in enumerate(prompts))
        assigned = self.assign(groups)
        self.slot_of = {index: slot for group, slot in zip(groups, assigned) for index in group}
        self._spare = slots.spare(set(assigned))

    def assign(self, groups: Rows) -> list[int]:
        """Return a slot for each group of equal prompts."""
        agents = [[self.requests[index].place.agent for index in group] for group in groups]
        return self.slots.assign([self.prompts[group[0]] for group in groups], agents)

    def next_logits(self, going: Iterable[int]) -> Iterator[tuple[Rows, Logits]]:
        """Yield the logits after what these requests have written so far, a pass at a time."""
        feeds: dict[int, Tokens] = {}
        requests_in: dict[int, list[int]] = {}
        for group in _grouped(((self.slot_of[i], *self.written[i][-1:]), i) for i in going):
            slot, written = self.slot_of[group[0]], self.written[group[0]]
            if slot in feeds:
                source, slot = slot, self._spare.pop()
                self.slots.copy(source, slot, len(self.slots.held[source]))
                self.slot_of |= dict.fromkeys(group, slot)
            feeds[slot] = np.array(written[-1:], np.int32) if written else self._unseen(group[0])
            requests_in[slot] = group
        rows = [requests_in[slot] for slot in sorted(feeds)]
        return by_pass(rows, self.slots.extend(feeds))

    def rewrite(self, indices: Iterable[int], reply: Sequence[int]) -> None:
        """Put these tokens in place of some replies, which have had all but the last of them."""
        for index in indices:
            self.slots.truncate(self.slot_of[index], len(self.prompts[index]) + len(reply) - 1)
            self.written[index] = list(reply)

    def history(self, index: int) -> Tokens:
        """Return a request's prompt and reply, as far as the last logits."""
        return self.slots.held[self.slot_of[index]]

    def finish(self) -> None:
        """Note where each agent's chat lies, for its next turn."""
        self.slots.slot_of |= {self.requests[i].place.agent: s for i, s in self.slot_of.items()}

    def _unseen(self, index: int) -> Tokens:
        return self.prompts[index][len(self.slots.held[self.slot_of[index]]) :]


class EditedBatch(Batch):
    """Requests with edits. The cache holds each prompt without its last token, and nothing more.

    So one slot serves any number of edits, and nothing that an edit touched can be reused.
    """

    def __init__(self, slots: Slots, requests: Sequence[Request], prompts: list[Tokens]) -> None:
        super().__init__(slots, requests, prompts)
        assert isinstance(slots.backend, Editable)
        self.backend = slots.backend
        one_request_in = {slot: index for index, slot in self.slot_of.items()}
        unseen = {slot: self._unseen(index)[:-1] for slot, index in one_request_in.items()}
        slots.prefill({slot: tokens for slot, tokens in unseen.items() if len(tokens)})

    def feed(self, index: int) -> Feed:
        prompt, edit = self.prompts[index], self.requests[index].edit
        tokens = np.array([prompt[-1], *self.written[index]], np.int32)
        return Feed(self.slot_of[index], len(prompt) - 1, tokens, edit)

    def next_logits(self, going: Iterable[int]) -> Iterator[tuple[Rows, Logits]]:
        # By slot, since the edits in one pass share the layers below them.
        rows = _grouped(
            ((self.slot_of[i], self.requests[i].edit, *self.written[i]), i)
            for i in sorted(going, key=self.slot_of.__getitem__)
        )
        feeds = [self.feed(group[0]) for group in rows]
        self.slots.evaluated += sum(len(feed.tokens) for feed in feeds)
        return by_pass(rows, self.backend.branch(feeds))

    def history(self, index: int) -> Tokens:
        return np.concatenate([self.prompts[index], np.array(self.written[index], np.int32)])


def _grouped(keyed: Iterable[tuple[Hashable, int]]) -> Rows:
    groups = defaultdict(list)
    for key, index in keyed:
        groups[key].append(index)
    return list(groups.values())


def flattened(rows: Rows) -> tuple[list[int], list[int]]:
    """Return each request's row, and each request's index."""
    numbers = [number for number, group in enumerate(rows) for _ in group]
    return numbers, [index for group in rows for index in group]


def by_pass(rows: Rows, passes: Iterable[Logits]) -> Iterator[tuple[Rows, Logits]]:
    """Pair each pass's logits with as many of the rows."""
    rest = iter(rows)
    for logits in passes:
        yield list(islice(rest, logits.shape[0])), logits
