"""The sampler of both local engines, a whole batch at a time.

It has Ollama's order: repeat penalty (prompt included), top-k, top-p, min-p, temperature.
It computes where the logits lie, with the functions that NumPy and PyTorch have in common.
"""

from collections.abc import Callable, Iterable
from types import ModuleType
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from dyadlab.study.config import Sampler

Floats = NDArray[np.float32]
Indices = NDArray[np.intp]
Tokens = NDArray[np.int32]
Array = Any  # of the library that holds the logits, and on their device
NO_TOKEN = -1


class LabelLogits(NamedTuple):
    raw: Floats  # of some tokens in each row
    log_total: NDArray[np.float64]  # of the row: a logit minus this is a log-probability
    censored: NDArray[np.bool_]  # for each token: it is not among the TOP_LOGPROBS likeliest


class Sample(NamedTuple):
    """Tokens that a GPU may not have drawn yet."""

    tokens: Array
    read: Callable[[], Indices]  # waits for them; NO_TOKEN where the logits were not numbers


class Logits(Protocol):
    """Rows of logits, wherever they lie. Only the little that is asked for leaves there."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def library(self) -> ModuleType:
        """NumPy or PyTorch."""

    def copy(self) -> "Logits": ...

    def put(self, values: NDArray[Any]) -> Array:
        """Send an array to where the logits lie."""

    def fetch(self, values: Array) -> Callable[[], NDArray[Any]]:
        """Start to bring an array to the host, and return a function that waits for it."""

    def labels(self, rows: Indices, tokens: Indices) -> LabelLogits:
        """Read some tokens in each of these rows."""

    def penalize(self, rows: Indices, tokens: Tokens, penalty: float) -> None:
        """Apply the repeat penalty in place, once to each entry however often it is named."""

    def top(self, k: int) -> tuple[Array, Array]:
        """Rank each row's k likeliest tokens, ties by token, and give their logits in float64."""


def window(tokens: Tokens, sampler: Sampler) -> Tokens:
    return tokens[max(0, len(tokens) - sampler.repeat_last_n) :]


def penalized(logits: Floats, penalty: float) -> Floats:
    return np.where(logits > 0, logits / penalty, logits * penalty)


def penalize(logits: Logits, histories: Iterable[Tokens], sampler: Sampler) -> None:
    """Apply the repeat penalty to each row, in place."""
    windows = [window(tokens, sampler) for tokens in histories]
    rows = np.repeat(np.arange(len(windows)), list(map(len, windows)))
    logits.penalize(rows, np.concatenate(windows), sampler.repeat_penalty)


def distributions(
    logits: Logits, histories: Iterable[Tokens], sampler: Sampler
) -> tuple[Array, Array]:
    """Return each row's candidates, likeliest first, and their cumulative probabilities.

    The penalty is written into `logits`.
    """
    if sampler.repeat_penalty != 1:
        penalize(logits, histories, sampler)
    size, exp = logits.shape[1], logits.library.exp
    tokens, values = logits.top(1 if sampler.temperature == 0 else min(sampler.top_k or size, size))
    values = values - values[:, :1]
    relative = exp(values)
    kept = relative >= sampler.min_p
    if sampler.top_p < 1:
        likelier = relative.cumsum(1) - relative
        kept &= likelier < sampler.top_p * relative.sum(1)[:, None]
    cumulative = (exp(values / (sampler.temperature or 1)) * kept).cumsum(1)
    return tokens, cumulative / cumulative[:, -1:]


def sample(
    logits: Logits,
    histories: Iterable[Tokens],
    sampler: Sampler,
    rows: Indices,
    draws: NDArray[np.float64],
) -> Sample:
    """Pick a token from each of these rows by its draw, which is uniform on [0, 1)."""
    candidates, cumulative = distributions(logits, histories, sampler)
    row, library = logits.put(rows), logits.library
    cumulative = cumulative[row]
    tokens = candidates[row, (cumulative <= logits.put(draws)[:, None]).sum(1)]
    checked = library.where(library.isnan(cumulative[:, -1]), NO_TOKEN, tokens)
    return Sample(tokens, logits.fetch(checked))
