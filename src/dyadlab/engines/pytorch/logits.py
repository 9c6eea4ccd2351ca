"""Logits on PyTorch's device. Whole rows never reach the host."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dyadlab.engines.base import TOP_LOGPROBS
from dyadlab.engines.local.sampler import Indices, LabelLogits, Tokens
from dyadlab.engines.pytorch.transfer import to_device, to_host

_FOLD = 64  # a GPU sorts up to 4,096 numbers in one kernel, and usual vocabularies then fit
TopK = Callable[[Tensor, int], tuple[Tensor, Tensor]]


def folded_top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return each row's k highest logits and their tokens.

    Those that tie are in token order, but of a tie for the last place any may be kept.
    """
    rows, size = logits.shape
    if (columns := size // _FOLD) <= k:
        return _ranked(logits, k)
    # Fold each row into columns. The top k lie in the k columns with the highest peaks, or in the
    # rest that doesn't fold. So one pass over the vocabulary does where `topk` would make five.
    end, arange = columns * _FOLD, partial(torch.arange, device=logits.device)
    peaks = logits[:, :end].unflatten(1, (_FOLD, columns)).amax(1)
    best = _ranked(peaks, k)[1].sort().values  # so that the candidates are in token order
    candidates = (arange(0, end, columns)[:, None] + best[:, None]).flatten(1)
    candidates = torch.cat([candidates, arange(end, size).expand(rows, -1)], dim=1)
    values, at = _ranked(logits.gather(1, candidates), k)
    return values, candidates.gather(1, at)


def _ranked(values: Tensor, k: int) -> tuple[Tensor, Tensor]:
    # A GPU would sort a NaN with a sign last, where nobody would notice it.
    numbers = values.nan_to_num(nan=torch.inf, posinf=torch.inf, neginf=-torch.inf)
    ranked, at = numbers.sort(descending=True, stable=True)
    return ranked[:, :k], at[:, :k]


class TorchLogits(NamedTuple):
    values: Tensor
    top_k: TopK = folded_top_k

    @property
    def shape(self) -> tuple[int, ...]:
        return self.values.shape

    @property
    def library(self) -> ModuleType:
        return torch

    def copy(self) -> "TorchLogits":
        return self._replace(values=self.values.clone())

    def put(self, values: NDArray[Any]) -> Tensor:
        return to_device(values, self.values.device)

    def fetch(self, values: Tensor) -> Callable[[], NDArray[Any]]:
        return to_host(values)

    def labels(self, rows: Indices, tokens: Indices) -> LabelLogits:
        row = self.put(rows)
        raw = self.values[row[:, None], self.put(tokens)]
        top = self.top_k(self.values, TOP_LOGPROBS)[0]
        peak, least = top[:, :1], top[:, -1:]
        log_total = (self.values - peak).exp_().sum(1).double().log() + peak[:, 0]
        read = raw, log_total[row], least[row] > raw
        return LabelLogits(*(values.numpy(force=True) for values in read))

    @torch.inference_mode()
    def penalize(self, rows: Indices, tokens: Tokens, penalty: float) -> None:
        seen = tuple(self.put(np.stack([rows, tokens])))
        before = self.values[seen]
        self.values[seen] = torch.where(before > 0, before / penalty, before * penalty)

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        values, tokens = self.top_k(self.values, k)
        return tokens, values.double()
