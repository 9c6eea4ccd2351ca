"""What a job may use of the machine, and how large a batch that allows."""

import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from dyadlab.engines import cgroup
from dyadlab.errors import DyadlabError

_INTERPRETER_BYTES = 600_000_000
HEADROOM = 0.9  # the share of free memory that a cache may take


def _go_ahead() -> None:
    """Wait for nothing. This is no lambda, so that a machine can be sent to another process."""


class Machine(NamedTuple):
    device: str = "auto"
    threads: int = 1
    memory_mb: int | None = None  # a scheduler's limit, which the system's counters don't show
    share: float = 1.0  # of what is free, when a second model needs the rest
    wait_for_gpu: Callable[[], None] = _go_ahead  # until other jobs leave room on it

    def host_memory(self, mapped: int = 0, loaded: int = 0) -> float:
        """Return the bytes left for a cache beside weights of these sizes.

        The system counts `loaded` weights as taken, but those `mapped` from a file as available.
        """
        free = min(psutil.virtual_memory().available, cgroup.memory_left()) - mapped
        if self.memory_mb:
            free = min(free, self.memory_mb * 1_000_000 - mapped - loaded - _INTERPRETER_BYTES)
        return float(free * self.share)

    def describe(self, gpu: str | None) -> dict[str, Any]:
        return {"device": gpu or processor(), "gpu": gpu is not None, "threads": self.threads}


def processor() -> str:
    info = Path("/proc/cpuinfo")
    match = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return match[1] if match else platform.processor() or platform.machine()


def fit_slots(wanted: int, slot_bytes: int, free: float) -> int:
    """Return how many slots fit. Halving lets small changes in free memory give the same batch."""
    slots = wanted
    while slots * slot_bytes > free * HEADROOM:
        if slots <= 2:
            raise DyadlabError(
                f"Too little memory: one dyad's cache needs {slots * slot_bytes / 1e9:.2f} GB, and "
                f"{max(0, free) / 1e9:.2f} GB is left beside the weights. Ask for more memory, or "
                "use a smaller model or fewer rounds."
            )
        slots = 2 * ceil(slots / 4)  # half, rounded up to whole dyads
    return slots


@contextmanager
def as_memory_error(kind: type[Exception]) -> Iterator[None]:
    """Turn a library's out-of-memory error into the one on which a job halves its batch."""
    try:
        yield
    except kind as error:
        raise MemoryError(str(error)) from error
