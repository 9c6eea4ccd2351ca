"""Decoding steps as CUDA graphs: launching a step's kernels takes longer than running them."""

from collections.abc import Callable, Sequence
from functools import cache
from math import ceil
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.pack import Pack, layout
from dyadlab.engines.pytorch.paged_cache import PagedCache
from dyadlab.engines.pytorch.transfer import to_device

# Each graph takes time to capture, so there are few. Multiples of 32 or 64 would include 192, for
# which a step on an H100 takes a third longer than for 200.
_ROWS = 40


class _Step(NamedTuple):
    graph: torch.cuda.CUDAGraph
    pack: Pack  # its input
    logits: Tensor  # its output


class StepGraphs:
    """A graph for each multiple of 40 chats, captured when it is first needed."""

    def __init__(self, cache: PagedCache) -> None:
        self.cache = cache
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[int, _Step] = {}

    def rows(self, chats: int) -> int:
        """Return the size of the graph that serves this many chats."""
        return min(ceil(chats / _ROWS) * _ROWS, self.cache.slots)

    def step(
        self, feeds: Sequence[Feed], tokens: Tensor | None, forward: Callable[[Pack], Tensor]
    ) -> Tensor:
        """Return the logits of feeds of one token each, valid until the next step.

        `tokens` take the place of the feeds' own.
        """
        rows = self.rows(len(feeds))
        if rows not in self._graphs:
            self._graphs[rows] = self._capture(rows, forward)
        graph, pack, logits = self._graphs[rows]
        numbers = layout(feeds, self.cache.table, padding=rows - len(feeds))
        pack.numbers.copy_(to_device(numbers, logits.device))
        if tokens is not None:
            pack.tokens[: len(feeds)] = tokens
        graph.replay()
        return logits[: len(feeds)]

    def _capture(self, rows: int, forward: Callable[[Pack], Tensor]) -> _Step:
        """Record a step. Unlike `torch.cuda.graph`, this lets the GPU go on with its queue."""
        pack = Pack([Feed(0, 0, np.zeros(1, np.int32))] * rows, self.cache, keep=False)
        forward(pack)  # loads this size's kernels, which can't be done during a capture
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(_capture_stream()):
            graph.capture_begin(self._pool)
            try:
                logits = forward(pack)
            finally:
                graph.capture_end()
        return _Step(graph, pack, logits)


@cache
def _capture_stream() -> torch.cuda.Stream:
    """Make one stream for all captures, since cuBLAS keeps a workspace for each that it meets."""
    return torch.cuda.Stream()
