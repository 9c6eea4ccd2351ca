# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""The likeliest tokens of each row, as one Triton kernel where PyTorch would launch twenty."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from dyadlab.engines.pytorch.logits import folded_top_k

_COLUMNS = 2048
_FEW = 100  # the kernel finds one token after another, so for more a sort is quicker
_LEAST = tl.constexpr(-(2**63))


def fused_top_k(logits: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return each row's k highest logits and their tokens. Those that tie are in token order."""
    if k > _FEW:
        return folded_top_k(logits, k)
    rows, size = logits.shape
    values, tokens = logits.new_empty(rows, k), logits.new_empty(rows, k, dtype=torch.int64)
    depth = triton.next_power_of_2(triton.cdiv(size, _COLUMNS))
    _top_k[(rows,)](logits.contiguous(), values, tokens, k, size, _COLUMNS, depth)
    return values, tokens


@triton.jit(do_not_specialize=["k"])
def _top_k(
    logits, values, tokens, k, SIZE: tl.constexpr, COLUMNS: tl.constexpr, DEPTH: tl.constexpr
):
    """Fold a row into columns. Then take the best of their peaks k times, and replace each."""
    row, columns = logits + tl.program_id(0).to(tl.int64) * SIZE, tl.arange(0, COLUMNS)
    peaks = _merits(row, columns, SIZE)
    for begin in tl.range(COLUMNS, SIZE, COLUMNS, num_stages=4):
        peaks = tl.maximum(peaks, _merits(row, begin + columns, SIZE))
    for rank in range(k):
        best = tl.max(peaks)
        token = -best.to(tl.int32)
        column = _merits(row, token % COLUMNS + tl.arange(0, DEPTH) * COLUMNS, SIZE)
        tl.store(values + tl.program_id(0) * k + rank, tl.load(row + token))
        tl.store(tokens + tl.program_id(0) * k + rank, token)
        runner_up = tl.max(tl.where(column < best, column, _LEAST))
        peaks = tl.where(peaks == best, runner_up, peaks)


@triton.jit
def _merits(row, tokens, SIZE: tl.constexpr):
    """Order tokens by their logits, NaN first, in 64 bits. The low 32 hold minus the token."""
    logits = tl.load(row + tokens, tokens < SIZE, -float("inf"))
    bits = tl.where(logits == logits, logits, float("inf")).to(tl.int32, bitcast=True)
    ordered = tl.where(bits < 0, -(bits & 0x7FFFFFFF), bits)
    return (ordered.to(tl.int64) << 32) - tokens
