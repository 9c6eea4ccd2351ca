"""The llama.cpp backend: a KV stream for each slot.

llama.cpp batches only consecutive sequences of equal length, so a pass is a rectangle of
neighbouring slots, padded and then rolled back.
"""

import ctypes
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import llama_cpp as llama
import numpy as np

from dyadlab.engines.llamacpp.library import (
    LlamaModel,
    build_info,
    choose_gpu,
    find_gpu,
    last_warnings,
)
from dyadlab.engines.llamacpp.logits import NumpyLogits
from dyadlab.engines.local.backend import Feed
from dyadlab.engines.memory import Machine, fit_slots
from dyadlab.errors import DyadlabError

_MAX_SEQUENCES = 256


class LlamaBackend:
    out_of_memory: type[Exception] = MemoryError

    def __init__(self, path: Path, machine: Machine) -> None:
        if machine.device != "cpu" and llama.llama_supports_gpu_offload():
            machine.wait_for_gpu()
        self.machine, self.gpu = machine, choose_gpu(machine.device)
        self.model = LlamaModel(path, gpu=self.gpu is not None)
        if not self.model.can_roll_back:
            raise DyadlabError(f"{path} is a recurrent model, whose cache can't be rolled back.")
        self.trained_tokens = llama.llama_model_n_ctx_train(self.model.handle)
        self.pass_cost, self.pass_tokens = (192, 4096) if self.gpu else (6, 512)
        self.padding = 0
        self._context: Any = None
        self._free: Callable[[], object] = lambda: None

    def allocate(self, slots: int, capacity: int, expected: int) -> int:
        """Make a context in which each slot takes its whole capacity, whatever is expected."""
        self._free()
        gpu = find_gpu() if self.gpu else None
        weights = llama.llama_model_size(self.model.handle)
        free = gpu.free * self.machine.share if gpu else self.machine.host_memory(mapped=weights)
        slot_bytes = capacity * self._token_bytes() + 8 * self.model.size
        scratch = self.pass_tokens * llama.llama_model_n_embd(self.model.handle) * 160
        slots = fit_slots(min(slots, _MAX_SEQUENCES), slot_bytes, free - scratch)

        params = llama.llama_context_default_params()
        params.n_seq_max, params.n_ctx, params.n_outputs_max = slots, slots * capacity, slots
        params.n_batch, params.n_ubatch = max(self.pass_tokens, capacity), self.pass_tokens
        params.n_threads = params.n_threads_batch = self.machine.threads
        params.kv_unified, params.swa_full, params.no_perf = False, True, True
        params.offload_kqv = params.op_offload = gpu is not None
        if gpu is None:  # there, plain attention is faster on short turns, and more exact
            params.flash_attn_type = llama.LLAMA_FLASH_ATTN_TYPE_DISABLED
        self._context = llama.llama_init_from_model(self.model.handle, params)
        if not self._context:
            raise MemoryError(
                f"llama.cpp has no memory for {slots} chats of {capacity:,} tokens: "
                f"{last_warnings()}"
            )
        self._batch = llama.llama_batch_init(params.n_batch, 0, 1)
        self._free = weakref.finalize(self, _release, self._context, self._batch, self.model)
        self._memory: Any = llama.llama_get_memory(self._context)
        # The batch wants a pointer to each token's sequence id; these point into one array.
        self._ids = np.arange(slots, dtype=np.int32)
        self._pointers = np.zeros(params.n_batch, np.uintp)
        self._view(self._batch.n_seq_id, params.n_batch)[:] = 1
        self._capacity, self._lengths = capacity, [0] * slots
        return slots

    def _token_bytes(self) -> int:
        handle, architecture = self.model.handle, self.model.setting("general.architecture")
        usual = llama.llama_model_n_embd(handle) // llama.llama_model_n_head(handle)
        width = int(self.model.setting(f"{architecture}.attention.key_length") or usual)
        heads = llama.llama_model_n_layer(handle) * llama.llama_model_n_head_kv(handle)
        return int(heads * width * 4)  # a key and a value, in 16 bits

    @staticmethod
    def _view(pointer: Any, *shape: int) -> Any:
        size = int(np.prod(shape)) * ctypes.sizeof(pointer._type_)
        memory = (ctypes.c_char * size).from_address(ctypes.addressof(pointer.contents))
        return np.frombuffer(memoryview(memory), np.dtype(pointer._type_)).reshape(shape)

    def extend(self, feeds: Sequence[Feed], read: bool) -> Iterator[NumpyLogits]:
        for rectangle in self._rectangles(feeds):
            self._decode(rectangle, read)
            if read:
                logits = llama.llama_get_logits(self._context)
                rows = self._view(logits, len(rectangle), self.model.size)
                yield NumpyLogits(rows, self.machine.threads)

    def _rectangles(self, feeds: Sequence[Feed]) -> list[list[Feed]]:
        """Group feeds into passes, padding wherever that is cheaper than one more pass."""
        rectangles: list[list[Feed]] = []
        width = fullest = 0
        for feed in feeds:
            length = len(feed.tokens)
            if rectangles:
                first, last = rectangles[-1][0].slot, rectangles[-1][-1].slot
                wider = max(width, length)
                fuller = max(fullest, *self._lengths[last + 1 : feed.slot + 1])
                area = (feed.slot - first + 1) * wider
                wasted = area - (last - first + 1) * width - length
                fits = area <= self.pass_tokens and fuller + wider <= self._capacity
                if fits and wasted <= self.pass_cost:
                    rectangles[-1].append(feed)
                    width, fullest = wider, fuller
                    continue
            rectangles.append([feed])
            width, fullest = length, feed.start
        return rectangles

    def _decode(self, feeds: list[Feed], read: bool) -> None:
        first = feeds[0].slot
        rows, width = feeds[-1].slot + 1 - first, max(len(feed.tokens) for feed in feeds)
        tokens, lengths = np.zeros((rows, width), np.int32), [0] * rows
        for slot, _, fed, _ in feeds:
            lengths[slot - first] = len(fed)
            tokens[slot - first, : len(fed)] = fed
        starts = self._lengths[first : first + rows]
        self.padding += tokens.size - sum(lengths)
        buffers = self._batch
        self._view(buffers.token, rows, width)[:] = tokens
        self._view(buffers.pos, rows, width)[:] = np.add.outer(starts, np.arange(width))
        wanted = np.arange(1, width + 1) == np.array(lengths)[:, None]
        self._view(buffers.logits, rows, width)[:] = wanted & read
        addresses = self._ids.ctypes.data + self._ids.itemsize * np.arange(first, first + rows)
        self._pointers[: tokens.size] = np.repeat(addresses, width)
        ids = self._pointers.ctypes.data_as(ctypes.POINTER(ctypes.POINTER(llama.llama_seq_id)))
        batch = llama.llama_batch(
            tokens.size, buffers.token, None, buffers.pos, buffers.n_seq_id, ids, buffers.logits
        )
        if status := llama.llama_decode(self._context, batch):
            raise DyadlabError(f"llama.cpp failed to decode (status {status}): {last_warnings()}")
        for slot, (start, length) in enumerate(zip(starts, lengths), first):
            self._lengths[slot] = start + length
            if length < width:
                self.truncate(slot, start + length)

    def copy(self, source: int, target: int, length: int) -> None:
        # Between streams llama.cpp copies all or aborts.
        llama.llama_memory_seq_cp(self._memory, source, target, -1, -1)
        self.truncate(target, length)

    def truncate(self, slot: int, length: int) -> None:
        llama.llama_memory_seq_rm(self._memory, slot, length, -1)
        self._lengths[slot] = length

    def provenance(self) -> dict[str, Any]:
        return {"engine": "llama.cpp", "build": build_info()} | self.machine.describe(
            self.gpu.name if self.gpu else None
        )


def _release(context: Any, batch: Any, _model: LlamaModel) -> None:
    """Free a context and its batch. The model is an argument only so that it outlives them."""
    llama.llama_batch_free(batch)
    llama.llama_free(context)
