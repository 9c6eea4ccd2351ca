"""The PyTorch backend: Transformers' network over a paged KV cache, a pack at a time."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor

from dyadlab.engines.interventions import Vector
from dyadlab.engines.local.backend import Feed
from dyadlab.engines.memory import HEADROOM, Machine, as_memory_error, fit_slots
from dyadlab.engines.pytorch.edits import Branches
from dyadlab.engines.pytorch.fast.cuda_graphs import StepGraphs
from dyadlab.engines.pytorch.loading import load_network
from dyadlab.engines.pytorch.logits import TorchLogits
from dyadlab.engines.pytorch.network import ATTENTION, Network
from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import pages_for
from dyadlab.engines.pytorch.paged_cache import PagedCache
from dyadlab.engines.pytorch.transfer import to_device

_PASS_FEEDS = 512  # each has a row of logits
_LOGIT_BYTES = 12  # three copies in float32, for a soft cap or a softmax


@cache
def _hide_imports_from_collector() -> None:
    """Keep the garbage collector off the libraries' objects, a search of which stalls the GPU.

    This is done once and before any weights are loaded, so that they can still be collected.
    """
    gc.freeze()


class TorchBackend:
    out_of_memory: type[Exception] = torch.OutOfMemoryError

    @as_memory_error(torch.OutOfMemoryError)
    def __init__(self, gguf: Path, machine: Machine, safetensors: Path | None = None) -> None:
        torch.set_num_threads(machine.threads)
        _hide_imports_from_collector()
        model, self._bytes = load_network(gguf, safetensors, machine, ATTENTION)
        self.machine, self.network = machine, Network(model)
        self.gpu, self.depth = model.device.type == "cuda", len(self.network.blocks)
        self.trained_tokens = model.config.max_position_embeddings
        self.pass_cost, self.pass_tokens = (64, 4096) if self.gpu else (16, 1024)
        self.padding, self.runs_ahead = 0, self.gpu
        self._logits = partial(TorchLogits, top_k=self.network.top_k)
        self._drop_cache()

    def _drop_cache(self) -> None:
        self.cache = PagedCache(self.network.page_format, pages=0, slots=0, capacity=0)
        self._graphs: StepGraphs | None = None
        self._slots_asked, self._had_free = 0, 0.0

    @torch.inference_mode()
    def allocate(self, slots: int, capacity: int, expected: int) -> int:
        """Admit slots by what they should hold, and make a pool for as much more as fits."""
        page_bytes = self.network.page_format.page_bytes
        slot_bytes = pages_for(expected) * page_bytes
        # A new cache and its graphs take half a second, but a much larger one wastes memory.
        is_alike = slots == self._slots_asked and capacity <= self.cache.capacity < 2 * capacity
        if is_alike and fit_slots(slots, slot_bytes, self._had_free) == self.cache.slots:
            self.cache.clear()
            return self.cache.slots
        self._drop_cache()
        asked, free = slots, self._free_for_cache()
        slots = fit_slots(slots, slot_bytes, free)
        pages = min(slots * pages_for(capacity), int(free * HEADROOM / page_bytes))
        self.cache = PagedCache(self.network.page_format, pages, slots, capacity)
        self._graphs = None if self.network.why_plain else StepGraphs(self.cache)
        self._slots_asked, self._had_free = asked, free
        return slots

    def _free_for_cache(self) -> float:
        """Return the bytes that are left beside the weights and the largest pass."""
        config, model = self.network.config, self.network.model
        per_token = 4 * config.intermediate_size + 12 * config.hidden_size
        scratch = self.pass_tokens * per_token * model.dtype.itemsize
        scratch += _PASS_FEEDS * config.vocab_size * _LOGIT_BYTES
        if self.gpu:
            torch.cuda.empty_cache()
            return float(torch.cuda.mem_get_info()[0] * self.machine.share - scratch)
        return float(self.machine.host_memory(loaded=self._bytes) - scratch)

    def extend(self, feeds: Sequence[Feed], read: bool) -> Iterator[TorchLogits]:
        if not read:
            self._prefill(feeds)
            return
        for start in range(0, len(feeds), _PASS_FEEDS):
            yield self._read(feeds[start : start + _PASS_FEEDS])

    @torch.inference_mode()
    def _prefill(self, feeds: Sequence[Feed]) -> None:
        for part in self._passes(feeds):
            self.cache.prepare(part, keep=True)
            self.network.run(Pack(part, self.cache, keep=True, only_caches=True))

    @torch.inference_mode()
    def _read(self, feeds: Sequence[Feed]) -> TorchLogits:
        """Return the feeds' logits. All passes are queued first, so none waits for the host."""
        parts = list(self._passes(feeds))
        if len(parts) == 1:
            return self._logits(self._append(feeds))
        # Cloned, since a graph's logits last only until its next replay.
        return self._logits(torch.cat([self._append(part).clone() for part in parts]))

    @torch.inference_mode()
    def step(self, feeds: Sequence[Feed], tokens: Tensor, rows: Sequence[int]) -> TorchLogits:
        return self._logits(self._append(feeds, tokens[to_device(np.array(rows), tokens.device)]))

    def _append(self, feeds: Sequence[Feed], tokens: Tensor | None = None) -> Tensor:
        """Cache one pass, and return its logits. `tokens` take the place of the feeds' own."""
        self.cache.prepare(feeds, keep=True)
        if self._graphs and all(len(feed.tokens) == 1 for feed in feeds):
            self.padding += self._graphs.rows(len(feeds)) - len(feeds)
            return self._graphs.step(feeds, tokens, self.network.logits)
        pack = Pack(feeds, self.cache, keep=True)
        if tokens is not None:
            pack.tokens.copy_(tokens)
        return self.network.logits(pack)

    def branch(self, feeds: Sequence[Feed]) -> Iterator[TorchLogits]:
        return map(self._branch, self._passes(feeds))

    @torch.inference_mode()
    def _branch(self, feeds: Sequence[Feed]) -> TorchLogits:
        self.cache.prepare(feeds, keep=False)
        branches = Branches(feeds, self.cache.device)
        with branches.hooked(self.network.blocks):
            pack = Pack(branches.feeds, self.cache, keep=False)
            return self._logits(self.network.logits(pack, branches.order))

    @torch.inference_mode()
    def residuals(self, feeds: Sequence[Feed]) -> Vector:
        self.cache.prepare(feeds, keep=False)
        pack = Pack(feeds, self.cache, keep=False)
        streams: list[Tensor] = []

        def record(_block: Any, _inputs: Any, hidden: Tensor) -> None:
            streams.append(hidden[0, pack.last])

        with ExitStack() as hooks:
            for block in self.network.blocks:
                hooks.enter_context(block.register_forward_hook(record))
            self.network.run(pack)
        return torch.stack(streams, dim=1).float().numpy(force=True)

    def _passes(self, feeds: Sequence[Feed]) -> Iterator[Sequence[Feed]]:
        start = tokens = 0
        for index, feed in enumerate(feeds):
            tokens += len(feed.tokens)
            if index > start and (tokens > self.pass_tokens or index - start == _PASS_FEEDS):
                yield feeds[start:index]
                start, tokens = index, len(feed.tokens)
        if feeds:
            yield feeds[start:]

    def copy(self, source: int, target: int, length: int) -> None:
        self.cache.table.share(source, target, length)

    def truncate(self, slot: int, length: int) -> None:
        self.cache.table.truncate(slot, length)

    def provenance(self) -> dict[str, Any]:
        why = self.network.why_plain
        path = f"plain path: {why}" if why else "fast path, with 8-bit cached values"
        dtype = self.network.model.dtype
        build = f"{transformers.__version__} (torch {torch.__version__}, {dtype}, {path})"
        return {"engine": "transformers", "build": build} | self.machine.describe(
            torch.cuda.get_device_name() if self.gpu else None
        )
