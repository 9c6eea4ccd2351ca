"""Attention of a pack over its slots' pages in ordinary PyTorch, for any device."""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS, pages_for

_GATHERED_TOKENS = 4096  # for one call, so that their copy stays in a processor's cache


class _Group(NamedTuple):
    """Queries that one call can serve."""

    pages: Tensor  # slots × heads × pages, as places among the heads of all the pool's pages
    tokens: Tensor  # slots × queries, as places in the pack
    mask: Tensor


class PlainAttention:
    def __init__(self, pack: Pack) -> None:
        self.pack = pack
        self._feed_of = torch.repeat_interleave(pack.table[:, 3])
        self._page_of, self._place_in_page = pack.places // PAGE_TOKENS, pack.places % PAGE_TOKENS
        self._groups: dict[tuple[int, int | None], list[_Group]] = {}

    def __call__(
        self,
        layer: int,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scale: float,
        window: int | None,
        cap: float | None,
    ) -> Tensor:
        """Attend in a layer. Queries, keys, values and result are tokens × heads × head size."""
        pack, (length, heads, size) = self.pack, query.shape
        keys, values = pack.cache.layers[layer]
        if pack.keep:
            at = self._page_of, slice(None), self._place_in_page
            keys[at], values[at] = key, value
        if (length, window) not in self._groups:
            runs = self._runs(pack.feeds_in(length))
            sharing = heads // key.shape[1]
            self._groups[length, window] = [self._group(run, window, sharing) for run in runs]
        result = torch.empty_like(query)
        for pages, tokens, mask in self._groups[length, window]:
            k, v = _gather(keys, pages), _gather(values, pages)
            if not pack.keep:
                k = torch.cat([k, key[tokens].transpose(1, 2)], dim=2)
                v = torch.cat([v, value[tokens].transpose(1, 2)], dim=2)
            # Heads that share keys are folded into one long query, so that no key is repeated.
            q = query[tokens].transpose(1, 2).reshape(*k.shape[:2], -1, size)
            if cap:
                scores = cap * torch.tanh((q @ k.mT).float() * scale / cap) + mask
                mixed = scores.softmax(-1).to(v.dtype) @ v
            else:
                mixed = functional.scaled_dot_product_attention(q, k, v, mask, scale=scale)
            result[tokens] = mixed.reshape(len(tokens), heads, -1, size).transpose(1, 2)
        return result

    def _runs(self, count: int) -> list[list[int]]:
        """Group the first feeds: a few kept ones of one length, or the branches of one slot."""
        alike = defaultdict(list)
        for index, (slot, start, tokens, _) in enumerate(self.pack.feeds[:count]):
            alike[len(tokens) if self.pack.keep else (slot, start)].append(index)
        if not self.pack.keep:
            return list(alike.values())
        size = max(1, _GATHERED_TOKENS // max(f.start + len(f.tokens) for f in self.pack.feeds))
        return [run[at : at + size] for run in alike.values() for at in range(0, len(run), size)]

    def _group(self, run: list[int], window: int | None, sharing: int) -> _Group:
        pack, format = self.pack, self.pack.cache.format
        feeds, device, heads = [pack.feeds[index] for index in run], format.device, format.heads
        slots = list(dict.fromkeys(feed.slot for feed in feeds))
        cached = max(feed.start + (len(feed.tokens) if pack.keep else 0) for feed in feeds)
        pages = pack.cache.pages[slots, None, : pages_for(cached)]
        members = torch.isin(self._feed_of, torch.tensor(run, device=device))
        tokens = members.nonzero().view(len(slots), -1)
        positions = pack.positions[tokens][..., None]
        gathered = torch.arange(pages_for(cached) * PAGE_TOKENS, device=device)
        behind = torch.where(gathered < cached, positions - gathered, -1)
        if not pack.keep:
            feed = self._feed_of[tokens][..., None]
            uncached = torch.where(feed == feed.mT, positions - positions.mT, -1)
            behind = torch.cat([behind, uncached], dim=2)
        hidden = (behind < 0) | (behind >= window) if window else behind < 0
        mask = torch.zeros_like(hidden, dtype=format.dtype).masked_fill_(hidden, -torch.inf)
        by_head = pages * heads + torch.arange(heads, device=device)[:, None]
        return _Group(by_head, tokens, mask.repeat(1, sharing, 1)[:, None])


def _gather(pool: Tensor, pages: Tensor) -> Tensor:
    """Copy a layer's keys or values out of their pages, as slots × heads × tokens × head size."""
    gathered = pool.flatten(0, 1).index_select(0, pages.flatten())
    return gathered.view(*pages.shape[:2], -1, pool.shape[-1])
