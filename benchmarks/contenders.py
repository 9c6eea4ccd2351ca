"""Each contender's runs. Each gets a process to itself, so that its memory is its own."""

import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.baselines import SerialLlama, SerialTransformers
from benchmarks.server import PinnedSlots, serving
from benchmarks.trials import FewHistories, Figures, Workload, make_cell, play_cell, timed
from dyadlab.engines.base import Engine
from dyadlab.engines.llama_library import quantize
from dyadlab.engines.memory import Machine
from dyadlab.experiments.counterfactuals import Recording
from dyadlab.experiments.replay import message_conditions, score_recordings
from dyadlab.experiments.simulate import dyads_of
from dyadlab.game.probe import longest_chat
from dyadlab.models.opening import llama_engine, transformers_engine
from dyadlab.study.config import Sampler, Settings
from dyadlab.study.definitions import Model
from dyadlab.study.study import Study


class Sizes(NamedTuple):
    """Dyads, except where it says rounds."""

    cell: int
    server: int
    serial: int
    replay: int
    ablation: int
    mechanism_rounds: int
    scaling: int
    scaling_rounds: int


CPU = Sizes(12, 12, 1, 2, 3, 3, 1, 2)
GPU = Sizes(100, 32, 2, 20, 60, 10, 16, 3)


class Setup(NamedTuple):
    weights: Path
    server: Path
    machine: Machine
    sizes: Sizes

    @property
    def gpu(self) -> bool:
        return self.machine.device == "gpu"


def _cells(setup: Setup, engine: Engine, dyads: int) -> dict[str, Figures]:
    workloads = {"talk": Workload(engine), "silent": FewHistories(engine)}
    return {t: play_cell(w, make_cell(t, dyads), setup.gpu)[0] for t, w in workloads.items()}


def _warm(engine: Engine, setup: Setup, dyads: int = 1) -> Any:
    return play_cell(Workload(engine), make_cell("talk", dyads, 2), setup.gpu)


def _replay(setup: Setup, engine: Engine, dyads: int) -> Figures:
    cell = make_cell("talk", dyads, setup.sizes.mechanism_rounds)
    turns = play_cell(Workload(engine), cell, setup.gpu)[1].with_columns(prompt_hash=pl.lit(None))
    recordings = [Recording(cell, dyad) for dyad in dyads_of(turns).values()]
    conditions = message_conditions(Study.load().conditions)
    engine.reserve(2 * dyads, *longest_chat(cell, 0))
    return timed(lambda: score_recordings(engine, recordings, conditions), dyads, setup.gpu)


def _ours(setup: Setup, weights: Path) -> Engine:
    engine = llama_engine("benchmark", weights, Settings(), setup.machine)
    _warm(engine, setup)
    return engine


def dyadlab(setup: Setup) -> dict[str, Figures]:
    started = time.perf_counter()
    engine = _ours(setup, setup.weights)
    loading = {"load_seconds": round(time.perf_counter() - started, 1)}
    runs = _cells(setup, engine, setup.sizes.cell)
    return runs | {
        "talk": runs["talk"] | loading,
        "replay": _replay(setup, engine, setup.sizes.replay),
    }


def scaling(setup: Setup) -> dict[str, Figures]:
    engine, batch = Workload(_ours(setup, setup.weights)), setup.sizes.scaling
    cells = {
        f"scaling_{k}x": make_cell("talk", k * batch, setup.sizes.scaling_rounds) for k in (1, 10)
    }
    play_cell(engine, cells["scaling_1x"], setup.gpu, batch)  # or the first would seem slow
    return {name: play_cell(engine, cell, setup.gpu, batch)[0] for name, cell in cells.items()}


def dequantized(setup: Setup) -> dict[str, Figures]:
    path = setup.weights.with_suffix(".f16.gguf")
    if not path.exists():
        quantize(setup.weights, path, "F16", setup.machine.threads)
    cell = make_cell("talk", setup.sizes.cell)
    return {"talk": play_cell(Workload(_ours(setup, path)), cell, setup.gpu)[0]}


def within_24_gb(setup: Setup) -> dict[str, Figures]:
    """With all but 24 GB of the GPU taken, so that the batch must shrink."""
    import torch

    total = torch.cuda.mem_get_info()[1]
    ballast = torch.empty(int(total - 24e9), dtype=torch.uint8, device="cuda")
    engine = Workload(_ours(setup, setup.weights))
    talk = play_cell(engine, make_cell("talk", setup.sizes.cell), setup.gpu)[0]
    return {"talk": talk | {"peak_gpu_gb": round(talk["peak_gpu_gb"] - ballast.numel() / 1e9, 2)}}


def serial(setup: Setup) -> dict[str, Figures]:
    engine = SerialLlama(setup.weights, Sampler(), setup.machine)
    rate = {"prompt_tokens_per_second": round(engine.prompt_rate())}
    runs = _cells(setup, engine, setup.sizes.serial)
    return runs | {"talk": runs["talk"] | rate, "replay": _replay(setup, engine, 1)}


def server(setup: Setup, *more: str) -> dict[str, Figures]:
    slots = 2 * setup.sizes.server
    options = ["--parallel", slots, "--ctx-size", slots * 2048, "--threads-http", slots + 4]
    options += ["--threads", setup.machine.threads, "--cache-ram", 0]
    on_gpu, on_cpu = "-ngl 999 -b 4096 -ub 1024 --kv-unified", "-ngl 0 -fa off --no-kv-unified"
    options += (on_gpu if setup.gpu else on_cpu).split()
    with serving(setup.server, setup.weights, [*options, *more]) as url:
        model = Model(url=url, server="llama-server", served_as="benchmark")
        engine = PinnedSlots("server", model, Sampler(), slots)
        _warm(engine, setup)
        return _cells(setup, engine, setup.sizes.server)


def ablation(setup: Setup) -> dict[str, Figures]:
    from dyadlab.engines.interventions import Intervened, set_component

    started = time.perf_counter()
    engine: Any = transformers_engine("benchmark", setup.weights, Settings(), setup.machine)
    loading = {"load_seconds": round(time.perf_counter() - started, 1)}
    width, layer = (
        engine.backend.network.config.hidden_size,
        1 + len(engine.backend.blocks) * 3 // 4,
    )
    edit = set_component(np.random.default_rng(0).standard_normal(width).astype(np.float32))
    sizes, ours = setup.sizes, Intervened(engine, layer, edit)
    _warm(ours, setup)
    batched = play_cell(
        Workload(ours), make_cell("talk", sizes.ablation, sizes.mechanism_rounds), setup.gpu
    )[0]
    engine.backend.allocate(2, 256)
    plain = Workload(SerialTransformers(engine, layer, edit))
    alone = play_cell(plain, make_cell("talk", 1, sizes.mechanism_rounds), setup.gpu)[0]
    return {"ablation": batched | loading, "ablation/serial": alone}
