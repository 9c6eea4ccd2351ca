"""Replies that can't be used. One costs its turn, and many stop the job."""

import json
import math
from collections import deque

from dyadlab.engines.server.completion import Completion
from dyadlab.engines.server.failures import NO_LOGPROBS
from dyadlab.study.models import NO_THINKING, Model
from dyadlab.thinking import holds_thought, without_thought

_LATEST = 32
_ENOUGH_TO_TELL = 8


class Unusable(Exception):
    """Its text becomes the turn's error."""


def lack_of_answer(completion: Completion, model: Model, may_be_thought: bool) -> str | None:
    """Say if a reply is all thought. In its text a scratchpad `may_be_thought` throughout."""
    text, has_thought = completion.text or "", completion.thought is not None
    if holds_thought(text) and not may_be_thought:
        text, has_thought = without_thought(text), True
    if text.strip() or not has_thought:
        return None
    return (
        "it spent its tokens on thought, and gave no answer. If it always does, give the model "
        f"`{_no_thinking(model)}`, or choose one whose thinking can be turned off. To let it "
        "think before its actions, set `reasoning: native`."
    )


def lack_of_text(completion: Completion) -> str | None:
    return "no text in the reply" if completion.text is None else None


def lack_of_logprobs(completion: Completion) -> str | None:
    """Say why no policy can be read off a reply, if none can."""
    if not completion.top_logprobs:
        return f"no log-probabilities in the reply. Does the model give any? {NO_LOGPROBS}"
    if any(math.isnan(logprob) for _, logprob in completion.top_logprobs):
        return "log-probabilities that are not numbers"
    return None


def _no_thinking(model: Model) -> str:
    """Return the line of a model's entry that turns its thinking off."""
    if not model.vendor.is_hosted:
        return NO_THINKING
    field, off, *_ = model.vendor.thinking
    return "request: " + json.dumps({field: off}).replace('"', "")


class LatestErrors:
    """The errors of a job's latest requests, with None for each that succeeded."""

    def __init__(self) -> None:
        self._errors: deque[str | None] = deque(maxlen=_LATEST)

    def add(self, error: str | None) -> None:
        self._errors.append(error)

    def are_too_many(self) -> bool:
        """Say whether the fault lies with the server or the study, and not with single requests."""
        # A server that has just broken shows as a run of failures, long before they are the most.
        return self._mostly_failed(_ENOUGH_TO_TELL) or self._mostly_failed(_LATEST)

    def spoil_batch(self, size: int) -> bool:
        """Say the same once a batch has ended, after which its failures would cost their dyads."""
        nothing_has_worked = len(self._errors) > 1 and all(self._errors)
        return nothing_has_worked or self._mostly_failed(size)

    def _mostly_failed(self, latest: int) -> bool:
        failed = [bool(error) for error in self._errors][-latest:]
        return sum(failed) >= _ENOUGH_TO_TELL and sum(failed) > len(failed) / 2

    def summary(self) -> tuple[str, str]:
        """Return how many failed, and the commonest error."""
        errors = [error for error in self._errors if error]
        count = f"{len(errors)} of the last {len(self._errors)} requests failed:"
        return count, max(errors, key=errors.count)
