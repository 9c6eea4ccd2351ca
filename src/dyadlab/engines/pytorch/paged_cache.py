"""The torch backend's KV cache: one pool of pages, from which chats take what they need."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS, PageTable
from dyadlab.engines.pytorch.transfer import to_device


class PageFormat(NamedTuple):
    """How a network's keys and values are stored."""

    layers: int
    heads: int
    size: int  # of a head
    dtype: torch.dtype
    device: torch.device
    eight_bit_values: bool = False  # whole numbers, with a scale for each head of each token

    def pools(self, pages: int) -> list[Tensor]:
        """Make room for keys, values and any scales: layers × pages × heads × tokens × numbers."""
        empty = partial(torch.empty, self.layers, pages, self.heads, device=self.device)
        keys = empty(PAGE_TOKENS, self.size, dtype=self.dtype)
        if not self.eight_bit_values:
            return [keys, torch.empty_like(keys)]
        # Stored transposed, since a GPU can transpose only 16-bit numbers as it loads them.
        values = empty(self.size, PAGE_TOKENS, dtype=torch.int8).mT
        return [keys, values, empty(PAGE_TOKENS, 1, dtype=torch.float32)]

    @property
    def page_bytes(self) -> int:
        return sum(pool.nbytes for pool in self._replace(device=torch.device("meta")).pools(1))


class PagedCache:
    def __init__(self, format: PageFormat, pages: int, slots: int, capacity: int) -> None:
        self.format, self.slots, self.capacity = format, slots, capacity
        self.pools, self.device = format.pools(pages), format.device
        self.layers = list(zip(*self.pools))  # each one's keys, values and any scales
        self.table = PageTable(slots, capacity, pages)
        # The table's rows where attention can read them. CUDA graphs hold this tensor's address.
        self.pages = torch.tensor(self.table.rows, device=self.device)
        self._zeroed = 0

    def clear(self) -> None:
        for slot in range(self.slots):
            self.table.truncate(slot, 0)

    def prepare(self, feeds: Sequence[Feed], keep: bool) -> None:
        """Get ready for a pass that reads these feeds' slots, and with `keep` appends to them."""
        if keep:
            self._make_room(feeds)
        self.pages.copy_(to_device(self.table.rows, self.device))

    def _make_room(self, feeds: Sequence[Feed]) -> None:
        copies = [self.table.make_room(f.slot, f.start, f.start + len(f.tokens)) for f in feeds]
        # Plain attention multiplies whole pages, and no mask hides a NaN, so a page is zeroed.
        # That waits for its first use, until which the host gives it no memory.
        if self._zeroed < self.table.pages_touched:
            for pool in self.pools:
                pool[:, self._zeroed : self.table.pages_touched] = 0
            self._zeroed = self.table.pages_touched
        for source, target, tokens in filter(None, copies):
            for pool in self.pools:
                pool[:, target, :, :tokens] = pool[:, source, :, :tokens]
