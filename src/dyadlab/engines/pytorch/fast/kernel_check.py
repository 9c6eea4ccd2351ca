"""The kernels of attention, caching and top-k against plain PyTorch, on random numbers.

A kernel is compiled anew for each shape of model and each GPU, and compilers have faults.
"""

import numpy as np
import torch

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.fast.caching import rotate_and_cache
from dyadlab.engines.pytorch.fast.flash_attention import flash_attention
from dyadlab.engines.pytorch.fast.top_k import fused_top_k
from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import pages_for
from dyadlab.engines.pytorch.paged_cache import PagedCache, PageFormat
from dyadlab.engines.pytorch.plain_attention import PlainAttention

_TOLERANCE = 0.01  # of the length of each head's result
_SLOTS, _CAPACITY, _WINDOW = 5, 512, 100
_PAGES = _SLOTS * pages_for(_CAPACITY)
# Each feed's slot, start and length, and whether they are kept.
_PACKS = {
    "prompts": ([(0, 0, 300), (1, 1, 1), (3, 64, 65), (4, 383, 129)], True),
    "a step": ([(0, 511, 1), (2, 0, 1), (3, 128, 1), (4, 99, 1)], True),
    "branches": ([(3, 200, 1), (1, 31, 3), (3, 200, 1), (3, 200, 4)], False),
}


def check_top_k(vocabulary: int, device: str = "cuda") -> None:
    """Raise ArithmeticError if the likeliest tokens are not those that a sort gives."""
    generator = torch.Generator(device).manual_seed(0)
    logits = torch.randn(8, vocabulary, generator=generator, device=device).round(decimals=1)
    expected = logits.sort(descending=True, stable=True).indices[:, :40]
    if not torch.equal(fused_top_k(logits, 40)[1], expected):
        raise ArithmeticError("top-k is wrong")


def check_attention(
    heads: int,
    kv_heads: int,
    size: int,
    slides: bool,
    cap: float | None,
    device: str = "cuda",
    dtype: torch.dtype = torch.bfloat16,
) -> float:
    """Return the largest relative error. Raise ArithmeticError if results or caches differ."""
    generator = torch.Generator(device).manual_seed(0)
    format = PageFormat(2, kv_heads, size, dtype, torch.device(device))
    errors = []
    for name, (places, keep) in _PACKS.items():
        feeds = [Feed(slot, start, np.zeros(length, np.int32)) for slot, start, length in places]
        cache, exact = _random_caches(format, generator)
        shape = sum(length for *_, length in places), heads + 2 * kv_heads, size
        projected = torch.randn(shape, generator=generator, device=device, dtype=dtype)
        options = 2 * size**-0.5, _WINDOW if slides else None, cap
        query, key, value = projected.float().split([heads, kv_heads, kv_heads], dim=1)
        expected = PlainAttention(Pack(feeds, exact, keep))(1, query, key, value, *options)
        pack, no_turn = Pack(feeds, cache, keep), torch.zeros_like(projected[:, 0])
        rotate_and_cache(pack, 1, projected, no_turn.cos(), no_turn.sin())
        actual = flash_attention(pack, 1, projected, *options)
        error = float(((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max())
        if not (error < _TOLERANCE and _holds_the_same(cache, exact)):
            raise ArithmeticError(f"flash attention is wrong on {name} (error {error:.3f})")
        errors.append(error)
    return max(errors)


def _scattered(format: PageFormat) -> PagedCache:
    """Make a cache whose slots have all their pages, in no order."""
    cache = PagedCache(format, _PAGES, _SLOTS, _CAPACITY)
    cache.table.rows[:] = np.random.default_rng(0).permutation(_PAGES).reshape(_SLOTS, -1)
    cache.prepare([], keep=False)
    return cache


def _random_caches(format: PageFormat, generator: torch.Generator) -> tuple[PagedCache, PagedCache]:
    """Make a cache with 8-bit values, and one that holds the same in float32."""
    cache = _scattered(format._replace(eight_bit_values=True))
    exact = _scattered(format._replace(dtype=torch.float32))
    (keys, values, scales), (exact_keys, exact_values) = cache.pools, exact.pools
    exact_keys.copy_(keys.normal_(generator=generator))
    values.random_(-127, 128, generator=generator)
    exact_values.copy_(values * scales.uniform_(0.005, 0.02, generator=generator))
    return cache, exact


def _holds_the_same(cache: PagedCache, exact: PagedCache) -> bool:
    """Say whether the keys are equal, and each value is as near as 8 bits allow."""
    (keys, values, scales), (exact_keys, exact_values) = cache.pools, exact.pools
    half_step = exact_values.abs().amax(-1, keepdim=True) / 254
    is_near = (values * scales - exact_values).abs() <= 1.001 * half_step
    return torch.equal(keys.float(), exact_keys) and bool(is_near.all())
