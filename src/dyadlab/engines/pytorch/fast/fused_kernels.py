# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""What a block does between its matrix products, as Triton kernels that pass over memory once."""

import torch
import triton
import triton.language as tl
from torch import Tensor

_GATES_PER_PROGRAM = 1024


def norm(stream: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    """Apply RMSNorm to each token of tokens × width."""
    normed, width = torch.empty_like(stream), stream.shape[1]
    tile = triton.next_power_of_2(width)
    _norm[(len(stream),)](stream, weight, normed, epsilon, width, tile, num_warps=8)
    return normed


def add_and_norm(
    stream: Tensor,
    summands: Tensor,
    scale: float,
    update_weight: Tensor | None,
    sum_weight: Tensor,
    epsilon: float,
) -> tuple[Tensor, Tensor]:
    """Return `stream + scale * update`, and its RMSNorm with `sum_weight`.

    The update is `summands.sum(0)`. With `update_weight`, it first passes through an RMSNorm.
    """
    total, normed, width = torch.empty_like(stream), torch.empty_like(stream), stream.shape[1]
    _add_and_norm[(len(stream),)](
        *(stream, summands, total, normed, update_weight, sum_weight, scale, epsilon),
        PARTS=len(summands),
        WIDTH=width,
        TILE=triton.next_power_of_2(width),
        num_warps=8,
    )
    return total, normed


def gate(projected: Tensor, gelu: bool) -> Tensor:
    """Multiply the activation of each token's first half by its second half."""
    tokens, width = len(projected), projected.shape[1] // 2
    gated = projected.new_empty(tokens, width)
    grid = tokens, triton.cdiv(width, _GATES_PER_PROGRAM)
    _gate[grid](projected, gated, width, _GATES_PER_PROGRAM, gelu)
    return gated


@triton.jit
def _normed(x, weight, epsilon, WIDTH: tl.constexpr, TILE: tl.constexpr):
    column = tl.arange(0, TILE)
    return (
        x
        * tl.rsqrt(tl.sum(x * x) / WIDTH + epsilon)
        * tl.load(weight + column, column < WIDTH, 0.0)
    )


@triton.jit
def _norm(stream, weight, normed, epsilon, WIDTH: tl.constexpr, TILE: tl.constexpr):
    column = tl.arange(0, TILE)
    at, inside = tl.program_id(0).to(tl.int64) * WIDTH + column, column < WIDTH
    x = tl.load(stream + at, inside, 0.0).to(tl.float32)
    tl.store(normed + at, _normed(x, weight, epsilon, WIDTH, TILE), inside)


@triton.jit
def _add_and_norm(
    stream, summands, total, normed, update_weight, sum_weight, scale, epsilon,
    PARTS: tl.constexpr, WIDTH: tl.constexpr, TILE: tl.constexpr,
):  # fmt: skip
    column = tl.arange(0, TILE)
    at, inside = tl.program_id(0).to(tl.int64) * WIDTH + column, column < WIDTH
    x = tl.load(stream + at, inside, 0.0).to(tl.float32)
    update = tl.zeros_like(x)
    for part in tl.static_range(PARTS):
        update += tl.load(summands + part * tl.num_programs(0) * WIDTH + at, inside, 0.0)
    if update_weight is not None:
        update = _normed(update, update_weight, epsilon, WIDTH, TILE)
    rounded = (x + scale * update).to(total.dtype.element_ty)
    tl.store(total + at, rounded, inside)
    x = rounded.to(tl.float32)  # as stored, so that `norm` would give the same
    tl.store(normed + at, _normed(x, sum_weight, epsilon, WIDTH, TILE), inside)


@triton.jit
def _gate(projected, gated, WIDTH: tl.constexpr, TILE: tl.constexpr, GELU: tl.constexpr):
    token, column = tl.program_id(0).to(tl.int64), TILE * tl.program_id(1) + tl.arange(0, TILE)
    at, inside = projected + token * 2 * WIDTH + column, column < WIDTH
    x, up = tl.load(at, inside).to(tl.float32), tl.load(at + WIDTH, inside)
    argument = x  # SiLU is x σ(x)
    if GELU:  # in its tanh form, and (1 + tanh z) / 2 is σ(2z)
        argument = 1.5957691216057308 * (x + 0.044715 * x * x * x)
    tl.store(gated + token * WIDTH + column, x * tl.sigmoid(argument) * up, inside)
