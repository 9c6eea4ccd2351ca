# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""Flash attention of a pack over its slots' pages, as one Triton kernel.

PyTorch's `varlen_attn` has no soft cap, which Gemma 2 needs, and reads keys from one buffer only,
whereas an edited token's own keys must stay out of the cache.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS

_TILE_NUMBERS = 8192  # in a tile of keys; more would not fit a small GPU's shared memory
_LOG2_E = tl.constexpr(1.4426950408889634)  # the GPU's exponential is to the base 2


class _Tiling(NamedTuple):
    queries: int
    keys: int  # cached ones; a page is a whole number of such tiles
    new_keys: int  # the feed's own
    warps: int
    stages: int


def _tiling(size: int, decoding: bool) -> _Tiling:
    """Choose what was fastest on an H100.

    A tile's address is itself loaded, so it takes five stages to fetch one tile during another.
    A step's one new key gets the smallest tile, which leaves registers for more programs at once.
    """
    keys = min(PAGE_TOKENS, _TILE_NUMBERS // size)
    if decoding:
        return _Tiling(queries=16, keys=keys, new_keys=16, warps=4, stages=5)
    return _Tiling(queries=64, keys=keys, new_keys=keys, warps=4, stages=5 if size <= 128 else 3)


def flash_attention(
    pack: Pack, layer: int, projected: Tensor, scale: float, window: int | None, cap: float | None
) -> Tensor:
    """Attend in a layer, and cache the pack's keys and values if it keeps them.

    `projected` is tokens × heads × head size: first the queries' heads, then keys', then values'.
    """
    keys, values = pack.cache.pool[layer]
    _, kv_heads, _, size = keys.shape
    tokens, heads = len(projected), projected.shape[1] - 2 * kv_heads
    # A power of two: CUDA 12.8's assembler miscompiles the mask after a division by three.
    rows = triton.next_power_of_2(heads // kv_heads)
    result = projected.new_empty(tokens, heads, size)

    def launch(longest: int) -> None:
        tiling = _tiling(size, decoding=longest == 1)
        # Tiles that read the same keys run side by side, and so find them in the GPU's cache.
        grid = triton.cdiv(longest * rows, tiling.queries), kv_heads, pack.feeds_in(tokens)
        _attend[grid](
            *(projected, keys, values, result, pack.table, pack.cache.pages),
            *(pack.cache.pages.shape[1], scale, int(pack.keep)),
            DECODING=longest == 1,
            WINDOW=window or 0,
            CAP=float(cap or 0),
            KV_HEADS=kv_heads,
            SHARING=heads // kv_heads,
            ROWS=rows,
            SIZE=size,
            PAGE=PAGE_TOKENS,
            QUERIES=tiling.queries,
            KEYS=tiling.keys,
            NEW_KEYS=tiling.new_keys,
            num_warps=tiling.warps,
            num_stages=tiling.stages,
        )

    # Feeds of one token get a launch of their own, with tiles that they can fill.
    if pack.shortest == 1:
        launch(1)
    if pack.longest > 1:
        launch(pack.longest)
    return result


@triton.jit(do_not_specialize=["pages_per_slot", "keep"])
def _attend(
    projected, keys, values, result, table, pages, pages_per_slot, scale, keep,
    DECODING: tl.constexpr, WINDOW: tl.constexpr, CAP: tl.constexpr, KV_HEADS: tl.constexpr,
    SHARING: tl.constexpr, ROWS: tl.constexpr, SIZE: tl.constexpr, PAGE: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, NEW_KEYS: tl.constexpr,
):  # fmt: skip
    """Attend for a tile of one feed's queries and one head of keys, with ROWS rows to a token."""
    feed, head, first = table + 4 * tl.program_id(2), tl.program_id(1), QUERIES * tl.program_id(0)
    slot, start = tl.load(feed), tl.load(feed + 1).to(tl.int32)
    offset, length = tl.load(feed + 2), tl.load(feed + 3).to(tl.int32)
    if first >= length * ROWS or (length == 1) != DECODING:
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
    slot_pages, in_tile = pages + slot * pages_per_slot, columns[:, None] * SIZE + across
    oldest = tl.maximum(0, start - WINDOW) // KEYS * KEYS if WINDOW else 0
    for begin in range(oldest, start, KEYS):
        page, seen = tl.load(slot_pages + begin // PAGE), begin + columns
        at = ((page * KV_HEADS + head) * PAGE + begin % PAGE) * SIZE + in_tile
        there = (seen < start)[:, None]
        k, v = tl.load(keys + at, there, 0.0), tl.load(values + at, there, 0.0)
        visible = (seen < start)[None, :]
        if WINDOW:
            visible = visible & (start + token[:, None] - seen < WINDOW)
        mixed, peak, total = _accumulate(q, k, v, visible, scale, mixed, peak, total, CAP)

    # then the feed's own.
    new_keys = projected + offset * stride + (heads + head) * SIZE + across
    new_values = new_keys + KV_HEADS * SIZE
    reached = tl.minimum(length, (first + QUERIES - 1) // ROWS + 1)
    for begin in tl.range(0, reached, NEW_KEYS, num_stages=2):
        new = begin + tl.arange(0, NEW_KEYS)
        at, given = new[:, None] * stride, (new < length)[:, None]
        k, v = tl.load(new_keys + at, given, 0.0), tl.load(new_values + at, given, 0.0)
        behind = token[:, None] - new
        visible = behind >= 0
        if WINDOW:
            visible = visible & (behind < WINDOW)
        mixed, peak, total = _accumulate(q, k, v, visible, scale, mixed, peak, total, CAP)
    out = result + (offset + token)[:, None] * heads * SIZE + in_token
    tl.store(out, mixed / total[:, None], real)

    # The feed's first program caches it. Were that done in the loop above, Triton would give the
    # values one buffer, and on an H100 refill it while a product still reads it.
    if keep != 0 and first == 0:
        for begin in tl.range(0, length, NEW_KEYS, num_stages=1):
            new = (begin + tl.arange(0, NEW_KEYS))[:, None]
            position, given = start + new, new < length
            page = tl.load(slot_pages + position // PAGE, given, 0)
            kept = ((page * KV_HEADS + head) * PAGE + position % PAGE) * SIZE + across
            tl.store(keys + kept, tl.load(new_keys + new * stride, given), given)
            tl.store(values + kept, tl.load(new_values + new * stride, given), given)


@triton.jit
def _accumulate(q, k, v, visible, scale, mixed, peak, total, CAP: tl.constexpr):
    """Add a tile of keys to a running softmax."""
    scores = tl.dot(q, tl.trans(k))
    if CAP > 0:
        scores = CAP * _LOG2_E * (2 * tl.sigmoid(scores * (2 * scale / CAP)) - 1)  # tanh
    else:
        scores *= scale * _LOG2_E
    scores = tl.where(visible, scores, -float("inf"))
    higher = tl.maximum(peak, tl.max(scores, 1))
    weights, shrink = tl.exp2(scores - higher[:, None]), tl.exp2(peak - higher)
    mixed = mixed * shrink[:, None] + tl.dot(weights.to(v.dtype), v)
    return mixed, higher, total * shrink + tl.sum(weights, 1)
