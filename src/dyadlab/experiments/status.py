"""Which model jobs are done, running or failed. A running job keeps a small file fresh."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import ResultFile
from dyadlab.files import write

_BEAT = 20  # seconds between two signs of life
_SILENCE = 120  # seconds without one, after which a job counts as killed


def _note(result: ResultFile) -> Path:
    return result.path.with_name(f".{result.path.name}.job")


@contextmanager
def running(result: ResultFile) -> Iterator[None]:
    """Keep a note beside the result while its job runs, and leave the error there if it fails."""
    note, over = _note(result), threading.Event()
    job = {"digest": result.digest, "host": socket.gethostname(), "pid": os.getpid()}

    def beat() -> None:
        while not over.wait(_BEAT):
            with suppress(OSError):
                os.utime(note)

    write(note, json.dumps(job))
    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    except Exception as error:
        with suppress(DyadlabError):  # the disk may be full
            write(note, json.dumps(job | {"error": str(error)}))
        raise
    else:
        note.unlink(missing_ok=True)
    finally:
        over.set()


def state(result: ResultFile) -> tuple[str, str]:
    """Return `done`, `running`, `failed` or `waiting`, and the reason for a failure."""
    if result.is_current():
        return "done", ""
    try:
        job = json.loads(_note(result).read_text())
        age = time.time() - _note(result).stat().st_mtime
    except FileNotFoundError:
        return "waiting", ""
    if job["digest"] != result.digest:
        return "waiting", ""
    if "error" in job:
        return "failed", job["error"]
    gone = job["host"] == socket.gethostname() and not psutil.pid_exists(job["pid"])
    return ("failed", "It was killed.") if gone or age > _SILENCE else ("running", "")
