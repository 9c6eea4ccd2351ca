"""Feeds packed end to end into one row of tokens, so that nothing is padded."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.page_table import NOWHERE, PageTable
from dyadlab.engines.pytorch.paged_cache import PagedCache
from dyadlab.engines.pytorch.transfer import to_device


class Pack:
    """One forward pass.

    With `keep`, its keys and values enter the cache. With `only_caches`, nothing else is wanted.
    """

    def __init__(
        self, feeds: Sequence[Feed], cache: PagedCache, keep: bool, only_caches: bool = False
    ) -> None:
        self.feeds, self.cache, self.keep, self.only_caches = feeds, cache, keep, only_caches
        lengths = [len(feed.tokens) for feed in feeds]
        self.ends, self.shortest, self.longest = np.cumsum(lengths), min(lengths), max(lengths)
        # One buffer, so that a CUDA graph gets new inputs with one copy.
        self.numbers = to_device(layout(feeds, cache.table if keep else None), cache.device)
        sizes = [4 * len(feeds)] + 3 * [sum(lengths)]
        table, self.tokens, self.positions, self.places = self.numbers.split(sizes)
        self.table = table.view(-1, 4)  # each feed's slot, start, offset in the row, and length

    @property
    def last(self) -> torch.Tensor:
        """Where each feed's last token lies in the row."""
        return torch.sum(self.table[:, 2:], dim=1) - 1

    def feeds_in(self, tokens: int) -> int:
        """Count the feeds that lie wholly within the row's first so many tokens."""
        return int(self.ends.searchsorted(tokens, side="right"))


def layout(feeds: Sequence[Feed], kept_in: PageTable | None, padding: int = 0) -> NDArray[np.int64]:
    """Join a pack's table, its tokens, their positions, and their places in the cache.

    Padding adds tokens in feeds of no length, which have no place.
    """
    slots, starts, tokens, _ = zip(*feeds)
    lengths = np.array([len(each) for each in tokens])
    offsets = lengths.cumsum() - lengths
    table = np.stack([slots, starts, offsets, lengths], axis=1).ravel()
    positions = np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths)
    places = np.full(len(positions) + padding, NOWHERE)
    if kept_in:
        places[: len(positions)] = kept_in.places(np.repeat(slots, lengths), positions)
    zeros = np.zeros(padding, np.int64)
    return np.concatenate([table, zeros.repeat(4), *tokens, zeros, positions, zeros, places])
