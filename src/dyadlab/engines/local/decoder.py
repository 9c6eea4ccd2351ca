"""Writing a batch's replies, a token at a time."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from dyadlab.engines.base import Reply
from dyadlab.engines.local.backend import RunsAhead
from dyadlab.engines.local.batch import Batch, EditedBatch, Rows, flattened
from dyadlab.engines.local.chat import ChatFormat
from dyadlab.engines.local.sampler import NO_TOKEN, Logits, Sample, sample
from dyadlab.errors import DyadlabError
from dyadlab.study.config import Sampler

Passes = Iterable[tuple[Rows, Logits]]


class NotNumbersError(DyadlabError):
    def __init__(self, model: str) -> None:
        super().__init__(
            f"{model} gave logits that are not numbers. Its weights are damaged, "
            "or overflow at this precision; try another quantization."
        )


class _Drawn(NamedTuple):
    """The next token of each request that one pass answered."""

    indices: list[int]
    sample: Sample
    shares_rows: bool  # equal chats have one slot, which they must fork if their tokens differ


class Decoder:
    """Samples tokens into a batch's `written` until every reply has ended.

    On a GPU each step is queued before the tokens of the last have reached the host, so that the
    GPU never waits for Python. A reply that turns out to have ended then costs one more token.
    """

    def __init__(self, batch: Batch, format: ChatFormat, sampler: Sampler) -> None:
        self.batch, self.format, self.sampler = batch, format, sampler
        self._replies: dict[int, Reply] = {}
        self._going = set(range(len(batch.requests)))
        self._step = 0

    def run(self, passes: Passes) -> list[Reply]:
        """Write every reply to its end, given the logits after the prompts."""
        while self._going:
            drawn = [self._draw(rows, logits) for rows, logits in passes]
            if ahead := self._rows_to_run_ahead(drawn):
                passes = self._accept_during_next_step(drawn[0], ahead)
            else:
                for each in drawn:
                    self._accept(each)
                passes = self.batch.next_logits(sorted(self._going)) if self._going else []
            self._step += 1
        return [self._replies[index] for index in range(len(self.batch.requests))]

    def _draw(self, rows: Rows, logits: Logits) -> _Drawn:
        row_of, indices = flattened(rows)
        histories = (self.batch.history(group[0]) for group in rows)
        draws = np.array([self.batch.requests[index].place.draw(self._step) for index in indices])
        tokens = sample(logits, histories, self.sampler, np.array(row_of), draws)
        return _Drawn(indices, tokens, shares_rows=len(indices) > len(rows))

    def _rows_to_run_ahead(self, drawn: list[_Drawn]) -> list[int]:
        """List the rows whose replies may go on, or none if the next step needs their tokens."""
        backend = self.batch.slots.backend
        if not (isinstance(backend, RunsAhead) and backend.runs_ahead):
            return []
        if isinstance(self.batch, EditedBatch) or len(drawn) > 1 or drawn[0].shares_rows:
            return []
        indices = enumerate(drawn[0].indices)
        return [row for row, index in indices if index in self._going and self._has_room(index)]

    def _accept_during_next_step(self, drawn: _Drawn, rows: list[int]) -> Passes:
        indices = [drawn.indices[row] for row in rows]
        slots = [self.batch.slot_of[index] for index in indices]
        logits = self.batch.slots.run_ahead(slots, drawn.sample, rows)
        going = set(self._going)
        self._accept(drawn)
        for index in sorted(going - self._going):
            self.format.anticipate(self.batch.requests[index].chat, self._replies[index].text)
        return [([[index] for index in indices], logits)]

    def _accept(self, drawn: _Drawn) -> None:
        for index, token in zip(drawn.indices, drawn.sample.read().tolist()):
            if token == NO_TOKEN:
                raise NotNumbersError(self.format.name)
            if index in self._going:
                self._write(index, token)

    def _write(self, index: int, token: int) -> None:
        """Add a token to a reply, which may end with it."""
        if self.format.ends_reply(token):
            self._end(index, truncated=False)
            return
        written, is_enough = self.batch.written[index], self.batch.requests[index].is_enough
        written.append(token)
        says_enough = is_enough and is_enough(self.format.reply(written))
        if says_enough or self.format.ends_at_tag(written):
            self._end(index, truncated=False)
        elif not self._has_room(index):
            self._end(index, truncated=True)

    def _end(self, index: int, truncated: bool) -> None:
        self._going.remove(index)
        self._replies[index] = Reply(self.format.reply(self.batch.written[index]), truncated)

    def _has_room(self, index: int) -> bool:
        return self._step + 1 < self.batch.requests[index].max_tokens
