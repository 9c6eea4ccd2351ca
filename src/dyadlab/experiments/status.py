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
from dyadlab.progress import Progress, describe, watching

_BEAT = 20  # seconds between two signs of life
_NEWS = 2  # seconds between two looks at how far the job has come
_SILENCE = 120  # seconds without one, after which a job counts as killed


def _note(result: ResultFile) -> Path:
    return result.path.with_name(f".{result.path.name}.job")


@contextmanager
def running(result: ResultFile) -> Iterator[None]:
    """Keep a note beside the result while its job runs, and leave the error there if it fails."""
    note, over = _note(result), threading.Event()
    job = {"digest": result.digest, "host": socket.gethostname(), "pid": os.getpid()}
    latest: dict[str, float | None] = {}

    def watch(progress: Progress) -> None:
        left = progress.seconds_left
        latest.update(share=progress.share, ends=None if left is None else time.time() + left)

    def beat() -> None:
        written: dict[str, float | None] = {}
        at = time.monotonic()
        while not over.wait(_NEWS):
            if latest != written or time.monotonic() - at > _BEAT:
                written, at = dict(latest), time.monotonic()
                with suppress(DyadlabError):
                    write(note, json.dumps(job | written))

    write(note, json.dumps(job))
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        try:
            with watching(watch):
                yield
        finally:
            over.set()
            heart.join()  # so that no late beat brings the note back
    except Exception as error:
        with suppress(DyadlabError):  # the disk may be full
            write(note, json.dumps(job | {"error": str(error)}))
        raise
    note.unlink(missing_ok=True)


def state(result: ResultFile) -> tuple[str, str]:
    """Return `done`, `running`, `failed` or `waiting`, and how far it has come or why it failed."""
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
    if gone or age > _SILENCE:
        return "failed", "It was killed."
    if "share" not in job:
        return "running", ""
    left = job["ends"] - time.time() if job["ends"] else 0
    return "running", describe(job["share"], left if left > 0 else None)
