"""Writing files whole or not at all, reading text however it was saved, and stable hashes."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chardet
from chardet import EncodingEra

from dyadlab.errors import DyadlabError

_PACKAGE = Path(__file__).parent
# The wheel carries config/, resources/ and workflow/; a checkout has them at its root.
BUNDLED = (
    _PACKAGE.parents[1] if (_PACKAGE.parents[1] / "Snakefile").exists() else _PACKAGE / "bundled"
)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` once the block has finished."""
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        if not scratch.is_symlink():
            with scratch.open("rb") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        raise DyadlabError(
            f"Can't write {path}: {error.strerror or error}. "
            "Finished work is kept; mend that and run the same command again."
        ) from error
    finally:
        if os.path.lexists(scratch):
            scratch.unlink()


def read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise DyadlabError(f"Can't read {path}: {error.strerror or error}.") from error


def write(path: Path, content: str | bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def require_space(folder: Path, needed: float, task: str) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise DyadlabError(
            f"{task} needs {needed / 1e9:.1f} GB in {folder}, and {free / 1e9:.1f} GB is free. "
            "Make room, or point DYADLAB_MODELS at a larger disk."
        )


def decode(data: bytes) -> str:
    """Return the text of a file's bytes, in whatever encoding it was saved."""
    # All of it is read, since a table's first accent may come in its last row.
    guess = chardet.detect(data, max_bytes=len(data) + 1, encoding_era=EncodingEra.MODERN_WEB)
    return data.decode(guess["encoding"] or "utf-8", errors="replace")


def digest(*parts: object) -> str:
    """Return a hash of JSON-like values that is the same in every process and release."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def seed_of(*parts: object) -> int:
    return int(digest(*parts), 16)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
