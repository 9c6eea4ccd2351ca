"""What a job will ask of servers, found by playing it against a stand-in that counts."""

import re
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from typing import Any, NamedTuple

from dyadlab.engines.base import Chat, Engine, Reply, Request, Score
from dyadlab.engines.server.labels import beginning_others
from dyadlab.engines.server.ledger import Tokens, Usage
from dyadlab.experiments.counterfactuals import Recording
from dyadlab.experiments.runner import Tick
from dyadlab.game.loop import play
from dyadlab.game.probe import estimate_tokens
from dyadlab.study.cell import Cell

_BUDGET_USED = 0.75  # by a message or a thought, on average
_ANSWER_TOKENS = 2  # a label, and the end of the turn
_SENTENCE = "I say that we both keep to the plan and do well by it."  # about a token a word
_DIGIT = re.compile("[0-9]")
_MOST_DYADS = 100  # that are played, where matches differ in length


class Rehearsal(NamedTuple):
    """A job's requests: those of playing a cell, or of a `follow_up` on its recorded dyads."""

    cell: Cell
    follow_up: Callable[[Engine, Sequence[Recording], Tick], object] | None = None

    def usage(self, dyads: int) -> dict[str, Usage]:
        """Return what so many dyads will use of each served model, without its cost."""
        cell = self.cell
        if not any(model.url for model in cell.models.values()):
            return {}
        played = min(dyads, _MOST_DYADS) if cell.settings.continuation else 1
        counters = {name: _Counter(cell, dyads / played) for name in cell.models}
        recordings = [Recording(cell, play([(cell, dyad)], counters)) for dyad in range(played)]
        if self.follow_up:
            counters = {cell.name.model: _Counter(cell, dyads / played)}
            self.follow_up(counters[cell.name.model], recordings, lambda: None)
        return {name: each.usage for name, each in counters.items() if cell.models[name].url}


def labels_asked(cell: Cell, model: str) -> list[tuple[str, ...]]:
    """Return the sets of labels among which a model chooses in a cell's first rounds."""
    short = cell.model_copy(update={"settings": cell.settings.model_copy(update={"rounds": 2})})
    counters = {name: _Counter(short, 1) for name in cell.models}
    play([(short, dyad) for dyad in range(len(cell.presentations))], counters)
    return sorted(counters[model].labels)


class _Counter:
    """An engine that answers like a model, and counts each request `times` over."""

    def __init__(self, cell: Cell, times: float) -> None:
        self.usage, self._times = Usage(), times
        self._thinks = cell.settings.reasoning == "native"
        self.labels: set[tuple[str, ...]] = set()
        self._scored: set[tuple[object, ...]] = set()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        return list(map(self._reply, requests))

    def _reply(self, request: Request) -> Reply:
        if request.place.phase in ("message", "thought"):
            length = round(request.max_tokens * _BUDGET_USED)
            self._count(request, length)
            start = request.place.seat  # so that no two agents say the same
            words = islice(cycle(_SENTENCE.split()), start, start + length)
            return Reply(" ".join(words), truncated=False)
        if not (self._thinks and request.place.phase == "action"):  # which came with its thought
            self._count(request, _ANSWER_TOKENS)
        self.labels.add(request.labels)
        answers = request.labels or ("0",)
        return Reply(answers[int(request.place.draw() * len(answers))], truncated=False)

    def score(self, requests: Sequence[Request]) -> list[Score]:
        scores = []
        for request in requests:
            if (request.place, request.chat) not in self._scored:  # a job buys no reply twice
                self._scored.add((request.place, request.chat))
                for _ in range(1 + len(beginning_others(request.labels))):
                    self._count(request, 1)
            self.labels.add(request.labels)
            logits = (0.0,) * len(request.labels)
            scores.append(Score(logits, 1.0, False, ""))
        return scores

    def _count(self, request: Request, generated: int) -> None:
        # Games are full of numbers, and a number takes about a token more for each digit.
        digits = sum(len(_DIGIT.findall(message.content)) for message in request.chat)
        prompt = estimate_tokens(request.chat) + digits
        self.usage.add(Tokens(prompt, generated), times=self._times)

    def reserve(self, agents: int, longest: Chat, spare: int) -> int:
        return agents

    def reset(self) -> None:
        pass

    def provenance(self) -> dict[str, Any]:
        return {}
