"""What a study has asked of servers, over all its jobs and runs, and the budget that caps it.

Before a request is sent, it is entered at the most that it can cost. Its reply then corrects the
entry. So a job that is killed leaves the ledger too high, and never too low.
"""

import os
import socket
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import astuple, dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import FileLock

from dyadlab.engines.server.journal import Journal, Record
from dyadlab.errors import DyadlabError
from dyadlab.money import money
from dyadlab.study.models import Price
from dyadlab.study.study import Study

TIMEOUT = 600  # seconds that a request may take
_POLL = 0.05  # seconds between two looks at a budget that requests in flight are holding


class Tokens(NamedTuple):
    prompt: int = 0
    generated: int = 0


@dataclass
class Usage:
    requests: float = 0
    prompt_tokens: float = 0
    generated_tokens: float = 0
    cost: float = 0

    def add(self, tokens: Tokens, cost: float = 0, times: float = 1) -> None:
        self.requests += times
        self.prompt_tokens += times * tokens.prompt
        self.generated_tokens += times * tokens.generated
        self.cost += times * cost

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other))))


class BudgetSpent(DyadlabError):
    pass


class Ledger:
    def __init__(self, path: Path, prices: Mapping[str, Price], budget: float | None) -> None:
        self.prices, self.budget, self._journal = prices, budget, Journal(path)
        self._threads = threading.Lock()
        self._counted: dict[str, Usage] = defaultdict(Usage)  # by model, as its server counted
        self._lost = Usage()  # requests that may have been billed, and brought no count
        self._open: dict[str, Record] = {}  # by id

    def reserve(self, model: str, most: Tokens, pause: Callable[[float], None]) -> Record:
        """Enter a request that is about to be sent, or raise if the budget can't cover it.

        Where requests in flight are in the way, it pauses until their real cost is known.
        """
        entry: Record = {"id": uuid.uuid4().hex[:12], "model": model, **self._bill(model, most)}
        entry |= {"state": "sent", "host": socket.gethostname(), "pid": os.getpid()}
        while True:
            with self._locked():
                if self._has_room_for(entry["cost"] or 0):
                    self._journal.append(entry | {"time": round(time.time())})
                    break
            pause(_POLL)
        if self.budget:
            self._journal.sync()
        return entry

    def settle(self, entry: Record, used: Tokens | None) -> None:
        """Correct an entry to what its request used. Without a count it stays at the most."""
        bill = self._bill(entry["model"], Tokens(*entry["tokens"]) if used is None else used)
        state = "lost" if used is None else "counted"
        with self._locked():
            self._journal.append(
                {"id": entry["id"], "model": entry["model"], "state": state} | bill
            )

    def counted(self) -> dict[str, Usage]:
        """Return what each model has used, by its server's own count."""
        self._catch_up()
        return dict(self._counted)

    def uncounted(self) -> Usage:
        """Return the most that the requests used which were sent, and will never be counted."""
        self._catch_up()
        usage = replace(self._lost)
        for entry in self._open.values():
            if not _is_in_flight(entry):
                usage.add(Tokens(*entry["tokens"]), self._cost([entry]))
        return usage

    def spent(self) -> float:
        """Return what counts against the budget, without the requests in flight."""
        return sum(usage.cost for usage in self.counted().values()) + self.uncounted().cost

    def _has_room_for(self, cost: float) -> bool:
        if self.budget is None or not cost:
            return True
        self._catch_up()
        settled = sum(usage.cost for usage in (self._lost, *self._counted.values()))
        if settled + self._cost(self._open.values()) + cost <= self.budget:
            return True
        if (spent := self.spent()) + cost > self.budget:
            raise BudgetSpent(
                f"The study has spent {money(spent)} of its budget of {money(self.budget)}, and "
                f"the next request could cost {money(cost)}. Every reply is kept: raise `budget` "
                "and run the same command again to go on."
            )
        return False

    def _catch_up(self) -> None:
        for entry in self._journal.read_new():
            if entry["state"] == "sent":
                self._open[entry["id"]] = entry
                continue
            self._open.pop(entry["id"], None)
            if any(entry["tokens"]):
                usage = self._lost if entry["state"] == "lost" else self._counted[entry["model"]]
                usage.add(Tokens(*entry["tokens"]), self._cost([entry]))

    def _bill(self, model: str, tokens: Tokens) -> Record:
        price = self.prices.get(model)
        return {"tokens": tokens, "cost": price.of(*tokens) if price else None}

    def _cost(self, entries: Iterable[Record]) -> float:
        """Add up entries at the price of their day, or at today's if the model had none then."""
        bills = (self._bill(e["model"], e["tokens"]) if e["cost"] is None else e for e in entries)
        return sum(bill["cost"] or 0 for bill in bills)

    @cached_property
    def _jobs(self) -> FileLock:
        path = self._journal.path
        path.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(path.with_name(f".{path.name}.lock"))

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads, self._jobs.acquire(poll_interval=0.002):
            yield


def _is_in_flight(entry: Record) -> bool:
    is_gone = entry["host"] == socket.gethostname() and not psutil.pid_exists(entry["pid"])
    return not is_gone and time.time() - entry["time"] < TIMEOUT


@cache
def ledger_of(study: Study) -> Ledger:
    prices = {name: model.price for name, model in study.catalogue.models.items() if model.price}
    return Ledger(study.results / "usage.jsonl", prices, study.config.budget)
