"""Placing one machine's jobs on its GPUs. On a cluster, the scheduler does that."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import psutil
from filelock import FileLock

from dyadlab.files import write
from dyadlab.workflow.clock import STATE
from dyadlab.workflow.gpus import free_bytes

_QUEUE = STATE / "gpus.json"


class _Entry(NamedTuple):
    """A job's place on a GPU. It lasts as long as its process, which holds the memory."""

    pid: int
    started: float
    gpu: str
    seconds: float  # of work, as estimated
    needs: float = 0  # bytes, once it has asked
    room: float = 0  # what other programs left free on the GPU

    @property
    def is_alive(self) -> bool:
        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(self.pid)
            is_same = abs(process.create_time() - self.started) < 60  # the clock may be reset
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        return False


@contextmanager
def _queue() -> Iterator[list[_Entry]]:
    STATE.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{_QUEUE}.lock"):
        saved = json.loads(_QUEUE.read_text()) if _QUEUE.exists() else []
        entries = [entry for entry in map(_Entry._make, saved) if entry.is_alive]
        yield entries
        write(_QUEUE, json.dumps(entries))


def _rooms(gpus: list[str], entries: list[_Entry]) -> dict[str, float]:
    """Return what other programs leave of each GPU: what was free before our first job took any."""
    return {**free_bytes(gpus), **{entry.gpu: entry.room for entry in entries if entry.needs}}


class GpuPlace:
    """This process's place on a GPU. CUDA sees no other."""

    def __init__(self, gpus: list[str], seconds: float, least_bytes: float = 0) -> None:
        """Take the GPU with the least work among those with room enough, or else the emptiest."""
        with _queue() as entries:
            rooms = _rooms(gpus, entries)
            roomy = [gpu for gpu in gpus if rooms[gpu] >= least_bytes]
            work = {gpu: sum(e.seconds for e in entries if e.gpu == gpu) for gpu in roomy}
            gpu = min(roomy or gpus, key=lambda gpu: (work.get(gpu, 0), -rooms[gpu]))
            self._entry = _Entry(os.getpid(), psutil.Process().create_time(), gpu, seconds)
            entries.append(self._entry)
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu

    def wait_for(self, needs: float) -> None:
        """Wait until these bytes fit beside those of the jobs that asked first, or none is left."""
        with _queue() as entries:
            entries[:] = [entry for entry in entries if entry.pid != self._entry.pid]
            ahead = [entry for entry in entries if entry.gpu == self._entry.gpu and entry.needs]
            room = _rooms([self._entry.gpu], ahead)[self._entry.gpu]
            entries.append(self._entry._replace(needs=needs, room=room))
        while ahead and needs + sum(entry.needs for entry in ahead) > room:
            time.sleep(0.05)
            ahead = [entry for entry in ahead if entry.is_alive]
