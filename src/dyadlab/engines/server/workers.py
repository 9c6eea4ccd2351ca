"""Threads that send requests side by side, and all stop when one fails or the user interrupts."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.pool import AsyncResult, ThreadPool
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")
_GRACE = 2  # seconds that replies in flight get to arrive after Ctrl-C


class _Stopped(Exception):
    """A thread gave up because another had failed."""


class Workers:
    def __init__(self, count: int) -> None:
        self.count, self._stop = count, threading.Event()

    def pause(self, seconds: float) -> None:
        """Sleep, or raise as soon as the work is stopped."""
        if self._stop.wait(seconds):
            raise _Stopped

    @contextmanager
    def map(self, work: Callable[[T], R], items: Sequence[T]) -> Iterator[Iterator[R]]:
        """Yield the results in order. On leaving, wait for what is in flight and start no more."""
        self._stop.clear()
        errors: list[Exception] = []

        def attempt(item: T) -> R:
            try:
                self.pause(0)
                return work(item)
            except Exception as error:
                errors.append(error)
                self._stop.set()
                raise

        # Its threads are daemons. Those of concurrent.futures would hold up the program's exit.
        pool = ThreadPool(max(1, min(self.count, len(items))))
        pending = [pool.apply_async(attempt, [item]) for item in items]
        pool.close()
        patience = math.inf
        try:
            yield (_awaited(result).get() for result in pending)
        except KeyboardInterrupt:
            patience = _GRACE
            raise
        except _Stopped:
            raise errors[0] from None
        finally:
            self._stop.set()
            deadline = time.monotonic() + patience
            for result in pending:
                _awaited(result, deadline)


def _awaited(result: AsyncResult[R], deadline: float = math.inf) -> AsyncResult[R]:
    """Wait for a result in short spells. Once Polars is loaded, Ctrl-C can't end an endless one."""
    while not result.ready() and time.monotonic() < deadline:
        result.wait(0.2)
    return result
