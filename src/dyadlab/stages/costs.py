"""What a job will need: tokens, memory and time. A scheduler's retry asks for more."""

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
from dyadlab.study.config import Runtime

# These are fitted to docs/performance.md, and tests/workflow/test_costs.py holds them to it.
# Tokens a second for each billion parameters:
_H100_RATE = {"llama.cpp": 52_000, "transformers": 310_000}
_CORE_RATE = 60
_CORE_OVERHEAD = 0.25  # billions: on a CPU, attention and decoding slow a small model the most
# PyTorch is so fast at prompts that the rest counts too. Each step of decoding reads the weights,
# and each token that is written reads its chat's cache.
_H100_STEP_SECONDS = 0.00045  # for each billion parameters
_H100_CACHE_RATE = 3.2e12  # bytes a second, counting values at 16 bits though they have 8
_H100_BYTES = 80e9
_STARTING = {"llama.cpp": 3, "transformers": 12}  # seconds, until a process's model is loaded
_STARTING_ALONE = 10  # seconds more for a cluster's job: its own Snakemake, and no overlap
_BUDGET_USED = 0.75  # by a message or a thought, on average
_GPU_SCRATCH = 4e9  # bytes, for CUDA itself and a pass


class Cost(NamedTuple):
    """The size of a job, from which its memory and time are estimated."""

    models: Sequence[ModelFiles] = ()
    tokens: int = 0  # if every message and thought takes its whole budget
    chat_tokens: int = 0
    dyads: int = 0
    arms: int = 1  # that play each dyad side by side
    budgeted: float = 0  # the share of the tokens that lies in messages and thoughts
    steps: int = 0  # of decoding, for one batch
    seats: int = 2  # that a model fills in a dyad
    batch_size: int | None = None  # if the config sets one
    left: float = 1  # the share of the work that is not yet stored

    @property
    def local_models(self) -> list[ModelFiles]:
        return [files for files in self.models if not files.model.url]

    @property
    def _billions(self) -> float:
        return sum(files.billions for files in self.local_models)

    @property
    def _token_bytes(self) -> float:
        return max((files.cache_bytes for files in self.local_models), default=0)

    @property
    def tokens_left(self) -> int:
        return round(self.tokens * self.left)

    def _chats(self, gpu: bool) -> int:
        """Count the chats in the largest batch that the job would take."""
        largest = largest_batch(self.batch_size, gpu, self.arms)
        return self.seats * min(self.dyads * self.arms, largest)

    def _cache_mb(self, chats: int) -> float:
        return chats * self.chat_tokens * self._token_bytes / 1e6

    def memory_mb(self, engine: Library | None, gpu: bool, attempt: int = 1) -> int:
        """Return the host memory to ask for, which grows by half with each attempt."""
        if engine == "transformers":  # it holds the file and two copies while it dequantizes
            weights = 1000 * self._billions * (5 if gpu else 9)
        else:
            weights = sum(files.megabytes for files in self.models) * (1 if gpu else 2)
        cache = 0 if gpu else self._cache_mb(self._chats(gpu))
        if engine == "transformers":
            cache *= 2  # on a CPU it has 32 bits
        return ceil((3000 + weights + cache) * 1.5 ** (attempt - 1))

    def least_gpu_mb(self, sixteen_bits: bool) -> int:
        """Return the GPU memory for one dyad at a time. Unlike `gpu_bytes`, it reads no file."""
        if not self._billions:
            return 0
        stored = sum(files.megabytes for files in self.models)
        weights = 2000 * self._billions if sixteen_bits else stored
        return ceil(weights + _GPU_SCRATCH / 1e6 + self._cache_mb(2))

    @property
    def cached_tokens(self) -> float:
        """The tokens of a GPU's largest batch, with room for a low count and for rounding up."""
        return self._chats(gpu=True) * (1.2 * self.chat_tokens + 256)

    def gpu_bytes(self, sixteen_bits: bool) -> float:
        """Return the GPU memory for the weights, which must be here, and the largest batch."""
        from dyadlab.engines.llamacpp.gguf_header import read_header

        paths = [files.weights for files in self.local_models]
        headers = [read_header(path) for path in paths]
        dequantized, stored = 2 * sum(h.parameters for h in headers), sum(map(getsize, paths))
        cache = self.cached_tokens * max(h.cache_bytes for h in headers)
        return (dequantized if sixteen_bits else stored) + _GPU_SCRATCH + cache / HEADROOM

    def start_seconds(self, engine: Library | None, on_cluster: bool = False) -> float:
        """Return the time from a process's start until its models are loaded, if it needs them."""
        if not (engine and self._billions and self.tokens_left):
            return 0
        return _STARTING[engine] + on_cluster * _STARTING_ALONE

    def work_seconds(self, engine: Library | None, gpu: bool) -> float:
        """Return the time on one H100 or on one core, without loading or any server's time."""
        if not (engine and self._billions):
            return 0
        if not gpu:
            return self.tokens_left * (self._billions + _CORE_OVERHEAD) / _CORE_RATE
        used = 1 - self.budgeted * (1 - _BUDGET_USED)
        seconds = self.tokens * used * self._billions / _H100_RATE[engine]
        if engine == "transformers":
            seconds += self._decoding_seconds(self.chat_tokens * used)
        return seconds * self.left

    def _decoding_seconds(self, chat_tokens: float) -> float:
        chats, chat_bytes = self.seats * self.dyads * self.arms, chat_tokens * self._token_bytes
        room = (_H100_BYTES - 2e9 * self._billions - _GPU_SCRATCH) * HEADROOM
        batches = ceil(chats / max(2, min(self._chats(gpu=True), room / chat_bytes)))
        # Over a match, a chat has half its final length on average.
        read = chats * self.steps * _BUDGET_USED * chat_bytes / 2
        return batches * self.steps * self._billions * _H100_STEP_SECONDS + read / _H100_CACHE_RATE

    def minutes(self, gpu: bool, threads: int, attempt: int = 1) -> int:
        """Return a scheduler's limit, with room for a GPU a ninth as fast, or for slow cores."""
        rate = _H100_RATE["llama.cpp"] / 9 if gpu else _CORE_RATE / 6 * threads
        work = self.tokens * (self._billions or 1) / rate / 60
        return ceil((10 + self._billions + work) * 2.0 ** (attempt - 1))


def play_cost(cells: Sequence[Cell], dyads: int, runtime: Runtime, passes: float = 1) -> Cost:
    """Return the most that playing these dyads `passes` times takes. Equal chats make it less."""
    chats = [longest_chat(cell, 0) for cell in cells]
    lengths = [estimate_tokens(chat) + spare for chat, spare in chats]
    settings = cells[0].settings
    rereads: float = 1  # a chat that only grows is evaluated once
    if settings.memory:
        rereads = settings.rounds
    elif settings.history != "chat" or settings.memory is not None:
        rereads = settings.rounds / 3
    # Thoughts that don't stay in the chat are written all the same.
    thoughts = 0 if settings.reasoning == "none" else settings.rounds * settings.reasoning_tokens
    written = len(cells) * (thoughts - thought_tokens(cells[0]))
    rounds = sum((settings.continuation or 1) ** number for number in range(settings.rounds))
    seats = max(sum(not cell.strategy_in(seat) for seat in cell.seats) for cell in cells)
    tokens = (
        seats * dyads * (sum(lengths) * rereads + written) * passes * (rounds / settings.rounds)
    )
    talking_rounds = sum(bool(cells[0].speakers(n + 1)) for n in range(settings.rounds))
    models = [ModelFiles(*entry) for entry in cells[0].models.items()]
    return Cost(
        models,
        ceil(tokens) if models else 0,
        max(lengths),
        dyads * len(cells),
        seats=max(2, seats),
        budgeted=sum(spare for _, spare in chats) / sum(lengths),
        steps=round(
            (talking_rounds * settings.message_tokens + thoughts) * rounds / settings.rounds
        ),
        batch_size=runtime.batch_size,
    )


def scoring_cost(cells: Sequence[Cell], dyads: int, runtime: Runtime, passes: float) -> Cost:
    """Return the cost of `passes` over recorded chats, in which nothing is written."""
    return play_cost(cells, dyads, runtime, passes)._replace(steps=0)
