"""How far a long task has come, in plain lines, since they end up in log files too."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

_SECONDS_BETWEEN_LINES = 15
_watchers: list[Callable[["Progress"], None]] = []
log = logging.getLogger("dyadlab")


@contextmanager
def watching(watcher: Callable[["Progress"], None]) -> Iterator[None]:
    """Tell `watcher` of every step that any task of this process makes."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


def describe(share: float, seconds_left: float | None) -> str:
    if seconds_left is None:
        return f"{int(100 * share)}%"
    return f"{int(100 * share)}%, about {timedelta(seconds=round(seconds_left))} left"


class Progress:
    def __init__(self, title: str, total: float) -> None:
        self.title, self.total = title, total
        self.done = self._skipped = 0.0
        self._started = self._logged = time.monotonic()

    @property
    def share(self) -> float:
        return min(1.0, round(self.done / self.total, 9))

    @property
    def seconds_left(self) -> float | None:
        """At the pace so far, or None before there is one."""
        if not (timed := self.done - self._skipped):
            return None
        return (time.monotonic() - self._started) * max(0, self.total - self.done) / timed

    def skip(self, steps: float) -> None:
        """Count steps that an earlier run did, which say nothing of this one's pace."""
        self._skipped, self._started = self.done + steps, time.monotonic()
        self.advance(steps)

    def advance(self, steps: float) -> None:
        self.reach(self.done + steps)

    def reach(self, done: float) -> None:
        self.done, now = done, time.monotonic()
        for watcher in _watchers:
            watcher(self)
        if now - self._logged >= _SECONDS_BETWEEN_LINES and 0 < self.share < 1:
            self._logged = now
            log.info("%s: %s", self.title, describe(self.share, self.seconds_left))
