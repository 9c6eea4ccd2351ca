"""Flash attention of a pack over its slots' pages: which kernel runs, and in what tiles.

PyTorch's `varlen_attn` has no soft cap, which Gemma 2 needs, and reads keys from one buffer only,
whereas an edited token's own keys must stay out of the cache.
"""

import triton
from torch import Tensor

from dyadlab.engines.pytorch.fast.attention_kernels import attend_prompt, attend_step
from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS

# These sizes were fastest on an H100, for heads of size 128.
_TILE_NUMBERS = 8192  # in a tile of keys; more would not fit a small GPU's shared memory
_QUERIES = 64  # in a tile of a prompt
# A tile's address is itself loaded, so it takes five stages to fetch one tile during another.
_STEP = {"num_warps": 2, "num_stages": 5}
_PROMPT = {"num_warps": 4, "num_stages": 3, "QUERIES": _QUERIES, "NEW_KEYS": 32}


def flash_attention(
    pack: Pack, layer: int, projected: Tensor, scale: float, window: int | None, cap: float | None
) -> Tensor:
    """Attend in a layer, to each feed's cached tokens and its own.

    `projected` is tokens × heads × head size: first the queries' heads, then keys', then values'.
    """
    cache, kv_heads, size = pack.cache, pack.cache.format.heads, pack.cache.format.size
    sharing, feeds = projected.shape[1] // kv_heads - 2, pack.feeds_in(len(projected))
    result = projected.new_empty(len(projected), sharing * kv_heads, size)
    # A power of two: CUDA 12.8's assembler miscompiles the mask after a division by three.
    rows = triton.next_power_of_2(sharing)
    inputs = projected, *cache.layers[layer], result, pack.table, cache.pages
    inputs += cache.pages.shape[1], scale, window or 0
    constants = {
        "SLIDES": bool(window),
        "CAP": float(cap or 0),
        "KV_HEADS": kv_heads,
        "SHARING": sharing,
        "SIZE": size,
        "PAGE": PAGE_TOKENS,
        "KEYS": min(PAGE_TOKENS, _TILE_NUMBERS // size),
    }
    if pack.shortest == 1:
        attend_step[kv_heads, feeds](*inputs, **constants, **_STEP, ROWS=max(rows, 8))
    if pack.longest > 1:
        # Tiles that read the same keys run side by side, and so find them in the GPU's cache.
        grid = triton.cdiv(pack.longest * rows, _QUERIES), kv_heads, feeds
        attend_prompt[grid](*inputs, **constants, **_PROMPT, ROWS=rows)
    return result
