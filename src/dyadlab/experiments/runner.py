"""Working through a job's dyads a block at a time, with engines that load only if needed."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from importlib.metadata import PackageNotFoundError, version
from typing import Literal, TypeVar

import polars as pl

from dyadlab.engines.base import Engine
from dyadlab.engines.memory import Machine
from dyadlab.errors import DyadlabError
from dyadlab.experiments.store import Store, Weights
from dyadlab.game.parsing import RULE_VERSIONS
from dyadlab.game.probe import longest_chat
from dyadlab.models.locations import ModelFiles
from dyadlab.models.opening import open_engine
from dyadlab.progress import Progress
from dyadlab.results import Metadata
from dyadlab.study.cell import Cell
from dyadlab.study.config import Runtime

T = TypeVar("T")
A = TypeVar("A")
Library = Literal["llama.cpp", "transformers"]
Tick = Callable[[], None]
log = logging.getLogger("dyadlab")


def largest_batch(gpu: bool, arms: int) -> int:
    """In dyads, counting each arm's. Arms share most chats, so more of them fit in a step."""
    if not gpu:
        return 16  # more is no faster, and a kill would lose more
    return 128 if arms == 1 else 256


class Runner:
    """The engines of one job."""

    def __init__(
        self,
        runtime: Runtime,
        machine: Machine,
        library: Library = "llama.cpp",
        may_read_safetensors: bool = False,
    ) -> None:
        self._may_read_safetensors = may_read_safetensors
        self.runtime, self.machine, self.library = runtime, machine, library
        self.engines: dict[str, Engine] = {}
        self._size, self._largest = 0, runtime.batch_size  # the batch in use, and its limit

    def open(self, files: ModelFiles, cell: Cell, share: float) -> Engine:
        machine = self.machine._replace(share=share)
        return open_engine(
            files, cell, self.runtime, machine, self.library, self._may_read_safetensors
        )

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
    ) -> dict[A, tuple[pl.DataFrame, list[Metadata]]]:
        """As `complete`, for arms that have a store each and do the same units together."""

        def fill() -> None:
            lacking = {arm: set(store.missing(list(units))) for arm, store in stores.items()}
            missing = [unit for unit in units if any(unit in each for each in lacking.values())]
            if not missing:
                return
            # Sized for all units and arms, so that a resumed job forms the same batches.
            size = self._start(cells, models, len(units), len(stores), spare)
            before_work()
            log.info("%s: %d of %d dyads to do", title, len(missing), len(units))
            blocks = [
                (block, arms)
                for block in _chunks(missing, max(1, size // len(stores)))
                for arms in _chunks(list(stores), size)
                if any(lacking[arm].intersection(block) for arm in arms)
            ]
            steps = sum(len(block) for block, _ in blocks) * cells[0].settings.rounds
            progress = Progress(title, steps)
            for block, arms in blocks:
                frames, made = self._block([units[unit] for unit in block], arms, work, progress)
                for arm, rows in zip(arms, frames, strict=True):
                    if new := [unit for unit in block if unit in lacking[arm]]:
                        rows = rows if new == block else rows.filter(pl.col("unit").is_in(new))
                        stores[arm].check_sampler(made)
                        stores[arm].add(new, rows, made | {"weights": weights, "batch_size": size})

        with ExitStack() as locks:
            for store in sorted(stores.values(), key=lambda store: store.digest):  # no deadlock
                locks.enter_context(store.lock())
            weights = self.weights(models)
            check(weights)
            for store in stores.values():
                store.check_weights(weights)
            self._within_memory(title, fill)
            return {arm: store.read(list(units)) for arm, store in stores.items()}

    def _within_memory(self, title: str, work: Callable[[], None]) -> None:
        """Halve the batch whenever memory runs out. Only the block in hand is done again."""
        while True:
            try:
                return work()
            except MemoryError as error:
                if self._size <= 1:
                    raise DyadlabError(
                        f"{title} ran out of memory, and a smaller batch can't help: {error} "
                        "Ask for more memory, or use a smaller model or fewer rounds."
                    ) from error
                self._largest = self._size // 2
                log.warning("%s ran out of memory. Halving the batch to %d.", title, self._largest)

    def _start(
        self, cells: Sequence[Cell], models: Sequence[ModelFiles], dyads: int, arms: int, spare: int
    ) -> int:
        """Open the engines, and say how many dyads they can hold at once, counting each arm's."""
        for index, files in enumerate(models):
            if files.name not in self.engines:
                self.engines[files.name] = self.open(files, cells[0], 1 / (len(models) - index))
        on_cpu = any(engine.provenance().get("gpu") is False for engine in self.engines.values())
        size = min(dyads * arms, self._largest or largest_batch(not on_cpu, arms))
        self._size = size = size - size % arms or size  # whole dyads, if one fits with all its arms
        for name, engine in self.engines.items():
            seats = cells[0].seats_of(name)
            chats = [longest_chat(cell, seat) for cell in cells for seat in seats]
            chat, room = max(chats, key=lambda pair: sum(len(m.content) for m in pair[0]))
            held = engine.reserve(size * len(seats), chat, room + spare)
            self._size = size = max(1, held // len(seats))
        return size

    def _block(
        self,
        items: list[T],
        arms: list[A],
        work: Callable[[list[T], list[A], Tick], list[pl.DataFrame]],
        progress: Progress,
    ) -> tuple[list[pl.DataFrame], Metadata]:
        for engine in self.engines.values():
            engine.reset()
        started = time.monotonic()
        frames = work(items, arms, lambda: progress.advance(len(items)))
        # Each arm records its share of the time and the tokens, so that they add up.
        engines = {name: engine.provenance() for name, engine in self.engines.items()}
        for about in engines.values():
            if "tokens" in about:
                about["tokens"] = {kind: n // len(arms) for kind, n in about["tokens"].items()}
        return frames, {
            "seconds": round((time.monotonic() - started) / len(arms), 3),
            "engines": engines,
            "dequantized": self.runtime.dequantize and self.library == "llama.cpp",
            "versions": _versions(),
            "parsing_versions": RULE_VERSIONS,
        }


def _chunks(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def _versions() -> dict[str, str]:
    versions = {}
    for package in ("dyadlab", "llama-cpp-python", "numpy", "polars", "jinja2"):
        try:
            versions[package] = version(package)
        except PackageNotFoundError:
            versions[package] = "unknown"
    return versions
