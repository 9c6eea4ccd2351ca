"""Replies that have been paid for, kept from the moment they arrive until their block is stored."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dyadlab.engines.server.completion import Completion
from dyadlab.engines.server.failures import ServerError
from dyadlab.engines.server.journal import Journal, Record
from dyadlab.engines.server.ledger import BudgetSpent
from dyadlab.errors import DyadlabError


class KeptReplies:
    """They lie in the folder of each store that they are for, whose lock the job holds."""

    def __init__(self, folders: Iterable[Path] = ()) -> None:
        self._journals = [Journal(folder / "replies.jsonl") for folder in folders]
        self._records = {r["key"]: r for journal in self._journals for r in journal.read_new()}
        self._lock = threading.Lock()
        self._used: set[str] = set()  # by the check or block in hand
        self._of_checks: set[str] = set()
        self.is_catching_up = bool(self._records)  # so far, all has come from an earlier run

    def __iter__(self) -> Iterator[tuple[str, Completion]]:
        """Yield each reply with the name of its model."""
        return ((record["model"], _completion(record)) for record in self._records.values())

    def get(self, key: str) -> Completion | None:
        with self._lock:
            self._used.add(key)
            return _completion(self._records[key]) if key in self._records else None

    def add(self, key: str, model: str, completion: Completion) -> None:
        if not self._journals:
            return
        record = {"key": key, "model": model, "reply": completion.model_dump(exclude_defaults=True)}
        with self._lock:
            self._records[key], self.is_catching_up = record, False
            for journal in self._journals:
                journal.append(record)
        for journal in self._journals:
            journal.sync()

    def forget(self, keys: Iterable[str]) -> None:
        with self._lock:
            if forgotten := self._records.keys() & keys:
                self._records = {k: r for k, r in self._records.items() if k not in forgotten}
                for journal in self._journals:
                    journal.rewrite(self._records.values())

    @contextmanager
    def for_check(self) -> Iterator[None]:
        """Keep the replies to a check for good if it passes, and ask afresh if it fails."""
        self._used = set()
        try:
            yield
        except (ServerError, BudgetSpent):
            raise  # which says nothing against the replies
        except DyadlabError:
            self.forget(self._used)
            raise
        self._of_checks |= self._used

    @contextmanager
    def for_block(self) -> Iterator[None]:
        """Let go of a block's replies once it has been stored."""
        self._used = set()
        yield
        self.forget(self._used - self._of_checks)


def _completion(record: Record) -> Completion:
    return Completion.model_validate(record["reply"])
