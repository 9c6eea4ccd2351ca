"""Each contender's runs. Each gets a process to itself, so that its memory is its own."""

import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from benchmarks.baselines import SerialLlama, SerialTransformers
from benchmarks.server import PinnedSlots, serving
from benchmarks.trials import (
    AnyAction,
    FewHistories,
    Figures,
    Workload,
    make_cell,
    play_ablation,
    play_cell,
    play_cells,
    timed,
)
from dyadlab.engines.base import Engine
from dyadlab.engines.llamacpp.gguf_header import read_header
from dyadlab.engines.llamacpp.library import quantize
from dyadlab.engines.memory import Machine
from dyadlab.experiments.ablation import Arm, arms_of
from dyadlab.experiments.capture import capture_recordings
from dyadlab.experiments.counterfactuals import Recording
from dyadlab.experiments.directions import Direction
from dyadlab.experiments.replay import (
    SPARE_TOKENS,
    history_conditions,
    message_conditions,
    score_recordings,
)
from dyadlab.experiments.simulate import dyads_of
from dyadlab.experiments.steering import steer_recordings
from dyadlab.game.probe import longest_chat
from dyadlab.models.opening import llama_engine, transformers_engine
from dyadlab.study.config import Activations, Sampler, Settings
from dyadlab.study.models import Model
from dyadlab.study.study import Study


class Sizes(NamedTuple):
    """Dyads, except where it says rounds, layers or tokens."""

    cell: int
    server: int
    serial: int
    replay: int
    ablation: int
    mechanism_rounds: int
    layers: int
    scaling: int
    scaling_rounds: int
    small_cell: int
    long_rounds: int
    thought_tokens: int


CPU = Sizes(12, 12, 1, 2, 3, 3, 2, 1, 2, 2, 40, 256)
GPU = Sizes(100, 32, 2, 20, 60, 10, 14, 16, 3, 20, 40, 256)

CONTEXTS = ("neutral", "business", "environment", "social", "team", "diplomacy")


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


def _on_recordings(
    setup: Setup, engine: Engine, dyads: int, works: dict[str, Callable[..., object]]
) -> dict[str, Figures]:
    """Play some dyads, then time each `work(engine, recordings)`."""
    cell = make_cell("talk", dyads, setup.sizes.mechanism_rounds)
    turns = play_cell(Workload(engine), cell, setup.gpu)[1].with_columns(prompt_hash=pl.lit(None))
    recordings = [Recording(cell, dyad) for dyad in dyads_of(turns).values()]
    (chat, spare), runs = longest_chat(cell, 0), {}
    for name, work in works.items():
        engine.reserve(2 * dyads, chat, spare + SPARE_TOKENS)
        runs[name] = timed(partial(work, engine, recordings), dyads, setup.gpu)
    return runs


def _replays() -> dict[str, Callable[..., object]]:
    study = Study.load()
    messages = message_conditions(study.conditions)
    histories = history_conditions(study.message_pairs("neutral"))
    experiments = {
        "replay": [messages],
        "replay_history": [histories],
        "replay_both": [messages, histories],
    }
    return {name: partial(score_recordings, experiments=c) for name, c in experiments.items()}


def _ours(setup: Setup, weights: Path, open: Callable[..., Engine] = llama_engine) -> Engine:
    engine = open("benchmark", weights, Settings(), setup.machine)
    _warm(engine, setup)
    return engine


def dyadlab(setup: Setup, open: Callable[..., Engine] = llama_engine) -> dict[str, Figures]:
    """Loading is timed until the engine has played two rounds."""
    started = time.perf_counter()
    engine = _ours(setup, setup.weights, open)
    about = {"load_seconds": round(time.perf_counter() - started, 1)}
    runs = _cells(setup, engine, setup.sizes.cell)
    runs["talk"] |= about | {"build": engine.provenance()["build"]}
    return runs | _on_recordings(setup, engine, setup.sizes.replay, _replays())


def torch(setup: Setup) -> dict[str, Figures]:
    started = time.perf_counter()
    import_module("dyadlab.engines.pytorch.backend")
    importing = {"import_seconds": round(time.perf_counter() - started, 1)}
    runs = dyadlab(setup, transformers_engine)
    return runs | {"talk": runs["talk"] | importing}


def torch_variants(setup: Setup) -> dict[str, Figures]:
    """Time the kinds of study that are slower than talk: small cells, long matches, thoughts."""
    engine, sizes = Workload(_ours(setup, setup.weights, transformers_engine)), setup.sizes
    small = [make_cell("talk", sizes.small_cell, contexts=context) for context in CONTEXTS]
    long = make_cell("talk", sizes.cell, sizes.long_rounds)
    thinking = make_cell(
        "talk", sizes.cell, reasoning="scratchpad", reasoning_tokens=sizes.thought_tokens
    )
    return {
        "small_cells/torch": play_cells(engine, small, setup.gpu),
        "long_match/torch": play_cell(engine, long, setup.gpu)[0],
        "scratchpad/torch": play_cell(engine, thinking, setup.gpu)[0],
    }


def group(setup: Setup, open: Callable[..., Engine] = llama_engine) -> dict[str, Figures]:
    """Time a group of four with 21 actions, and the very same prompts with two labels to score."""
    engine = _ours(setup, setup.weights, open)
    cell = make_cell("silent", max(2, setup.sizes.cell // 4), games="public_goods")
    return {
        "group": play_cell(AnyAction(engine), cell, setup.gpu)[0],
        "group_two_labels": play_cell(AnyAction(engine, ("A", "B")), cell, setup.gpu)[0],
    }


def torch_group(setup: Setup) -> dict[str, Figures]:
    return group(setup, transformers_engine)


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


def within_24_gb(setup: Setup, open: Callable[..., Engine] = llama_engine) -> dict[str, Figures]:
    """With all but 24 GB of the GPU taken, so that the batch must shrink."""
    import torch

    total = torch.cuda.mem_get_info()[1]
    occupied = torch.empty(int(total - 24e9), dtype=torch.uint8, device="cuda")
    engine = Workload(_ours(setup, setup.weights, open))
    talk = play_cell(engine, make_cell("talk", setup.sizes.cell), setup.gpu)[0]
    return {"talk": talk | {"peak_gpu_gb": round(talk["peak_gpu_gb"] - occupied.numel() / 1e9, 2)}}


def torch_within_24_gb(setup: Setup) -> dict[str, Figures]:
    return within_24_gb(setup, transformers_engine)


def serial(setup: Setup) -> dict[str, Figures]:
    engine = SerialLlama(setup.weights, Sampler(), setup.machine)
    rate = {"prompt_tokens_per_second": round(engine.prompt_rate())}
    runs = _cells(setup, engine, setup.sizes.serial)
    runs["talk"] |= rate
    return runs | _on_recordings(setup, engine, 1, {"replay": _replays()["replay"]})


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


def _directions(setup: Setup) -> list[Direction]:
    """Random ones, at an even grid of layers."""
    header, count = read_header(setup.weights), setup.sizes.layers
    vectors = np.random.default_rng(0).standard_normal(
        (count, header.settings["embedding_length"]), np.float32
    )
    return [Direction(header.depth * k // count, v, 1.0, 0) for k, v in enumerate(vectors, 1)]


def activations(setup: Setup) -> dict[str, Figures]:
    """Experiment 3. Ablation is timed for one arm, for one layer's, and for all together."""
    engine, sizes = _ours(setup, setup.weights, transformers_engine), setup.sizes
    chosen, directions = Activations(), _directions(setup)
    pairs = {"neutral": Study.load().message_pairs("neutral")}
    works = {
        "capture": partial(capture_recordings, pairs),
        "steering": partial(steer_recordings, pairs, directions, chosen.strengths),
    }
    ticked = {name: partial(work, tick=lambda: None) for name, work in works.items()}
    runs = _on_recordings(setup, engine, sizes.ablation, ticked)
    layers = [arms_of(direction, "clean", chosen.random_controls) for direction in directions]
    for name, arms, dyads in [
        ("ablation", layers[0][:1], sizes.ablation),
        ("ablation_layer", layers[0], sizes.ablation),
        ("ablation_all", [Arm("clean", "clean"), *chain(*layers)], max(1, sizes.ablation // 10)),
    ]:
        cell = make_cell("talk", dyads, sizes.mechanism_rounds)
        runs[name] = play_ablation(Workload(engine), cell, arms, setup.gpu)
    return {f"{name}/torch": run for name, run in runs.items()}


def serial_ablation(setup: Setup) -> dict[str, Figures]:
    engine = Workload(SerialTransformers(setup.weights, Sampler(), setup.machine))
    cell = make_cell("talk", 1, setup.sizes.mechanism_rounds)
    arm = arms_of(_directions(setup)[0], "clean", 1)[0]
    return {"ablation/serial": play_ablation(engine, cell, [arm], setup.gpu)}
