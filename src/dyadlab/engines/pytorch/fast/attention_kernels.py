# mypy: disable-error-code="no-untyped-def, untyped-decorator"
"""Flash attention's two Triton kernels: for feeds of one token, and for longer ones.

Each head of keys is shared by SHARING heads of queries, which are padded to ROWS. A softmax runs
over tiles of KEYS keys: `peak` is its highest score so far, `total` the sum of its weights, and
`mixed` the weighted sum of the values. Below, a `page` is one head's part of a cache's page.

Cached values have 8 bits, but a feed's own are exact. So a result depends a little on how its chat
was cut into passes.
"""

import triton
import triton.language as tl

_LOG2_E = tl.constexpr(1.4426950408889634)  # the GPU's exponential is to the base 2


@triton.jit(do_not_specialize=["pages_per_slot", "window"])
def attend_step(
    projected, keys, values, value_scales, result, table, pages, pages_per_slot, scale, window,
    SLIDES: tl.constexpr, CAP: tl.constexpr, KV_HEADS: tl.constexpr, SHARING: tl.constexpr,
    ROWS: tl.constexpr, SIZE: tl.constexpr, PAGE: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """Attend for one head of keys of a feed of one token.

    Its few queries are the products' columns, of which a GPU takes as few as 8.
    """
    head = tl.program_id(0)
    slot, start, offset, length = _feed(table, tl.program_id(1))
    if length != 1:
        return
    across, real = tl.arange(0, SIZE)[:, None], tl.arange(0, ROWS) < SHARING
    in_token = (head * SHARING + tl.arange(0, ROWS)) * SIZE + across
    token = projected + offset * KV_HEADS * (SHARING + 2) * SIZE
    q = tl.load(token + in_token, real, 0.0)

    # First the token itself,
    key = token + (KV_HEADS * SHARING + head) * SIZE + across
    peak = _scores(tl.sum(q.to(tl.float32) * tl.load(key), 0), scale, CAP)
    total = tl.full((ROWS,), 1, tl.float32)
    mixed = tl.load(key + KV_HEADS * SIZE) * total

    # then the slot's cached ones.
    oldest = tl.maximum(0, start - window) // KEYS if SLIDES else 0
    for tile in range(oldest, tl.cdiv(start, KEYS)):
        seen = tile * KEYS + tl.arange(0, KEYS)
        page = tl.load(pages + slot * pages_per_slot + tile * KEYS // PAGE) * KV_HEADS + head
        k, v, v_scales = _tile(keys, values, value_scales, page, tile, start, SIZE, PAGE, KEYS)
        visible = seen < start
        if SLIDES:
            visible = visible & (start - seen < window)
        scores = tl.where(visible[:, None], _scores(tl.dot(k, q), scale, CAP), -float("inf"))
        weights, shrink, peak, total = _weigh(scores, peak, total, 0)
        mixed = tl.dot(tl.trans(v), (weights * v_scales[:, None]).to(v.dtype), mixed * shrink)
    tl.store(result + offset * KV_HEADS * SHARING * SIZE + in_token, mixed / total, real)


@triton.jit(do_not_specialize=["pages_per_slot", "window"])
def attend_prompt(
    projected, keys, values, value_scales, result, table, pages, pages_per_slot, scale, window,
    SLIDES: tl.constexpr, CAP: tl.constexpr, KV_HEADS: tl.constexpr, SHARING: tl.constexpr,
    ROWS: tl.constexpr, SIZE: tl.constexpr, PAGE: tl.constexpr, KEYS: tl.constexpr,
    QUERIES: tl.constexpr, NEW_KEYS: tl.constexpr,
):  # fmt: skip
    """Attend for a tile of a longer feed's queries, and one head of keys."""
    first, head = QUERIES * tl.program_id(0), tl.program_id(1)
    slot, start, offset, length = _feed(table, tl.program_id(2))
    if length == 1 or first >= length * ROWS:
        return
    rows, across = first + tl.arange(0, QUERIES)[:, None], tl.arange(0, SIZE)
    token = rows // ROWS
    real = (token < length) & (rows % ROWS < SHARING)
    heads, stride = KV_HEADS * SHARING, KV_HEADS * (SHARING + 2) * SIZE
    in_token = (head * SHARING + rows % ROWS) * SIZE + across
    q = tl.load(projected + (offset + token) * stride + in_token, real, 0.0)
    mixed = tl.zeros((QUERIES, SIZE), tl.float32)
    peak, total = tl.full((QUERIES,), -1e30, tl.float32), tl.zeros((QUERIES,), tl.float32)

    # First the slot's cached tokens,
    oldest = tl.maximum(0, start - window) // KEYS if SLIDES else 0
    for tile in range(oldest, tl.cdiv(start, KEYS)):
        seen = tile * KEYS + tl.arange(0, KEYS)
        page = tl.load(pages + slot * pages_per_slot + tile * KEYS // PAGE) * KV_HEADS + head
        k, v, v_scales = _tile(keys, values, value_scales, page, tile, start, SIZE, PAGE, KEYS)
        visible = (seen < start)[None, :]
        if SLIDES:
            visible = visible & (start + token - seen < window)
        scores = tl.where(visible, _scores(tl.dot(q, tl.trans(k)), scale, CAP), -float("inf"))
        weights, shrink, peak, total = _weigh(scores, peak, total, 1)
        mixed = tl.dot((weights * v_scales).to(v.dtype), v, mixed * shrink)

    # then the feed's own.
    new_keys = projected + offset * stride + (heads + head) * SIZE + across
    new_values = new_keys + KV_HEADS * SIZE
    reached = tl.minimum(length, (first + QUERIES - 1) // ROWS + 1)
    for begin in tl.range(0, reached, NEW_KEYS, num_stages=2):
        new = begin + tl.arange(0, NEW_KEYS)
        at, given = new[:, None] * stride, (new < length)[:, None]
        k, v = tl.load(new_keys + at, given, 0.0), tl.load(new_values + at, given, 0.0)
        visible = new <= token
        if SLIDES:
            visible = visible & (token - new < window)
        scores = tl.where(visible, _scores(tl.dot(q, tl.trans(k)), scale, CAP), -float("inf"))
        weights, shrink, peak, total = _weigh(scores, peak, total, 1)
        mixed = tl.dot(weights.to(v.dtype), v, mixed * shrink)
    tl.store(result + (offset + token) * heads * SIZE + in_token, mixed / total[:, None], real)


@triton.jit
def _feed(table, number):
    """Return a feed's slot, start, offset in the pack, and length."""
    row = table + 4 * number
    slot, start, offset, length = tl.load(row), tl.load(row + 1), tl.load(row + 2), tl.load(row + 3)
    return slot, start.to(tl.int32), offset, length.to(tl.int32)


@triton.jit
def _tile(
    keys, values, value_scales, page, tile, start,
    SIZE: tl.constexpr, PAGE: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """Load a slot's tile from its page: keys and values as tokens × head size, and the scales."""
    in_tile, across = tl.arange(0, KEYS), tl.arange(0, SIZE)
    in_page, there = tile % (PAGE // KEYS) * KEYS + in_tile, tile * KEYS + in_tile < start
    k = tl.load(keys + page * PAGE * SIZE + (in_page[:, None] * SIZE + across), there[:, None], 0.0)
    # Stale values need no mask: whole numbers are finite, and their scales are read as 0.
    v = tl.load(values + page * PAGE * SIZE + (across * PAGE + in_page[:, None]))
    return k, v.to(k.dtype), tl.load(value_scales + page * PAGE + in_page, there, 0.0)


@triton.jit
def _scores(products, scale, CAP: tl.constexpr):
    if CAP > 0:
        return CAP * _LOG2_E * (2 * tl.sigmoid(products * (2 * scale / CAP)) - 1)  # tanh
    return products * (scale * _LOG2_E)


@triton.jit
def _weigh(scores, peak, total, AXIS: tl.constexpr):
    """Add a tile to the softmax. Return its weights, and the factor for the earlier ones."""
    higher = tl.maximum(peak, tl.max(scores, AXIS))
    weights, shrink = tl.exp2(scores - tl.expand_dims(higher, AXIS)), tl.exp2(peak - higher)
    return weights, tl.expand_dims(shrink, AXIS), higher, total * shrink + tl.sum(weights, AXIS)
