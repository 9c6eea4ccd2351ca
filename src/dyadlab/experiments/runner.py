"""Working through a job's dyads a block at a time, with engines that load only if needed."""

import gc
import logging
import time
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from math import ceil
from typing import NamedTuple, TypeVar

import polars as pl

from dyadlab.engines.base import Engine
from dyadlab.engines.libraries import Choice, Library
from dyadlab.engines.local.engine import LocalEngine
from dyadlab.engines.memory import Machine
from dyadlab.engines.server.kept import KeptReplies
from dyadlab.engines.server.ledger import Ledger
from dyadlab.errors import DyadlabError
from dyadlab.experiments.auto_backend import choose_library
from dyadlab.experiments.blocks import (
    Units,
    blocks_of_arms,
    blocks_of_arms_in_turn,
    blocks_of_cells,
    count_units,
)
from dyadlab.experiments.store import Store, Weights
from dyadlab.game.parsing import RULE_VERSIONS
from dyadlab.game.probe import longest_chat
from dyadlab.models.locations import ModelFiles
from dyadlab.models.opening import open_engine, open_server, reopen_engine
from dyadlab.progress import Progress
from dyadlab.results import Metadata
from dyadlab.study.cell import Cell
from dyadlab.study.config import Runtime

T = TypeVar("T")
A = TypeVar("A")
Tick = Callable[[], None]
BlockWork = Callable[[Units, Tick], list[pl.DataFrame]]  # gives the rows of each store
log = logging.getLogger("dyadlab")


def largest_batch(configured: int | None, gpu: bool, arms: int = 1) -> int:
    """Return the most dyads in a batch, counting each arm's. Arms share chats, so more fit."""
    if configured:
        return configured
    if not gpu:
        return 16  # more is no faster, and a kill would lose more
    return 128 if arms == 1 else 256


class _Task(NamedTuple):
    """The units that some stores are to hold, and how to do them."""

    title: str
    wanted: Units
    dyads: int  # in a batch that held all of them
    cells: Sequence[Cell]
    models: Sequence[ModelFiles]
    blocks: Callable[[Units, int], list[Units]]  # from what is lacking, and the batch size
    work: BlockWork
    before_work: Callable[[], None]
    arms: int = 1  # that play side by side
    spare: int = 0


class Runner:
    """The engines of one job, or of several in turn. A model stays loaded from one to the next."""

    def __init__(
        self,
        runtime: Runtime,
        machine: Machine,
        choice: Choice = "llama.cpp",
        may_read_safetensors: bool = False,
        ledger: Ledger | None = None,
    ) -> None:
        self._choice, self._may_read_safetensors = choice, may_read_safetensors
        self.runtime, self.machine = runtime, machine
        self.library: Library = "llama.cpp" if choice == "auto" else choice
        self.engines: dict[str, Engine] = {}  # of the work in hand
        self._ledger, self._kept = ledger, KeptReplies()  # for served models
        self._loaded: dict[str, LocalEngine] = {}
        self._size = 0  # of the batch in use
        self._limits: dict[Hashable, int] = {}  # for each kind of work that has run out of memory

    def open(self, files: ModelFiles, cell: Cell, share: float) -> Engine:
        if files.name in self._loaded:
            return reopen_engine(self._loaded[files.name], files, cell)
        if files.model.url:
            return open_server(files, cell, self.runtime, self._kept, self._ledger)
        machine = self.machine._replace(share=share)
        self._loaded[files.name] = engine = open_engine(
            files, cell, self.runtime, machine, self.library, self._may_read_safetensors
        )
        return engine

    def weights(self, models: Sequence[ModelFiles]) -> Weights:
        return {files.name: files.fingerprint() for files in models}

    def complete(
        self,
        title: str,
        store: Store,
        units: Mapping[str, T],
        cells: Sequence[Cell],
        models: Sequence[ModelFiles],
        work: Callable[[list[T], Tick], pl.DataFrame],
        check: Callable[[Weights], None] = lambda weights: None,
        spare: int = 0,
        before_work: Callable[[], None] = lambda: None,
    ) -> tuple[pl.DataFrame, list[Metadata]]:
        """Do the units that the store lacks, then read all of them from it.

        `work` ticks once a round. `spare` is how many tokens it may add to a played prompt.
        `before_work` is called once the engines are open, if there is any work.
        """

        def one_arm(items: list[T], _: list[None], tick: Tick) -> list[pl.DataFrame]:
            return [work(items, tick)]

        return self.complete_arms(
            title, {None: store}, units, cells, models, one_arm, check, spare, before_work
        )[None]

    def complete_arms(
        self,
        title: str,
        stores: Mapping[A, Store],
        units: Mapping[str, T],
        cells: Sequence[Cell],
        models: Sequence[ModelFiles],
        work: Callable[[list[T], list[A], Tick], list[pl.DataFrame]],
        check: Callable[[Weights], None] = lambda weights: None,
        spare: int = 0,
        before_work: Callable[[], None] = lambda: None,
        in_turn: bool = False,
    ) -> dict[A, tuple[pl.DataFrame, list[Metadata]]]:
        """Do as `complete`, for arms that have a store each and do the same units together.

        Arms that work `in_turn` use the same chats, and so need no more room than one does.
        """
        arm_of = {store: arm for arm, store in stores.items()}

        def do(block: Units, tick: Tick) -> list[pl.DataFrame]:
            items = [units[unit] for unit in next(iter(block.values()))]
            return work(items, [arm_of[store] for store in block], tick)

        names, arms = list(units), 1 if in_turn else len(stores)
        wanted, dyads = dict.fromkeys(arm_of, names), arms * len(names)
        blocks = partial(blocks_of_arms_in_turn if in_turn else blocks_of_arms, names)
        task = _Task(title, wanted, dyads, cells, models, blocks, do, before_work, arms, spare)
        with self._filled(task, check):
            return {arm: store.read(names) for arm, store in stores.items()}

    def complete_cells(
        self,
        title: str,
        wanted: Units,
        cells: Sequence[Cell],
        models: Sequence[ModelFiles],
        work: BlockWork,
        check: Callable[[Weights], None],
        before_work: Callable[[], None],
    ) -> list[tuple[pl.DataFrame, list[Metadata]]]:
        """Do as `complete`, for cells that have a store and units each, and share their batches."""
        dyads = count_units(wanted)
        task = _Task(title, wanted, dyads, cells, models, blocks_of_cells, work, before_work)
        with self._filled(task, check):
            return [store.read(units) for store, units in wanted.items()]

    @contextmanager
    def _filled(self, task: _Task, check: Callable[[Weights], None]) -> Iterator[None]:
        """Lock the task's stores and fill them, halving the batch whenever memory runs out."""
        with ExitStack() as locks:
            for store in sorted(task.wanted, key=lambda store: store.digest):  # no deadlock
                locks.enter_context(store.lock())
            weights = self.weights(task.models)
            check(weights)
            for store in task.wanted:
                store.check_weights(weights)
            self._size = 0
            while True:
                try:
                    self._fill(task, weights)
                    break
                except MemoryError as error:
                    self._halve_batch(task, error)
            yield

    def _fill(self, task: _Task, weights: Weights) -> None:
        lacking = {store: store.missing(units) for store, units in task.wanted.items()}
        if not (due := count_units(lacking)):
            return
        self._kept = KeptReplies(store.folder for store in task.wanted)
        self._open_engines(task)
        size = self._reserve(task)
        with self._kept.for_check():
            task.before_work()
        log.info("%s: %d of %d dyads to do", task.title, due, count_units(task.wanted))
        blocks = task.blocks(lacking, size)
        stored = count_units(task.wanted) - due
        progress = Progress(task.title, stored + sum(map(count_units, blocks)))
        progress.skip(stored)
        for block in blocks:
            with self._kept.for_block():
                frames, provenance = self._do_block(block, task, progress)
                _store(block, frames, provenance | {"weights": weights, "batch_size": size})

    def _halve_batch(self, task: _Task, error: MemoryError) -> None:
        if self._size <= 1:
            raise DyadlabError(
                f"{task.title} ran out of memory, and a smaller batch can't help: {error} "
                "Ask for more memory, or use a smaller model or fewer rounds."
            ) from error
        self._limits[_kind(task)] = halved = self._size // 2
        log.warning("%s ran out of memory. Halving the batch to %d.", task.title, halved)

    def _open_engines(self, task: _Task) -> None:
        self.engines.clear()
        local = [files for files in task.models if not files.model.url]
        if local and self._choice == "auto":
            library = choose_library(task.title, local, task.wanted, self.machine.device)
            if library != self.library and self._loaded:
                self._loaded.clear()
                gc.collect()  # so that the two libraries never hold the weights at once
            self.library = library
        for index, files in enumerate(task.models):
            share = 1 / (len(task.models) - index)
            self.engines[files.name] = self.open(files, task.cells[0], share)

    def _reserve(self, task: _Task) -> int:
        """Make room in the engines, and return how many dyads fit at once, counting each arm's."""
        on_cpu = any(engine.provenance().get("gpu") is False for engine in self.engines.values())
        largest = largest_batch(self.runtime.batch_size, not on_cpu, task.arms)
        # Sized for all units and arms, so that a resumed job forms the same batches.
        size = min(task.dyads, self._limits.get(_kind(task), largest))
        if size >= task.arms:
            size -= size % task.arms  # so that a dyad's arms stay together
        self._size = size
        if len(self._loaded) > 1:  # each takes its share of what is free, so all let go first
            for loaded in self._loaded.values():
                loaded.release()
        for name, engine in self.engines.items():
            self._size = size = _reserve_in(engine, name, task, size)
        return size

    def _do_block(
        self, block: Units, task: _Task, progress: Progress
    ) -> tuple[list[pl.DataFrame], Metadata]:
        for engine in self.engines.values():
            engine.reset()
        started = time.monotonic()
        shares = iter(_shares_of_rounds(task.cells[0]))

        def tick() -> None:
            count = progress.skip if self._kept.is_catching_up else progress.advance
            count(count_units(block) * next(shares, 0))

        frames = task.work(block, tick)
        return frames, {
            "seconds": time.monotonic() - started,
            "engines": {name: engine.provenance() for name, engine in self.engines.items()},
            "dequantized": self.runtime.dequantize and self.library == "llama.cpp",
            "versions": _versions(),
            "parsing_versions": RULE_VERSIONS,
        }


def _reserve_in(engine: Engine, model: str, task: _Task, size: int) -> int:
    """Make room in one model's engine for `size` dyads or fewer, and say for how many."""
    seats = max(len(cell.seats_of(model)) for cell in task.cells)
    chats = [longest_chat(cell, seat) for cell in task.cells for seat in cell.seats_of(model)]
    chat, room = max(chats, key=lambda pair: sum(len(message.content) for message in pair[0]))

    def reserve(dyads: int) -> int:
        return max(1, engine.reserve(dyads * seats, chat, room + task.spare) // seats)

    # An engine halves what doesn't fit, but a block takes all of a dyad's arms or none. With ten
    # arms, 30 halved to 15 would be one dyad at a time, so 20 is tried too.
    held = reserve(size)
    rounded_up = ceil(held / task.arms) * task.arms
    if not held < rounded_up < size:
        return held
    return rounded_up if reserve(rounded_up) == rounded_up else reserve(held)


def _store(block: Units, frames: Sequence[pl.DataFrame], provenance: Metadata) -> None:
    for (store, units), rows in zip(block.items(), frames, strict=True):
        if new := store.missing(units):
            rows = rows if new == units else rows.filter(pl.col("unit").is_in(new))
            share = _share_of(provenance, len(units), count_units(block))
            store.check_sampler(share)
            store.add(new, rows, share)


def _shares_of_rounds(cell: Cell) -> list[float]:
    """Return each round's share of a dyad's work. With random endings, late rounds are rare."""
    chances = [(cell.settings.continuation or 1) ** n for n in range(cell.settings.rounds)]
    total = sum(chances)
    return [chance / total for chance in chances]


def _kind(task: _Task) -> Hashable:
    """Return what tasks have in common whose dyads need about as much memory."""
    name = task.cells[0].name
    return name.variant, name.treatment, task.arms, task.spare


def _share_of(block: Metadata, units: int, total: int) -> Metadata:
    """Give a store its share of a block's time and tokens, so that those of all stores add up."""
    engines = {name: dict(about) for name, about in block["engines"].items()}
    for about in engines.values():
        if "tokens" in about:
            about["tokens"] = {kind: n * units // total for kind, n in about["tokens"].items()}
    return block | {"seconds": round(block["seconds"] * units / total, 3), "engines": engines}


def _versions() -> dict[str, str]:
    versions = {}
    for package in ("dyadlab", "llama-cpp-python", "numpy", "polars", "jinja2"):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            versions[package] = "unknown"
    return versions
