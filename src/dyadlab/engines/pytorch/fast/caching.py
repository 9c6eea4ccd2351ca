# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""RoPE, and the writing of keys and values into the cache, as one Triton kernel."""

import triton
import triton.language as tl
from torch import Tensor

from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS

_TOKENS = 8  # for one program, since values lie token beside token and single bytes are slow


def rotate_and_cache(pack: Pack, layer: int, projected: Tensor, cos: Tensor, sin: Tensor) -> None:
    """Apply RoPE in place to queries and keys, and cache the tokens that have a place.

    `projected` is tokens × heads × head size: first the queries' heads, then keys', then values'.
    """
    tokens, heads, size = projected.shape
    _rotate_and_cache[triton.cdiv(tokens, _TOKENS), heads](
        *(projected, cos.contiguous(), sin.contiguous(), *pack.cache.layers[layer]),
        *(pack.places, tokens),
        HEADS=heads,
        KV_HEADS=pack.cache.format.heads,
        SIZE=size,
        PAGE=PAGE_TOKENS,
        TOKENS=_TOKENS,
    )


@triton.jit(do_not_specialize=["places", "count"])
def _rotate_and_cache(
    projected, cos, sin, keys, values, value_scales, places, count,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, SIZE: tl.constexpr, PAGE: tl.constexpr,
    TOKENS: tl.constexpr,
):  # fmt: skip
    """Do so for one head of a few tokens."""
    token = tl.program_id(0).to(tl.int64) * TOKENS + tl.arange(0, TOKENS)[:, None]
    head, real = tl.program_id(1), token < count
    at, place = projected + (token * HEADS + head) * SIZE, tl.load(places + token, real, -1)
    kept, in_page = place >= 0, place % PAGE
    page = place // PAGE * KV_HEADS + head % KV_HEADS
    if head < HEADS - KV_HEADS:  # of queries or keys: turn one half against the other
        half = tl.arange(0, SIZE // 2)
        c, s = tl.load(cos + token * SIZE + half, real), tl.load(sin + token * SIZE + half, real)
        x = tl.load(at + half, real).to(tl.float32)
        y = tl.load(at + SIZE // 2 + half, real).to(tl.float32)
        x, y = x * c - y * s, y * c + x * s
        tl.store(at + half, x, real)
        tl.store(at + SIZE // 2 + half, y, real)
        key, is_key = keys + (page * PAGE + in_page) * SIZE, head >= HEADS - 2 * KV_HEADS
        tl.store(key + half, x, kept & is_key)
        tl.store(key + SIZE // 2 + half, y, kept & is_key)
    else:  # of values: round to whole numbers from -127 to 127
        across = tl.arange(0, SIZE)
        v = tl.load(at + across, kept, 0.0).to(tl.float32)
        scale = tl.maximum(tl.max(tl.abs(v), 1, keep_dims=True), 1e-30) / 127
        value = values + (page * SIZE + across) * PAGE + in_page
        tl.store(value.T, tl.floor(v / scale + 0.5).T, kept.T)
        tl.store(value_scales + page * PAGE + in_page, scale, kept)
