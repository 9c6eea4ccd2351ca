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


def _ask_driver(field: str) -> dict[str, int]:
    """A number of bytes for each GPU, or 0 where the driver doesn't tell."""
    if not shutil.which("nvidia-smi"):
        return {}
    query = ["nvidia-smi", f"--query-gpu=uuid,{field}", "--format=csv,noheader,nounits"]
    lines = subprocess.run(query, capture_output=True, text=True, check=False).stdout.splitlines()
    rows = (line.split(", ") for line in lines if line.startswith("GPU-"))
    return {uuid: int(size) * 2**20 if size.isdigit() else 0 for uuid, size in rows}


@cache
def _installed() -> dict[str, int]:
    return _ask_driver("memory.total")


def usable_gpus() -> list[str]:
    """Those that the user names, or else the largest. A small card is there for the display."""
    sizes = _installed()
    if (chosen := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not sizes:
        return [name for name, size in sizes.items() if size >= 0.9 * max(sizes.values())]
    return [name for name in chosen.split(",") if name and name != "-1"]


def _free_bytes(gpu: str) -> int:
    """CUDA may number cards in another order than the driver, so a number could be any of them."""
    free = _ask_driver("memory.free")
    return free.get(gpu, min(free.values(), default=0))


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


class GpuPlace:
    """This process's place on the GPU that has the least work. CUDA sees no other."""

    def __init__(self, gpus: list[str], seconds: float) -> None:
        with _queue() as entries:
            gpu = min(gpus, key=lambda gpu: sum(e.seconds for e in entries if e.gpu == gpu))
            self._entry = _Entry(os.getpid(), psutil.Process().create_time(), gpu, seconds)
            entries.append(self._entry)
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu

    def wait_for(self, needs: float) -> None:
        """Wait until these bytes fit beside those of the jobs that asked first, or none is left."""
        with _queue() as entries:
            entries[:] = [entry for entry in entries if entry.pid != self._entry.pid]
            ahead = [entry for entry in entries if entry.gpu == self._entry.gpu and entry.needs]
            room = ahead[0].room if ahead else _free_bytes(self._entry.gpu)
            entries.append(self._entry._replace(needs=needs, room=room))
        while ahead and needs + sum(entry.needs for entry in ahead) > room:
            time.sleep(0.05)
            ahead = [entry for entry in ahead if entry.is_alive]
