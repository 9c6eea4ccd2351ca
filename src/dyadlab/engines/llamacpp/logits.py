"""Logits in host memory, as llama.cpp gives them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from math import ceil
from types import ModuleType
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from dyadlab.engines.base import TOP_LOGPROBS
from dyadlab.engines.local.sampler import Floats, Indices, LabelLogits, Tokens, penalized

T = TypeVar("T")
_LOGITS_PER_THREAD = 1_000_000
_FOLD = 32
_pool = cache(ThreadPoolExecutor)


class NumpyLogits(NamedTuple):
    values: Floats
    threads: int = 1

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def library(self) -> ModuleType:
        return np

    def copy(self) -> "NumpyLogits":
        return self._replace(values=self.values.copy())

    def put(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def fetch(self, values: NDArray[Any]) -> Callable[[], NDArray[Any]]:
        return lambda: values

    def labels(self, rows: Indices, tokens: Indices) -> LabelLogits:
        def read(part: slice) -> list[tuple[float, float]]:
            return [_total_and_floor(self.values[row]) for row in rows[part]]

        read_rows = [row for part in self._in_threads(len(rows), read) for row in part]
        (log_total, floor), raw = np.array(read_rows).T, self.values[rows[:, None], tokens]
        return LabelLogits(raw, log_total, floor[:, None] > raw)

    def penalize(self, rows: Indices, tokens: Tokens, penalty: float) -> None:
        self.values[rows, tokens] = penalized(self.values[rows, tokens], penalty)

    def top(self, k: int) -> tuple[Indices, NDArray[np.float64]]:
        parts = self._in_threads(len(self.values), lambda part: _top_k(self.values[part], k))
        tokens = np.concatenate(parts)
        values = np.take_along_axis(self.values, tokens, axis=1).astype(np.float64)
        order = np.lexsort((tokens, -values), axis=1)
        return np.take_along_axis(tokens, order, 1), np.take_along_axis(values, order, 1)

    def _in_threads(self, rows: int, work: Callable[[slice], T]) -> list[T]:
        """Do `work` on parts of the rows in threads, for which NumPy releases Python's lock."""
        threads = max(1, min(self.threads, self.values.size // _LOGITS_PER_THREAD))
        size = ceil(rows / threads)
        parts = [slice(start, start + size) for start in range(0, rows, size)]
        return list(_pool(self.threads).map(work, parts) if threads > 1 else map(work, parts))


def _total_and_floor(row: Floats) -> tuple[float, float]:
    """Return a row's log-sum-exp, and the lowest logit among its TOP_LOGPROBS highest."""
    top = row[_top_k(row[None], min(TOP_LOGPROBS, len(row)))[0]]
    peak = top.max()
    # Clipped, since exp is very slow on what would underflow.
    total = np.exp(np.maximum(row - peak, -80)).sum(dtype=np.float64)
    return float(peak + np.log(total)), float(top.min())


def _top_k(logits: Floats, k: int) -> Indices:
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
