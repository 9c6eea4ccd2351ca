"""Flash attention against plain attention, on random numbers.

The kernel is compiled anew for each shape of heads and each GPU, and compilers have faults.
"""

import numpy as np
import torch

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.fast.flash_attention import flash_attention
from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS, pages_for
from dyadlab.engines.pytorch.paged_cache import PagedCache
from dyadlab.engines.pytorch.plain_attention import PlainAttention

_TOLERANCE = 0.01  # of the length of each head's result
_SLOTS, _CAPACITY = 5, 512
# Each feed's slot, start and length, and whether they are kept.
_PACKS = {
    "prompts": ([(0, 0, 300), (1, 1, 1), (3, 64, 65), (4, 383, 129)], True),
    "a step": ([(0, 511, 1), (2, 0, 1), (3, 128, 1), (4, 99, 1)], True),
    "branches": ([(3, 200, 1), (1, 31, 3), (3, 200, 1), (3, 200, 4)], False),
}


def check_kernel(
    heads: int,
    kv_heads: int,
    size: int,
    window: int | None,
    cap: float | None,
    device: str = "cuda",
    dtype: torch.dtype = torch.bfloat16,
) -> float:
    """Return the largest relative error. Raise ArithmeticError if results or caches differ."""
    generator = torch.Generator(device).manual_seed(0)

    def random(*shape: int) -> torch.Tensor:
        return torch.randn(shape, generator=generator, device=device, dtype=dtype)

    errors = []
    for name, (places, keep) in _PACKS.items():
        feeds = [Feed(slot, start, np.zeros(length, np.int32)) for slot, start, length in places]
        pool = random(2, 2, _SLOTS * pages_for(_CAPACITY), kv_heads, PAGE_TOKENS, size)
        cache, exact = _scattered(pool), _scattered(pool.float())
        projected = random(sum(length for *_, length in places), heads + 2 * kv_heads, size)
        options = 2 * size**-0.5, window, cap
        query, key, value = projected.float().split([heads, kv_heads, kv_heads], dim=1)
        expected = PlainAttention(Pack(feeds, exact, keep))(1, query, key, value, *options)
        actual = flash_attention(Pack(feeds, cache, keep), 1, projected, *options)
        error = float(((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max())
        if not (error < _TOLERANCE and torch.equal(cache.pool.float(), exact.pool)):
            raise ArithmeticError(f"flash attention is wrong on {name} (error {error:.3f})")
        errors.append(error)
    return max(errors)


def _scattered(pool: torch.Tensor) -> PagedCache:
    """Make a full cache whose slots have their pages in no order."""
    cache = PagedCache(pool, _SLOTS, _CAPACITY)
    order = np.random.default_rng(0).permutation(cache.pages.numel())
    cache.pages.copy_(torch.from_numpy(order).view_as(cache.pages))
    return cache
