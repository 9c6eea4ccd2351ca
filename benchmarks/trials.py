"""Timed runs of the real experiments, store included, on whichever engine is given."""

import contextlib
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from dyadlab.engines.base import Engine, Reply, Request, Score
from dyadlab.engines.memory import Machine
from dyadlab.experiments.ablation import Arm, play_arms
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.runner import Runner
from dyadlab.experiments.simulate import simulate, simulate_together
from dyadlab.results import read_result
from dyadlab.study.cell import Cell
from dyadlab.study.config import Config, Runtime
from dyadlab.study.sources import Source
from dyadlab.study.study import Study

Figures = dict[str, Any]


def make_cell(treatment: str, dyads: int, rounds: int = 10, **changes: Any) -> Cell:
    settings = {"games": "prisoners_dilemma", "contexts": "neutral", "treatments": treatment}
    settings |= {"models": "smollm2-135m", "dyads": str(dyads), "rounds": str(rounds)}
    shipped = Study.load().sources.layers[:-2]  # the resources, without the demo's config
    settings |= {"message_tokens": 36} | changes
    return Study([*shipped, Source("benchmark", settings)]).cells[0]


class Workload:
    """Cuts each reply off at a third to all of its budget, since random weights never stop."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        return self.engine.generate([r._replace(max_tokens=_reply_length(r)) for r in requests])

    def __getattr__(self, name: str) -> Any:
        return getattr(self.engine, name)


def _reply_length(request: Request) -> int:
    lengths = range(request.max_tokens // 3, request.max_tokens + 1)
    return lengths[int(len(lengths) * request.place.draw(-1))]


class FewHistories(Workload):
    """Makes dyads play out one of eight games, so that agents share at most 16 histories."""

    def score(self, requests: Sequence[Request]) -> list[Score]:
        scores = self.engine.score(requests)
        leads = [r.place._replace(dyad=r.place.dyad % 8).draw(-1) < 0.5 for r in requests]
        logits = [(99.0, 0.0) if a else (0.0, 99.0) for a in leads]
        return [score._replace(penalized=pair) for score, pair in zip(scores, logits)]


class AnyAction(Workload):
    """Makes all actions equally likely, so that the prompts don't depend on what is scored."""

    def __init__(self, engine: Engine, scored: tuple[str, ...] | None = None) -> None:
        self.engine, self.scored = engine, scored

    def score(self, requests: Sequence[Request]) -> list[Score]:
        scores = self.engine.score([r._replace(labels=self.scored or r.labels) for r in requests])
        return [s._replace(penalized=(0.0,) * len(r.labels)) for s, r in zip(scores, requests)]


class _RunnerWithEngine(Runner):
    def __init__(self, engine: Engine, batch_size: int | None) -> None:
        super().__init__(Runtime(batch_size=batch_size), Machine())
        self.engine = engine

    def open(self, *_: Any) -> Engine:
        return self.engine

    def weights(self, models: Any) -> Any:
        return {}


def query_gpu(field: str) -> str:
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits", "--id=0"]
    return subprocess.run(query, capture_output=True, text=True, check=True).stdout.strip()


def gpu_bytes() -> int:
    return int(query_gpu("memory.used")) * 2**20


@contextlib.contextmanager
def measuring(gpu: bool) -> Iterator[Figures]:
    """Time a block, and sample the memory of this process, its children and the GPU."""
    figures, done, process = {"peak_host_gb": 0.0}, threading.Event(), psutil.Process()

    def sample() -> None:
        with contextlib.suppress(psutil.Error):
            host = sum(
                p.memory_info().rss
                for p in [process, *process.children()]
                if p.name() != "nvidia-smi"
            )
            figures["peak_host_gb"] = max(figures["peak_host_gb"], round(host / 1e9, 2))
        if gpu:
            figures["peak_gpu_gb"] = max(figures.get("peak_gpu_gb", 0), round(gpu_bytes() / 1e9, 2))

    def watch() -> None:
        while not done.wait(1):
            sample()

    threading.Thread(target=watch, daemon=True).start()
    started = time.perf_counter()
    yield figures
    figures["seconds"] = round(time.perf_counter() - started, 3)
    done.set()
    sample()


def timed(work: Callable[[], object], dyads: int, gpu: bool) -> Figures:
    with measuring(gpu) as figures:
        work()
    return figures | {"dyads": dyads, "seconds_per_dyad": figures["seconds"] / dyads}


def play_cell(
    engine: Engine, cell: Cell, gpu: bool, batch_size: int | None = None
) -> tuple[Figures, Any]:
    """The figures and the turns."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        result = ResultFile(Path("cell.parquet"), "benchmark", cell.settings.dyads)
        runner, config = _RunnerWithEngine(engine, batch_size), Config(synthetic=True)
        figures = timed(lambda: simulate(result, cell, config, runner), result.dyads, gpu)
        turns, metadata = read_result(result.path)
    counts = [block["engines"][cell.name.model].get("tokens", {}) for block in metadata["blocks"]]
    tokens = {kind: sum(count[kind] for count in counts) for kind in counts[0]}
    return figures | {"batch_size": metadata["blocks"][0]["batch_size"], "tokens": tokens}, turns


def play_cells(engine: Engine, cells: Sequence[Cell], gpu: bool) -> Figures:
    """Time cells that share their batches, and are written each into a file of its own."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        results = [
            ResultFile(Path(f"{number}.parquet"), f"benchmark-{number}", cell.settings.dyads)
            for number, cell in enumerate(cells)
        ]
        runner, config = _RunnerWithEngine(engine, None), Config(synthetic=True)
        play = partial(simulate_together, config, list(zip(results, cells)), runner)
        figures = timed(play, sum(result.dyads for result in results), gpu)
    return figures | {"cells": len(cells)}


def play_ablation(engine: Engine, cell: Cell, arms: list[Arm], gpu: bool) -> Figures:
    """Each arm's dyads count apart. `distinct` is the share of them that play unlike any other."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        result = ResultFile(Path("arms.parquet"), "benchmark", cell.settings.dyads)
        runner, dyads = _RunnerWithEngine(engine, None), result.dyads * len(arms)
        figures = timed(lambda: play_arms(result, arms, [cell], runner), dyads, gpu)
        turns, metadata = read_result(result.path)
    games = turns.group_by("layer", "arm", "dyad").agg("action").select("dyad", "action")
    return figures | {
        "arms": len(arms),
        "batch_size": metadata["blocks"][0]["batch_size"],
        "distinct": round(games.n_unique() / dyads, 3),
    }
