"""Placing one machine's jobs on its GPUs. On a cluster, the scheduler does that."""

import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

import psutil
from filelock import FileLock

from dyadlab.files import write
from dyadlab.workflow.clock import STATE

JOBS_PER_GPU = 4  # so that some start up while others work
_QUEUE = STATE / "gpus.json"


@cache
def _installed() -> dict[str, int]:
    """The mebibytes of each GPU, or 0 where the driver doesn't tell."""
    if not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", "--query-gpu=uuid,memory.total", "--format=csv,noheader,nounits"]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    rows = (line.split(", ") for line in lines if line.startswith("GPU-"))
    return {uuid: int(size) if size.isdigit() else 0 for uuid, size in rows}


def usable_gpus() -> dict[str, int]:
    """The bytes of each GPU that the user names, or else of the largest ones.

    A small card is there for the display.
    """
    sizes = {name: size * 2**20 for name, size in _installed().items()}
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not sizes:
        return {name: size for name, size in sizes.items() if size >= 0.9 * max(sizes.values())}
    # CUDA may number cards in another order than the driver, so a number could be any of them.
    names = (name for name in chosen.split(",") if name and name != "-1")
    return {name: sizes.get(name, min(sizes.values())) for name in names}


class _Entry(NamedTuple):
    """A job's place on a GPU. It lasts as long as its process, which holds the memory."""

    pid: int
    started: float
    gpu: str
    needs: float = 0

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


class GpuPlace:
    """This process's place on the GPU that has the fewest jobs. CUDA sees no other."""

    def __init__(self, gpus: dict[str, int]) -> None:
        with _queue() as entries:
            gpu = min(gpus, key=[entry.gpu for entry in entries].count)
            self._entry = _Entry(os.getpid(), psutil.Process().create_time(), gpu)
            entries.append(self._entry)
        self._size = gpus[gpu]
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu

    def wait_for(self, needs: float) -> None:
        """Wait until these bytes fit beside those of the jobs that asked first, or none is left."""
        with _queue() as entries:
            entries[:] = [entry for entry in entries if entry.pid != self._entry.pid]
            ahead = [entry for entry in entries if entry.gpu == self._entry.gpu and entry.needs]
            entries.append(self._entry._replace(needs=needs))
        while ahead and needs + sum(entry.needs for entry in ahead) > self._size:
            time.sleep(0.05)
            ahead = [entry for entry in ahead if entry.is_alive]
