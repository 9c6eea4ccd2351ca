"""What a job will need: tokens, memory and time. Rough on purpose; a retry asks for more."""

from collections.abc import Sequence
from math import ceil
from os.path import getsize
from typing import NamedTuple

from dyadlab.engines.libraries import Library
from dyadlab.engines.memory import HEADROOM
from dyadlab.experiments.runner import largest_batch
from dyadlab.game.probe import estimate_tokens, longest_chat, thought_tokens
from dyadlab.models.locations import ModelFiles
from dyadlab.study.cell import Cell

# Tokens a second for each billion parameters, as docs/performance.md has them.
_H100_RATE = {"llama.cpp": 52_000, "transformers": 185_000}
_CORE_RATE = 60
_CORE_OVERHEAD = 0.5  # billions: on a CPU, a small model's attention costs as much as its weights
_LOADING = {"llama.cpp": 3, "transformers": 9}  # seconds, from the start of a job
_GPU_SCRATCH = 4e9  # bytes, for CUDA itself and a pass
_CACHE_MB_PER_TOKEN = 0.35  # Gemma 2 9B's, the largest in the catalogue


class Cost(NamedTuple):
    models: Sequence[ModelFiles] = ()
    tokens: int = 0
    chat_tokens: int = 0
    dyads: int = 0
    arms: int = 1  # that play each dyad side by side

    @property
    def _billions(self) -> float:
        return sum(files.billions for files in self.models if not files.model.url)

    def _chats(self, gpu: bool) -> int:
        """In the largest batch that the job would take."""
        return 2 * min(self.dyads * self.arms, largest_batch(gpu, self.arms))

    def _cache_mb(self, chats: int) -> float:
        return chats * self.chat_tokens * _CACHE_MB_PER_TOKEN * min(1, self._billions / 2)

    def memory_mb(self, engine: Library | None, gpu: bool, attempt: int = 1) -> int:
        if engine == "transformers":  # it holds the file and two copies while it dequantizes
            weights = 1000 * self._billions * (5 if gpu else 9)
        else:
            weights = sum(files.megabytes for files in self.models) * (1 if gpu else 2)
        cache = 0 if gpu else self._cache_mb(self._chats(gpu))
        return ceil((3000 + weights + cache) * 1.5 ** (attempt - 1))

    def least_gpu_mb(self, sixteen_bits: bool) -> int:
        """For one dyad at a time. It needs no weights, unlike `gpu_bytes`."""
        if not self._billions:
            return 0
        stored = sum(files.megabytes for files in self.models)
        weights = 2000 * self._billions if sixteen_bits else stored
        return ceil(weights + _GPU_SCRATCH / 1e6 + self._cache_mb(2))

    @property
    def cached_tokens(self) -> float:
        """In the largest batch on a GPU. The count tends to be low, and a slot is rounded up."""
        return self._chats(gpu=True) * (1.2 * self.chat_tokens + 256)

    def gpu_bytes(self, sixteen_bits: bool) -> float:
        """For the weights, which must be here, and the largest batch that it would take."""
        from dyadlab.engines.gguf_header import read_header

        paths = [files.weights for files in self.models if not files.model.url]
        headers = [read_header(path) for path in paths]
        dequantized, stored = 2 * sum(h.parameters for h in headers), sum(map(getsize, paths))
        cache = self.cached_tokens * max(h.cache_bytes for h in headers)
        return (dequantized if sixteen_bits else stored) + _GPU_SCRATCH + cache / HEADROOM

    def seconds(self, engine: Library | None, gpu: bool) -> float:
        """On one H100, or on one core. A server's time isn't counted."""
        if not (engine and self._billions and self.tokens):
            return 0
        on_core = (self._billions + _CORE_OVERHEAD) / _CORE_RATE
        a_token = self._billions / _H100_RATE[engine] if gpu else on_core
        return _LOADING[engine] + self.tokens * a_token

    def minutes(self, gpu: bool, threads: int, attempt: int = 1) -> int:
        """A scheduler's limit, with room for a GPU a ninth as fast, or for slow cores."""
        rate = _H100_RATE["llama.cpp"] / 9 if gpu else _CORE_RATE / 6 * threads
        work = self.tokens * (self._billions or 1) / rate / 60
        return ceil((10 + self._billions + work) * 2.0 ** (attempt - 1))


def play_cost(cells: Sequence[Cell], dyads: int, passes: float = 1) -> Cost:
    """At most what `passes` over these dyads' chats take; equal chats make it less."""
    lengths = [estimate_tokens(chat) + spare for c in cells for chat, spare in [longest_chat(c, 0)]]
    settings = cells[0].settings
    grows = settings.history == "chat" and settings.memory is None
    rereads = 1 if grows else settings.rounds / (1 if settings.memory else 3)
    # Thoughts that don't stay in the chat are written all the same.
    thoughts = settings.rounds * settings.reasoning_tokens * (settings.reasoning != "none")
    written = len(cells) * (thoughts - thought_tokens(cells[0]))
    rounds = sum((settings.continuation or 1) ** number for number in range(settings.rounds))
    tokens = 2 * dyads * (sum(lengths) * rereads + written) * passes * (rounds / settings.rounds)
    models = [ModelFiles(*entry) for entry in cells[0].models.items()]
    return Cost(models, ceil(tokens) if models else 0, max(lengths), dyads * len(cells))
