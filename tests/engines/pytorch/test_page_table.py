"""The paged cache against a plain list of tokens for each slot."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS, PageTable, pages_for
from dyadlab.engines.pytorch.paged_cache import PagedCache, PageFormat

SLOTS, CAPACITY = 4, 5 * PAGE_TOKENS
slots = st.integers(0, SLOTS - 1)
lengths = st.integers(0, 3 * PAGE_TOKENS) | st.sampled_from([PAGE_TOKENS, 2 * PAGE_TOKENS])
operations = st.one_of(
    st.tuples(st.just("append"), st.dictionaries(slots, lengths, min_size=1)),
    st.tuples(st.just("truncate"), slots, lengths),
    st.tuples(st.just("share"), slots, slots, lengths),
)


class Mirrored:
    """A cache whose every token is a new number, beside the lists that it should equal."""

    def __init__(self):
        format = PageFormat(1, 1, 1, torch.float32, torch.device("cpu"))
        self.cache = PagedCache(format, SLOTS * pages_for(CAPACITY), SLOTS, CAPACITY)
        self.lists = [[] for _ in range(SLOTS)]
        self.pages, self.written = self.cache.pools[-1].fill_(torch.nan).numpy()[0, :, 0, :, 0], 0

    def append(self, counts):
        feeds = []
        for slot, count in counts.items():
            if count := min(count, CAPACITY - len(self.lists[slot])):
                feeds.append(Feed(slot, len(self.lists[slot]), self.written + 1 + np.arange(count)))
                self.written += count
        self.cache.prepare(feeds, keep=True)
        for slot, start, tokens, _ in feeds:
            places = self.cache.table.places(slot, start + np.arange(len(tokens)))
            self.pages.flat[places] = tokens
            self.lists[slot] = self.lists[slot] + tokens.tolist()

    def truncate(self, slot, length):
        self.lists[slot] = self.lists[slot][:length]
        self.cache.table.truncate(slot, len(self.lists[slot]))

    def share(self, source, target, length):
        self.lists[target] = self.lists[source][:length]
        self.cache.table.share(source, target, len(self.lists[target]))

    def places(self, slot, start, end):
        page, place = np.divmod(np.arange(start, end), PAGE_TOKENS)
        return self.cache.pages[slot].numpy()[page], place


@given(st.lists(operations, min_size=8, max_size=30))
def test_every_slot_reads_back_its_own_tokens_and_no_page_is_lost(steps):
    mirrored = Mirrored()
    cache, most_in_use = mirrored.cache, 0
    for name, *arguments in steps:
        getattr(mirrored, name)(*arguments)
        cache.prepare([], keep=False)
        named = set()
        for slot, tokens in enumerate(mirrored.lists):
            places = mirrored.places(slot, 0, len(tokens))
            assert mirrored.pages[places].tolist() == tokens
            named |= set(places[0].tolist())
        assert cache.table.pages_in_use == len(named)
        most_in_use = max(most_in_use, len(named))
        # Only as much of the pool is ever written to as was in use at once.
        assert not np.isnan(mirrored.pages[:most_in_use]).any()
        assert np.isnan(mirrored.pages[most_in_use:]).all()
    cache.clear()
    assert cache.table.pages_in_use == 0


def test_a_shared_prefix_is_stored_once_but_for_the_page_in_which_chats_part():
    table, prefix = PageTable(SLOTS, CAPACITY, pages=20), 2 * PAGE_TOKENS + 10
    table.make_room(0, 0, prefix)
    for slot in (1, 2, 3):
        table.share(0, slot, prefix)
    assert table.pages_in_use == 3
    copies = [table.make_room(slot, prefix, prefix + 1) for slot in range(SLOTS)]
    assert [copy and copy.tokens for copy in copies] == [10, 10, 10, None]
    assert table.pages_in_use == 2 + SLOTS


def test_a_full_pool_raises_the_error_that_shrinks_a_batch():
    table = PageTable(SLOTS, CAPACITY, pages=2)
    table.make_room(0, 0, 2 * PAGE_TOKENS)
    with pytest.raises(MemoryError, match=f"{2 * PAGE_TOKENS} tokens are in use"):
        table.make_room(1, 0, 1)


def test_a_forked_page_takes_its_8_bit_values_and_their_scales_along():
    format = PageFormat(2, 3, 16, torch.bfloat16, torch.device("cpu"), eight_bit_values=True)
    assert format.page_bytes == 2 * 3 * PAGE_TOKENS * (16 * 2 + 16 + 4)
    cache = PagedCache(format, pages=2, slots=2, capacity=PAGE_TOKENS)
    cache.prepare([Feed(0, 0, np.arange(5))], keep=True)
    for pool in cache.pools:
        pool[:, 0].random_(1, 100, generator=torch.Generator().manual_seed(0))
    cache.table.share(0, 1, 5)
    cache.prepare([Feed(1, 5, np.arange(1))], keep=True)
    for pool in cache.pools:
        assert torch.equal(pool[:, 1, :, :5], pool[:, 0, :, :5])
        assert not pool[:, 1, :, 5:].any()
