# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""Flash attention of a pack over its slots, as one Triton kernel.

PyTorch's `varlen_attn` has no soft cap, which Gemma 2 needs, and reads keys from one buffer only,
whereas an edited token's own keys must stay out of the cache.
"""

import triton
import triton.language as tl
from torch import Tensor

from dyadlab.engines.torch_pack import Pack

_TILE_NUMBERS = 8192  # in a tile of keys; more would not fit a small GPU's shared memory


def flash_attention(
    pack: Pack, layer: int, projected: Tensor, scale: float, window: int | None, cap: float | None
) -> Tensor:
    """`projected` is tokens × heads × head size: first the queries' heads, then keys', values'."""
    keys, values = pack.cache[layer]
    _, kv_heads, capacity, size = keys.shape
    tokens, heads = len(projected), projected.shape[1] - 2 * kv_heads
    sharing, queries = heads // kv_heads, 16 if pack.longest == 1 else 64
    # A power of two: CUDA 12.8's assembler miscompiles the mask after a division by three.
    rows = triton.next_power_of_2(sharing)
    result = projected.new_zeros(tokens, heads, size)
    grid = pack.feeds_in(tokens), kv_heads, triton.cdiv(pack.longest * rows, queries)
    _attend[grid](
        *(projected, keys, values, result, pack.table),
        *(capacity, window or capacity, scale, int(pack.keep)),
        CAP=float(cap or 0),
        KV_HEADS=kv_heads,
        SHARING=sharing,
        ROWS=rows,
        SIZE=size,
        QUERIES=queries,
        KEYS=_TILE_NUMBERS // size,
        num_warps=8 if queries * size > _TILE_NUMBERS else 4,
        num_stages=3 if queries == 16 and size < 256 else 2,
    )
    return result


@triton.jit(do_not_specialize=["keep"])
def _attend(
    projected, keys, values, result, table, capacity, window, scale, keep,
    CAP: tl.constexpr, KV_HEADS: tl.constexpr, SHARING: tl.constexpr, ROWS: tl.constexpr,
    SIZE: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """A program takes a tile of one feed's queries for one head of keys, ROWS to a token."""
    feed, head, first = table + 4 * tl.program_id(0), tl.program_id(1), QUERIES * tl.program_id(2)
    slot, start = tl.load(feed), tl.load(feed + 1).to(tl.int32)
    offset, length = tl.load(feed + 2), tl.load(feed + 3).to(tl.int32)
    if first >= length * ROWS:
        return
    rows, columns, across = first + tl.arange(0, QUERIES), tl.arange(0, KEYS), tl.arange(0, SIZE)
    token = rows // ROWS
    real = ((token < length) & (rows % ROWS < SHARING))[:, None]
    heads, stride = KV_HEADS * SHARING, KV_HEADS * (SHARING + 2) * SIZE
    in_token = (head * SHARING + rows % ROWS)[:, None] * SIZE + across
    q = tl.load(projected + (offset + token)[:, None] * stride + in_token, real, 0.0)
    mixed = tl.zeros((QUERIES, SIZE), tl.float32)
    peak, total = tl.full((QUERIES,), -1e30, tl.float32), tl.zeros((QUERIES,), tl.float32)

    # First the slot's cached tokens,
    in_slot = (slot * KV_HEADS + head) * capacity * SIZE
    for begin in range(tl.maximum(0, start - window) // KEYS * KEYS, start, KEYS):
        seen = begin + columns
        at, there = in_slot + seen[:, None] * SIZE + across, (seen < start)[:, None]
        k, v = tl.load(keys + at, there, 0.0), tl.load(values + at, there, 0.0)
        visible = (seen < start)[None, :] & (start + token[:, None] - seen < window)
        mixed, peak, total = _accumulate(q, k, v, visible, scale, mixed, peak, total, CAP)

    # then the feed's own.
    own_keys = projected + offset * stride + (heads + head) * SIZE + across
    own_values = own_keys + KV_HEADS * SIZE
    for begin in range(0, tl.minimum(length, (first + QUERIES - 1) // ROWS + 1), KEYS):
        new = begin + columns
        at, given = new[:, None] * stride, (new < length)[:, None]
        k, v = tl.load(own_keys + at, given, 0.0), tl.load(own_values + at, given, 0.0)
        behind = token[:, None] - new
        visible = (behind >= 0) & (behind < window)
        mixed, peak, total = _accumulate(q, k, v, visible, scale, mixed, peak, total, CAP)
    out = result + (offset + token)[:, None] * heads * SIZE + in_token
    tl.store(out, mixed / total[:, None], real)

    # The feed's first program caches it. Were that done in the loop above, Triton would give the
    # values one buffer, and on an H100 refill it while a product still reads it.
    if keep != 0 and first == 0:
        for begin in tl.range(0, length, KEYS, num_stages=1):
            new = (begin + columns)[:, None]
            kept, given = in_slot + (start + new) * SIZE + across, new < length
            tl.store(keys + kept, tl.load(own_keys + new * stride, given), given)
            tl.store(values + kept, tl.load(own_values + new * stride, given), given)


@triton.jit
def _accumulate(q, k, v, visible, scale, mixed, peak, total, CAP: tl.constexpr):
    """Add a tile of keys to a running softmax."""
    scores = tl.dot(q, tl.trans(k)) * scale
    if CAP > 0:
        scores = CAP * (2 * tl.sigmoid(2 * scores / CAP) - 1)  # tanh
    scores = tl.where(visible, scores, -float("inf"))
    higher = tl.maximum(peak, tl.max(scores, 1))
    weights, shrink = tl.exp(scores - higher[:, None]), tl.exp(peak - higher)
    mixed = mixed * shrink[:, None] + tl.dot(weights.to(v.dtype), v)
    return mixed, higher, total * shrink + tl.sum(weights, 1)
