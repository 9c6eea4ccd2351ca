"""Reading the probability of each label off a batch's logits, be it one token or more."""

import hashlib
from collections.abc import Sequence

import numpy as np

from dyadlab.engines.base import Score
from dyadlab.engines.local.batch import Batch, Rows, flattened
from dyadlab.engines.local.sampler import Indices, Logits, Tokens, penalize, penalized, window
from dyadlab.study.config import Sampler

Prefix = tuple[int, ...]
ROOT: Prefix = ()
_OFF_PATH = -1


class LabelTree:
    """Labels by the tokens that they begin with. One row of logits serves all under a prefix."""

    def __init__(self, answers: Sequence[Prefix]) -> None:
        self.size, self.depth = len(answers), max(map(len, answers))
        # After each prefix: every label's next token, if the label begins so.
        self.next_tokens: dict[Prefix, list[int]] = {}
        for index, tokens in enumerate(answers):
            for length, token in enumerate(tokens):
                self.next_tokens.setdefault(tokens[:length], [_OFF_PATH] * self.size)[index] = token
        self.parting = next(tokens for tokens in zip(*answers) if len(set(tokens)) > 1)


class LabelReader:
    """Adds up the log-probabilities of whole labels, for each request of a batch."""

    def __init__(self, batch: Batch, trees: Sequence[LabelTree], sampler: Sampler) -> None:
        self.batch, self.trees, self.sampler = batch, trees, sampler
        shape = len(trees), max(tree.size for tree in trees)
        self._raw, self._penalized = np.zeros(shape), np.zeros(shape)
        self._censored, self._first_total = np.zeros(shape, bool), np.zeros(len(trees))
        # Under edits, thousands of requests may have the very same prompt.
        distinct = {id(prompt): prompt for prompt in batch.prompts}
        facts = {key: (_hash(p), set(window(p, sampler).tolist())) for key, p in distinct.items()}
        self._hashes, self._recent = zip(*(facts[id(prompt)] for prompt in batch.prompts))

    def read_all(self) -> None:
        """Visit every prefix, each after the one that it extends, with one more token a visit."""
        for prefix in sorted({prefix for tree in set(self.trees) for prefix in tree.next_tokens}):
            going = [index for index, tree in enumerate(self.trees) if prefix in tree.next_tokens]
            if prefix:
                self.batch.rewrite(going, prefix)
            for rows, logits in self.batch.next_logits(going):
                self.read(prefix, rows, logits)

    def read(self, prefix: Prefix, rows: Rows, logits: Logits) -> None:
        """Take in the logits after a prefix. Those at the root are left as they are, to sample."""
        row_numbers, indices = flattened(rows)
        tokens = self._next_tokens(prefix, indices)
        on_path, asked = tokens != _OFF_PATH, (np.array(row_numbers), tokens.clip(0))
        raw, log_total, censored = logits.labels(*asked)
        if prefix == ROOT:  # where the total is the same for all labels, and cancels in a draw
            self._first_total[indices] = log_total
            seen = [[t in self._recent[i] for t in row] for i, row in zip(indices, tokens.tolist())]
            lowered = np.where(seen, penalized(raw, self.sampler.repeat_penalty), raw)
        else:
            raw = lowered = (raw - log_total[:, None]).astype(np.float32)
        if prefix != ROOT and self.sampler.repeat_penalty != 1:
            penalize(logits, (self.batch.history(group[0]) for group in rows), self.sampler)
            after = logits.labels(*asked)
            lowered = after.raw - after.log_total[:, None]
        self._raw[indices] += np.where(on_path, raw, 0)
        self._penalized[indices] += np.where(on_path, lowered, 0)
        self._censored[indices] |= censored & on_path

    def _next_tokens(self, prefix: Prefix, indices: Sequence[int]) -> Indices:
        width = self._raw.shape[1]
        rows = (self.trees[index].next_tokens[prefix] for index in indices)
        return np.array([row + [_OFF_PATH] * (width - len(row)) for row in rows])

    def scores(self) -> list[Score]:
        log_chances = self._raw - self._first_total[:, None]
        is_label = np.arange(self._raw.shape[1]) < np.array([[tree.size] for tree in self.trees])
        masses = np.exp(np.where(is_label, log_chances, -np.inf)).sum(1).clip(max=1).tolist()
        raw, whole, lowered = self._raw.tolist(), log_chances.tolist(), self._penalized.tolist()
        is_censored = list(map(any, self._censored.tolist()))
        return [
            Score(
                logits=tuple((raw if tree.depth == 1 else whole)[index][: tree.size]),
                label_mass=masses[index],
                censored=is_censored[index],
                prompt_hash=self._hashes[index],
                penalized=tuple(lowered[index][: tree.size]),
                in_window=tuple(token in self._recent[index] for token in tree.parting),
            )
            for index, tree in enumerate(self.trees)
        ]


def _hash(prompt: Tokens) -> str:
    return hashlib.sha256(prompt.astype("<i4").tobytes()).hexdigest()[:16]
