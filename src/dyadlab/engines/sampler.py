"""The sampler of both local engines, a whole batch at a time.

It has Ollama's order: repeat penalty (prompt included), top-k, top-p, min-p, temperature.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dyadlab.study.config import Sampler

Logits = NDArray[np.float32]
Tokens = NDArray[np.int32]
_FOLD = 32


def window(tokens: Tokens, sampler: Sampler) -> Tokens:
    return tokens[max(0, len(tokens) - sampler.repeat_last_n) :]


def penalized(logits: Logits, penalty: float) -> Logits:
    return np.where(logits > 0, logits / penalty, logits * penalty)


def top_k(logits: Logits, k: int) -> NDArray[np.intp]:
    """Each row's k likeliest tokens, in no order."""
    rows, size = logits.shape
    columns = size // _FOLD
    if columns <= k:
        return np.argpartition(logits, -k, axis=1)[:, -k:]
    # Fold each row into columns. The top k lie in the k columns with the highest peaks,
    # so one cheap pass spares partitioning the whole vocabulary.
    peaks = logits[:, : columns * _FOLD].reshape(rows, _FOLD, columns).max(axis=1)
    best = np.argpartition(peaks, -k, axis=1)[:, -k:]
    folded = (best[:, :, None] + columns * np.arange(_FOLD)).reshape(rows, -1)
    rest = np.broadcast_to(np.arange(columns * _FOLD, size), (rows, size % _FOLD))
    pool = np.concatenate([folded, rest], axis=1)
    chosen = np.argpartition(np.take_along_axis(logits, pool, axis=1), -k, axis=1)[:, -k:]
    return np.take_along_axis(pool, chosen, axis=1)


def distributions(
    logits: Logits, histories: Sequence[Tokens], sampler: Sampler
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Each row's candidates, likeliest first, and their cumulative probabilities.

    The penalty is written into `logits`.
    """
    if sampler.repeat_penalty != 1:
        windows = [window(tokens, sampler) for tokens in histories]
        seen = np.repeat(np.arange(len(windows)), list(map(len, windows))), np.concatenate(windows)
        logits[seen] = penalized(logits[seen], sampler.repeat_penalty)
    k = 1 if sampler.temperature == 0 else min(sampler.top_k or logits.shape[1], logits.shape[1])
    tokens = top_k(logits, k)
    values = np.take_along_axis(logits, tokens, axis=1).astype(np.float64)
    order = np.lexsort((tokens, -values), axis=1)
    tokens, values = np.take_along_axis(tokens, order, 1), np.take_along_axis(values, order, 1)
    values -= values[:, :1]
    relative = np.exp(values)
    kept = relative >= sampler.min_p
    if sampler.top_p < 1:
        likelier = np.cumsum(relative, axis=1) - relative
        kept &= likelier < sampler.top_p * relative.sum(axis=1, keepdims=True)
    cumulative = np.cumsum(np.exp(values / (sampler.temperature or 1)) * kept, axis=1)
    return tokens, cumulative / cumulative[:, -1:]
