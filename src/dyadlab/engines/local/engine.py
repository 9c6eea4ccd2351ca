"""The batched engine over a network in this process, be it llama.cpp's or Transformers'."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from math import ceil
from typing import Any, TypeVar

import numpy as np

from dyadlab.engines.base import Chat, Reply, Request, Score
from dyadlab.engines.interventions import Vector
from dyadlab.engines.local.backend import Backend, Editable
from dyadlab.engines.local.batch import Batch, EditedBatch, Rows
from dyadlab.engines.local.chat import ChatFormat
from dyadlab.engines.local.decoder import Decoder, NotNumbersError
from dyadlab.engines.local.early_prefill import prefill_early
from dyadlab.engines.local.labels import ROOT, LabelReader, LabelTree
from dyadlab.engines.local.opening_batch import Opening, OpeningBatch
from dyadlab.engines.local.sampler import Logits, Tokens
from dyadlab.engines.local.slots import Slots
from dyadlab.engines.memory import as_memory_error
from dyadlab.errors import DyadlabError
from dyadlab.study.config import Sampler

T = TypeVar("T")
_BUDGET_USED = 2 / 3  # a guess at how much of their budget replies take, on average


class LocalEngine:
    def __init__(
        self, backend: Backend, format: ChatFormat, sampler: Sampler, context_tokens: int = 8192
    ) -> None:
        self.backend, self.format, self.sampler = backend, format, sampler
        self.limit = min(context_tokens, backend.trained_tokens)
        self.slots = Slots(backend, 0, 0)
        self._opening = Opening(range(0))
        self._tree = cache(lambda labels: LabelTree(format.answers(labels)))
        self._counts = {"prompt": 0, "generated": 0}

    def reserve(self, agents: int, longest: Chat, spare: int) -> int:
        known = len(self.format.encode(longest))
        self._allocate(agents, known + spare, expected=known + round(_BUDGET_USED * spare))
        return len(self.slots.held)

    def release(self) -> None:
        """Shrink the cache to next to nothing, so that another model can have its memory."""
        self._allocate(1, 1, expected=1)

    def reset(self) -> None:
        self.slots.clear()
        self.format.forget()
        self._counts = dict.fromkeys(self._counts, 0)
        self.backend.padding = 0

    def provenance(self) -> dict[str, Any]:
        counts = {"evaluated": self.slots.evaluated, "padding": self.backend.padding}
        return self.backend.provenance() | {"tokens": self._counts | counts}

    def score(self, requests: Sequence[Request]) -> list[Score]:
        # Labels take turns in an agent's slot, so they need no more room than a reply does.
        if several := self._has_long_labels(requests):
            requests = [r._replace(max_tokens=self._tree(r.labels).depth) for r in requests]
        return self._answer(requests, self._score, self._is_edited(requests), generating=several)

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        is_action = any(request.place.phase == "action" for request in requests)
        # The first token's logits give the policy for nothing, if each label is one token.
        scores = self.score(requests) if is_action and self._has_long_labels(requests) else []
        work = partial(self._generate, with_scores=is_action and not scores)
        replies = self._answer(requests, work, self._is_edited(requests), generating=True)
        return [r._replace(score=score) for r, score in zip(replies, scores)] or replies

    def residuals(self, requests: Sequence[Request]) -> Vector:
        """Return the residual stream at each prompt's last token, as requests × layers × width."""

        def read(batch: Batch) -> list[Vector]:
            assert isinstance(batch, EditedBatch)
            return list(batch.backend.residuals([*map(batch.feed, range(len(batch.requests)))]))

        return np.stack(self._answer(requests, read, edited=True))

    def _answer(
        self,
        requests: Sequence[Request],
        work: Callable[[Batch], list[T]],
        edited: bool,
        generating: bool = False,
    ) -> list[T]:
        """Return what `work` makes of each request, in batches that the slots can hold.

        Equal requests are answered once. Ablation arms make them until their play parts.
        """
        numbers: dict[Request, int] = {}
        order = [numbers.setdefault(request, len(numbers)) for request in requests]
        distinct = list(numbers)
        answers: list[T] = []
        with as_memory_error(self.backend.out_of_memory):
            prompts = self._encode(distinct, generating)
            for part in self._parts(prompts, forking=generating and not edited):
                batch = self._batch(distinct[part], prompts[part], edited)
                answers += work(batch)
                batch.finish()
        return [answers[number] for number in order]

    def _batch(self, requests: list[Request], prompts: list[Tokens], edited: bool) -> Batch:
        if edited:
            return EditedBatch(self.slots, requests, prompts)
        if any(map(len, self.slots.held)):
            return Batch(self.slots, requests, prompts)
        return OpeningBatch(self.slots, requests, prompts, self._opening)

    def _score(self, batch: Batch) -> list[Score]:
        reader = self._reader(batch)
        reader.read_all()
        return self._checked(reader.scores())

    def _generate(self, batch: Batch, with_scores: bool) -> list[Reply]:
        reader = self._reader(batch) if with_scores else None

        def after_prompts() -> Iterator[tuple[Rows, Logits]]:
            for rows, logits in batch.next_logits(range(len(batch.requests))):
                if reader:
                    reader.read(ROOT, rows, logits)
                yield rows, logits

        replies = Decoder(batch, self.format, self.sampler).run(after_prompts())
        self._counts["generated"] += sum(map(len, batch.written))
        if not reader:
            return replies
        return [r._replace(score=s) for r, s in zip(replies, self._checked(reader.scores()))]

    def _reader(self, batch: Batch) -> LabelReader:
        return LabelReader(batch, [self._tree(r.labels) for r in batch.requests], self.sampler)

    def _has_long_labels(self, requests: Sequence[Request]) -> bool:
        return any(self._tree(request.labels).depth > 1 for request in requests)

    def _checked(self, scores: list[Score]) -> list[Score]:
        if not np.isfinite([sum(score.logits) + score.label_mass for score in scores]).all():
            raise NotNumbersError(self.format.name)
        return scores

    def _prompts(self, requests: Sequence[Request]) -> Iterator[Tokens]:
        encode = cache(self.format.encode)
        return (encode(r.chat, None if r.place.phase == "thought" else r.thought) for r in requests)

    def _encode(self, requests: Sequence[Request], generating: bool) -> list[Tokens]:
        """Return the prompts, for which the cache then has room."""
        prompts = prefill_early(self.slots, requests, self._prompts(requests))
        self._counts["prompt"] += sum(map(len, prompts))
        lengths = [len(prompt) for prompt in prompts]
        if generating:
            lengths = [length + request.max_tokens for length, request in zip(lengths, requests)]
        if (needed := max(lengths, default=0)) > min(self.slots.capacity, self.limit):
            self._allocate(len(self.slots.held) or len(requests), needed, expected=needed)
        return prompts

    def _parts(self, prompts: list[Tokens], forking: bool) -> Iterator[slice]:
        """Cut the prompts into parts that the slots hold. Equal ones that may fork count apart."""
        start, taken = 0, set()
        for index, prompt in enumerate(prompts):
            taken.add(key := index if forking else id(prompt))
            if len(taken) > len(self.slots.held):
                yield slice(start, index)
                start, taken = index, {key}
        if prompts:
            yield slice(start, None)

    def _allocate(self, agents: int, tokens: int, expected: int) -> None:
        if tokens > self.limit:
            trained = self.backend.trained_tokens
            remedy = ", or raise `context_tokens`" if self.limit < trained else ""
            raise DyadlabError(
                f"A chat can reach {tokens:,} tokens, but the context of {self.format.name} holds "
                f"{self.limit:,}, and no prompt is ever cut. Lower `rounds`, `message_tokens` or "
                f"`reasoning_tokens`, set `memory`{remedy}."
            )
        capacity = ceil((tokens + 32) / 256) * 256  # llama.cpp's granularity, with room to pad
        before, self.slots = self.slots, Slots(self.backend, 0, 0)
        # Two more slots keep the opening, which only a CPU takes long to evaluate again.
        extra = 0 if self.backend.provenance()["gpu"] else 2
        with as_memory_error(self.backend.out_of_memory):
            total = self.backend.allocate(agents + extra, capacity, expected)
        count = max(total - extra, min(agents, 2))
        self.slots = Slots(self.backend, count, capacity)
        self._opening = Opening(range(count, total))
        self.slots.evaluated = before.evaluated

    def _is_edited(self, requests: Sequence[Request]) -> bool:
        """Say whether any request has an edit, and refuse one that the backend can't make."""
        layers = {request.edit.layer for request in requests if request.edit}
        for layer in layers:
            if not isinstance(self.backend, Editable):
                raise DyadlabError("llama.cpp can't edit activations. Use the torch backend.")
            if not 1 <= layer <= self.backend.depth:
                raise DyadlabError(
                    f"Layer {layer} is beyond {self.format.name}, which has {self.backend.depth}. "
                    "Change `activations: {layers: [...]}`."
                )
        return bool(layers)
