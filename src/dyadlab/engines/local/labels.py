"""Reading the probability of two labels off a batch's logits, be they one token each or more."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dyadlab.engines.base import Score
from dyadlab.engines.local.batch import Batch, Rows, flattened
from dyadlab.engines.local.sampler import Logits, Tokens, penalize, penalized, window
from dyadlab.study.config import Sampler

Label = tuple[int, ...]  # its tokens
Pair = tuple[Label, Label]


class Likelihood(NamedTuple):
    """How likely one whole label is."""

    raw: float  # the sum of its tokens' log-probabilities
    penalized: float  # the same, with the repeat penalty applied at every token
    censored: bool


def read_single_tokens(
    batch: Batch, rows: Rows, logits: Logits, pairs: Sequence[Pair], sampler: Sampler
) -> Iterator[tuple[int, Score]]:
    """Yield the index and score of each of the rows' requests whose labels are one token each."""
    row, indices = flattened(rows)
    keys = {i: (n, pairs[i]) for n, i in zip(row, indices) if are_single_tokens(pairs[i])}
    if not (asked := list(dict.fromkeys(keys.values()))):
        return
    # First what needs no logits, which a GPU may still be computing.
    prompts = [batch.prompts[rows[number][0]] for number, _ in asked]
    hashes = list(map(_hash, prompts))
    seen = [_in_window(prompt, pair, sampler) for prompt, (_, pair) in zip(prompts, asked)]
    tokens = np.array([a + b for _, (a, b) in asked])
    raw, mass, censored = logits.labels(np.array([number for number, _ in asked]), tokens)
    lowered = np.where(seen, penalized(raw, sampler.repeat_penalty), raw)
    scores = {
        key: Score(
            logits=tuple(raw[at].tolist()),
            label_mass=min(float(mass[at]), 1.0),
            censored=bool(censored[at]),
            prompt_hash=hashes[at],
            penalized=tuple(lowered[at].tolist()),
            in_window=seen[at],
        )
        for at, key in enumerate(asked)
    }
    yield from ((index, scores[key]) for index, key in keys.items())


def are_single_tokens(pair: Pair) -> bool:
    return len(pair[0]) == len(pair[1]) == 1


def follow(batch: Batch, labels: Sequence[Label], sampler: Sampler) -> list[Likelihood]:
    """Make each request answer with its label, a token at a time, and see how likely that was."""
    sums, censored = np.zeros((len(labels), 2)), np.zeros(len(labels), bool)
    for step in range(max(map(len, labels))):
        going = [index for index, label in enumerate(labels) if step < len(label)]
        for rows, logits in batch.next_logits(going):
            row, indices = flattened(rows)
            # Each token is read as a pair with itself, and so has half of the pair's mass.
            twice = np.array(row), np.array([[labels[index][step]] * 2 for index in indices])
            raw = lowered = logits.labels(*twice)
            if sampler.repeat_penalty != 1:
                penalize(logits, (batch.history(group[0]) for group in rows), sampler)
                lowered = logits.labels(*twice)
            chances = np.stack([raw.mass, lowered.mass], axis=1) / 2
            sums[indices] += np.log(np.maximum(chances, np.finfo(float).tiny))
            censored[indices] |= raw.censored
        for index in going:
            batch.written[index].append(labels[index][step])
    return list(map(Likelihood, *sums.T.tolist(), censored.tolist()))


def whole_score(
    prompt: Tokens, pair: Pair, a: Likelihood, b: Likelihood, sampler: Sampler
) -> Score:
    return Score(
        logits=(a.raw, b.raw),
        label_mass=float(np.minimum(np.exp([a.raw, b.raw]).sum(), 1)),
        censored=a.censored or b.censored,
        prompt_hash=_hash(prompt),
        penalized=(a.penalized, b.penalized),
        in_window=_in_window(prompt, pair, sampler),
    )


def _in_window(prompt: Tokens, pair: Pair, sampler: Sampler) -> tuple[bool, bool]:
    """Say whether the penalty's window holds the tokens at which the two labels part."""
    a, b = next((a, b) for a, b in zip(*pair) if a != b)
    recent = window(prompt, sampler).tolist()
    return a in recent, b in recent


def _hash(prompt: Tokens) -> str:
    return hashlib.sha256(prompt.astype("<i4").tobytes()).hexdigest()[:16]
