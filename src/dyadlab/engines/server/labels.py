"""The probability of each whole label, from a server's lists of its likeliest next tokens.

A label of several tokens is followed through them, with a request for each prefix. One whose
tokens begin another, as "1" may begin "10", counts only where the turn then ends.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from dyadlab.engines.base import Score
from dyadlab.engines.server.completion import TopLogprobs
from dyadlab.errors import DyadlabError

_WORTH_A_REQUEST = math.log(0.001)
_LIKELY = math.log(0.01)
# llama-server lists a control token as empty text, and other servers by its name.
_END_OF_TURN = re.compile(r"|<[^<>\s]+>")


def beginning_others(labels: Sequence[str]) -> list[str]:
    """Return the labels with which another one begins."""
    return [a for a in labels if any(b != a and b.startswith(a) for b in labels)]


class LabelTree:
    """The labels of one answer, and the ways to them that a server has listed."""

    def __init__(
        self,
        labels: Sequence[str],
        top_after: Callable[[str], TopLogprobs],
        count_tokens: Callable[[str], int | None],
    ) -> None:
        """`top_after` lists the likeliest tokens after the start of an answer.

        `count_tokens` gives a text's length, or None for a server that can't continue an answer.
        """
        self._labels, self._top_after, self._count_tokens = labels, top_after, count_tokens
        self._need_an_end = list(filter(self._is_on_the_way_to_another, beginning_others(labels)))
        # A log-probability for each way to a label: "A" and " A" are two, and the same answer.
        self._listed: dict[str, list[float]] = defaultdict(list)
        self._bounded: dict[str, list[float]] = defaultdict(list)

    def score(self, prompt_hash: str) -> Score:
        self._walk("", 0.0, self._labels)
        ways = (self._listed.get(label) or self._bounded[label] for label in self._labels)
        logits = tuple(float(np.logaddexp.reduce(each)) for each in ways)
        mass = sum(math.exp(p) for each in self._listed.values() for p in each)
        return Score(logits, min(1.0, mass), len(self._listed) < len(self._labels), prompt_hash)

    def _is_on_the_way_to_another(self, label: str) -> bool:
        """Say whether it is so in tokens too. Some vocabularies have "10" as a token of its own."""
        if self._count_tokens(label) is None:
            raise _several_tokens(f"The label '{label}' begins another")
        return bool(self._longer_than(label, self._labels))

    def _longer_than(self, prefix: str, labels: Sequence[str]) -> list[str]:
        """Return the labels that begin with a prefix and have more tokens."""
        begun = (label for label in labels if label.startswith(prefix))
        count = self._count_tokens
        return [label for label in begun if (count(label) or 0) > (count(prefix) or 0)]

    def _walk(self, prefix: str, reached: float, labels: Sequence[str]) -> None:
        """Find the labels that go on from a prefix, whose log-probability is `reached`."""
        top = self._top_after(prefix)
        top = top[1:] if top[0] in top[1:] else top  # vLLM may list its sampled token twice
        whole = set()
        for token, logprob in top:
            if (label := self._completed(prefix, token)) in labels:
                self._listed[label].append(reached + logprob)
                whole.add(label)
        rest = [label for label in labels if label not in whole]
        followed: set[str] = set()
        for token, logprob in top:
            if not _END_OF_TURN.fullmatch(token):
                followed.update(self._follow(prefix + token, reached + logprob, rest))
        if unlisted := [label for label in rest if label not in followed]:
            for label in unlisted:
                self._bounded[label].append(reached + _bound(top, len(unlisted)))

    def _completed(self, prefix: str, token: str) -> str:
        """Return the text that is a whole answer once this token follows the prefix, if any."""
        if _END_OF_TURN.fullmatch(token):
            return prefix.strip()
        text = (prefix + token).strip()
        return "" if text in self._need_an_end else text

    def _follow(self, prefix: str, reached: float, labels: Sequence[str]) -> list[str]:
        """Go on to the labels that begin with a prefix, and return those that this accounts for."""
        text = prefix.lstrip()
        if not (begun := [label for label in labels if text and label.startswith(text)]):
            return []
        if self._count_tokens(text) is None:
            if reached > _LIKELY:
                raise _several_tokens(f"The label '{begun[0]}' seems to be several tokens")
            return []
        if not (longer := self._longer_than(text, begun)):
            return []
        if text in begun:  # a label that the end of the turn will close
            longer.append(text)
        if reached > _WORTH_A_REQUEST:
            self._walk(prefix, reached, longer)
        else:
            for label in longer:
                self._bounded[label].append(reached - math.log(len(longer)))
        return longer


def _bound(top: TopLogprobs, labels: int) -> float:
    """Return the log-probability of each of so many unlisted labels, by the paper's censoring rule.

    They share what the list leaves over, and none is likelier than the last token listed.
    """
    # vLLM puts the sampled token first, though it may rank far below the last.
    bound = min(logprob for _, logprob in top[1:] or top)
    unlisted = 1 - sum(math.exp(logprob) for _, logprob in top)
    if unlisted > 1e-6:  # any less is lost in the rounding of the listed ones
        return min(bound, math.log(unlisted / labels))
    return bound


def _several_tokens(problem: str) -> DyadlabError:
    return DyadlabError(
        f"{problem}, and this server reports only an answer's first token: it can't go on from "
        "there. Set `decoding: free`, or choose other `labels`."
    )
