"""The batched engine over a network in this process, be it llama.cpp's or Transformers'."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from math import ceil
from typing import Any, TypeVar

import numpy as np

from dyadlab.engines.base import Chat, Reply, Request, Score
from dyadlab.engines.interventions import Vector
from dyadlab.engines.local import labels
from dyadlab.engines.local.backend import Backend, Editable
from dyadlab.engines.local.batch import Batch, EditedBatch, Rows
from dyadlab.engines.local.chat import ChatFormat
from dyadlab.engines.local.decoder import Decoder, NotNumbersError
from dyadlab.engines.local.early_prefill import prefill_early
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
        of_phrases = self._score_whole_labels(requests)
        rest = [request for index, request in enumerate(requests) if index not in of_phrases]
        of_rest = iter(self._answer(rest, self._score, self._is_edited(rest)))
        return [of_phrases.get(index) or next(of_rest) for index in range(len(requests))]

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        acting = any(request.place.phase == "action" for request in requests)
        scores = self._score_whole_labels(requests) if acting else {}
        replies = self._answer(requests, self._generate, self._is_edited(requests), generating=True)
        return [r._replace(score=scores.get(index, r.score)) for index, r in enumerate(replies)]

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
        scores: dict[int, Score] = {}
        for rows, logits in batch.next_logits(range(len(batch.requests))):
            scores |= self._read_labels(batch, rows, logits)
        return [scores[index] for index in range(len(batch.requests))]

    def _read_labels(self, batch: Batch, rows: Rows, logits: Logits) -> dict[int, Score]:
        pairs = list(map(self._pair, batch.requests))
        return self._checked(labels.read_single_tokens(batch, rows, logits, pairs, self.sampler))

    def _score_whole_labels(self, requests: Sequence[Request]) -> dict[int, Score]:
        """Score the requests that have a label of several tokens, and return them by index.

        The labels take turns in an agent's slot, so they need no more room than a reply does.
        """
        asked = {
            index: request._replace(max_tokens=max(map(len, pair)))
            for index, request in enumerate(requests)
            if not labels.are_single_tokens(pair := self._pair(request))
        }

        def follow(side: int, batch: Batch) -> list[labels.Likelihood]:
            return labels.follow(batch, [self._pair(r)[side] for r in batch.requests], self.sampler)

        chosen = list(asked.values())
        of_first, of_second = (
            self._answer(chosen, partial(follow, side), self._is_edited(chosen), generating=True)
            for side in (0, 1)
        )
        scores = (
            labels.whole_score(prompt, self._pair(request), a, b, self.sampler)
            for prompt, request, a, b in zip(self._prompts(chosen), chosen, of_first, of_second)
        )
        return self._checked(zip(asked, scores))

    def _checked(self, scores: Iterable[tuple[int, Score]]) -> dict[int, Score]:
        """Return the scores by index, or raise if any holds what is not a number."""
        by_index = dict(scores)
        if not np.isfinite([(*s.logits, s.label_mass) for s in by_index.values()]).all():
            raise NotNumbersError(self.format.name)
        return by_index

    def _generate(self, batch: Batch) -> list[Reply]:
        scores: dict[int, Score] = {}

        def after_prompts() -> Iterator[tuple[Rows, Logits]]:
            for rows, logits in batch.next_logits(range(len(batch.requests))):
                if batch.requests[0].place.phase == "action":
                    scores.update(self._read_labels(batch, rows, logits))
                yield rows, logits

        replies = Decoder(batch, self.format, self.sampler).run(after_prompts())
        self._counts["generated"] += sum(map(len, batch.written))
        return [reply._replace(score=scores.get(index)) for index, reply in enumerate(replies)]

    def _pair(self, request: Request) -> labels.Pair:
        return self.format.label_pair(request.labels)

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
            taken.add(key := index if forking else prompt.tobytes())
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
