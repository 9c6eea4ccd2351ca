"""Logits on PyTorch's device. Whole rows never reach the host."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dyadlab.engines.base import TOP_LOGPROBS
from dyadlab.engines.local.sampler import Indices, LabelLogits, Tokens
from dyadlab.engines.pytorch.transfer import to_device, to_host

_FOLD = 32


class TorchLogits(NamedTuple):
    values: Tensor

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
        top = _top_k(self.values, TOP_LOGPROBS)[0]
        peak, least = top.amax(1, keepdim=True), top.amin(1, keepdim=True)
        log_total = (self.values - peak).exp_().sum(1).double().log() + peak[:, 0]
        read = raw, log_total[row], least[row] > raw
        return LabelLogits(*(values.numpy(force=True) for values in read))

    @torch.inference_mode()
    def penalize(self, rows: Indices, tokens: Tokens, penalty: float) -> None:
        seen = tuple(self.put(np.stack([rows, tokens])))
        before = self.values[seen]
        self.values[seen] = torch.where(before > 0, before / penalty, before * penalty)

    def top(self, k: int) -> tuple[Tensor, Tensor]:
        values, tokens = _top_k(self.values, k)
        tokens, by_token = tokens.sort(dim=1)
        values, by_value = values.gather(1, by_token).sort(dim=1, descending=True, stable=True)
        return tokens.gather(1, by_value), values.double()


def _top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Find each row's k highest logits and their tokens, in no order."""
    size = logits.shape[1]
    if size % _FOLD or size // _FOLD <= k:
        return logits.topk(k, sorted=False)
    # Fold each row into columns. The top k lie in the k columns with the highest peaks, so one
    # pass over the vocabulary does where `topk` would make five.
    folded = logits.unflatten(1, (_FOLD, -1))
    columns = folded.amax(1).topk(k, sorted=False).indices
    candidates = folded.gather(2, columns[:, None].expand(-1, _FOLD, -1))
    values, at = candidates.flatten(1).topk(k, sorted=False)
    return values, at // k * folded.shape[2] + columns.gather(1, at % k)
