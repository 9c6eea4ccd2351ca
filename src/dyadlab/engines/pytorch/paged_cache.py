"""The torch backend's KV cache: one pool of pages, from which chats take what they need."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.page_table import PageTable
from dyadlab.engines.pytorch.transfer import to_device


class PagedCache:
    def __init__(self, pool: Tensor, slots: int, capacity: int) -> None:
        """Take a pool of layers × keys and values × pages × heads × a page's tokens × head size."""
        self.pool, self.slots, self.capacity = pool, slots, capacity
        self.table = PageTable(slots, capacity, pages=pool.shape[2])
        # The table's rows where attention can read them. CUDA graphs hold this tensor's address.
        self.pages = torch.tensor(self.table.rows, device=pool.device)
        self._zeroed = 0

    def clear(self) -> None:
        for slot in range(self.slots):
            self.table.truncate(slot, 0)

    def prepare(self, feeds: Sequence[Feed], keep: bool) -> None:
        """Get ready for a pass that reads these feeds' slots, and with `keep` appends to them."""
        if keep:
            self._make_room(feeds)
        self.pages.copy_(to_device(self.table.rows, self.pool.device))

    def _make_room(self, feeds: Sequence[Feed]) -> None:
        copies = [self.table.make_room(f.slot, f.start, f.start + len(f.tokens)) for f in feeds]
        # No mask hides a NaN from a product, so a page is zeroed. That waits for its first use,
        # until which the host gives it no memory.
        if self._zeroed < self.table.pages_touched:
            self.pool[:, :, self._zeroed : self.table.pages_touched] = 0
            self._zeroed = self.table.pages_touched
        for source, target, tokens in filter(None, copies):
            self.pool[:, :, target, :, :tokens] = self.pool[:, :, source, :, :tokens]
