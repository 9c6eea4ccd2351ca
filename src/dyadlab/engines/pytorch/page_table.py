"""Which pages of a KV cache hold each slot's tokens. Slots share the pages of a common prefix."""

from math import ceil
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PAGE_TOKENS = 64
NOWHERE = -1  # the place of a token that is not cached


def pages_for(tokens: int) -> int:
    return ceil(tokens / PAGE_TOKENS)


class PageCopy(NamedTuple):
    """The first tokens of a page, which another page must be given before it is written to."""

    source: int
    target: int
    tokens: int


class PageTable:
    """Each slot's pages. A page is free once no slot uses it, and never written to while shared."""

    def __init__(self, slots: int, capacity: int, pages: int) -> None:
        # A row for each slot. Entries beyond those in use are stale, but name touched pages.
        self.rows = np.zeros((slots, pages_for(capacity)), np.int64)
        self._held: list[list[int]] = [[] for _ in range(slots)]
        self._users = [0] * pages
        self._free = list(reversed(range(pages)))  # a stack: a page is reused before a new one
        self.pages_touched = 0  # no later page has ever been handed out

    @property
    def pages_in_use(self) -> int:
        return len(self._users) - len(self._free)

    def places(self, slots: NDArray[np.int64], positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return where these positions of these slots lie, counting the tokens of all pages."""
        return self.rows[slots, positions // PAGE_TOKENS] * PAGE_TOKENS + positions % PAGE_TOKENS

    def truncate(self, slot: int, length: int) -> None:
        """Give up the slot's pages after those of its first `length` tokens."""
        held, kept = self._held[slot], pages_for(length)
        while len(held) > kept:
            page = held.pop()
            self._users[page] -= 1
            if not self._users[page]:
                self._free.append(page)

    def share(self, source: int, target: int, length: int) -> None:
        """Make `target` hold the first `length` tokens of `source`, in the same pages."""
        shared = self._held[source][: pages_for(length)]
        for page in shared:
            self._users[page] += 1
        self.truncate(target, 0)
        self._held[target] = shared
        self.rows[target, : len(shared)] = shared

    def make_room(self, slot: int, start: int, end: int) -> PageCopy | None:
        """Give a slot of `start` tokens pages of its own for the positions up to `end`.

        Raises MemoryError if too few are free.
        """
        held, copy = self._held[slot], None
        if start % PAGE_TOKENS and self._users[shared := held[-1]] > 1:
            self.truncate(slot, start - start % PAGE_TOKENS)
            copy = PageCopy(shared, self._add_page(slot), start % PAGE_TOKENS)
        while len(held) * PAGE_TOKENS < end:
            self._add_page(slot)
        return copy

    def _add_page(self, slot: int) -> int:
        if not self._free:
            raise MemoryError(f"The cache's {len(self._users) * PAGE_TOKENS:,} tokens are in use.")
        page = self._free.pop()
        self._users[page], self.pages_touched = 1, max(self.pages_touched, page + 1)
        self.rows[slot, len(self._held[slot])] = page
        self._held[slot].append(page)
        return page
