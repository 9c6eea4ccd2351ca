"""A file of JSON lines that is only added to, and of which a kill can tear only the last."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from dyadlab.errors import DyadlabError
from dyadlab.files import write

Record = dict[str, Any]


class Journal:
    """Whoever uses it sees to it that there is one writer at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self._read_to = path, 0

    def append(self, record: Record) -> None:
        try:
            with self.path.open("ab") as file:
                file.write(_line(record))
        except OSError as error:
            raise DyadlabError(
                f"Can't write {self.path}: {error.strerror or error}. "
                "Finished work is kept; mend that and run the same command again."
            ) from error

    def sync(self) -> None:
        """Wait until what was appended would outlast a power cut."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())

    def read_new(self) -> list[Record]:
        """Return the whole records that were appended since the last call."""
        records = []
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self._read_to)
            for line in file:
                with suppress(ValueError):
                    records.append(json.loads(line))
            self._read_to = file.tell()
        return records

    def rewrite(self, records: Iterable[Record]) -> None:
        if content := b"".join(map(_line, records)):
            write(self.path, content)
        else:
            self.path.unlink(missing_ok=True)
        self._read_to = len(content)


def _line(record: Record) -> bytes:
    # The line break comes first, so that a torn record never spoils the next.
    return b"\n" + json.dumps(record, separators=(",", ":")).encode()
