"""python -m benchmarks.paper: run a slice of the paper's study through Snakemake, and project it.

The four models have the paper's shapes and random weights. They answer with no label and never
stop, so decoding is forced and every message has the full 40 tokens.

The whole study starts as many processes and loads as many models as the slice does. So the time
from a model's first block to its last is scaled up, and the rest counts once.
"""

import argparse
import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.random_model import SHAPES, random_model
from benchmarks.trials import query_gpu
from dyadlab.experiments.store import Store
from dyadlab.files import write
from dyadlab.results import read_result
from dyadlab.stages import ACTIVATIONS, BEHAVIOUR, REPLAY
from dyadlab.stages.stage import Job
from dyadlab.study.study import Study
from dyadlab.workflow.workload import workload

CONFIGS = [Path("config/paper.yaml"), Path("config/slice.yaml")]
_SIZES = {"billions", "cache_kb", "depth"}


def slice_of(paper: Study, weights: dict[str, Path], contexts: int) -> dict[str, Any]:
    """Return the config that narrows the study to one game in the first few contexts."""
    models = {
        f"random-{name}": {"path": str(path)} | model.model_dump(include=_SIZES)
        for name, path in weights.items()
        for model in [paper.catalogue.models[name]]
    }
    return {
        "synthetic": True,
        "models": list(models),
        "games": ["prisoners_dilemma"],
        "contexts": paper.config.contexts[:contexts],
        "decoding": "forced",
        "activations": {"models": [f"random-{name}" for name in paper.config.activations.models]},
        "define": {"models": models},
    }


def seconds_for(*targets: object) -> float:
    started = time.perf_counter()
    command = [sys.executable, "-m", "snakemake", *targets, "--configfile", *CONFIGS]
    subprocess.run(list(map(str, command)), check=True)
    return round(time.perf_counter() - started, 1)


def seconds_of_work(job: Job) -> float:
    """Return the time that the blocks of a job's result took."""
    return sum(block["seconds"] for block in (job.result.metadata() or {}).get("blocks", []))


def stores_of(job: Job) -> list[Store]:
    return [Store(digest) for digest in (job.stores() if job.stores else [job.result.digest])]


def seconds_in_blocks(jobs: Sequence[Job]) -> float:
    """Return the time in which any model was between the start of its first block and its last."""
    moments = defaultdict(list)
    for job in jobs:
        for path in (path for store in stores_of(job) for path in store.folder.glob("*.parquet")):
            saved, took = path.stat().st_mtime, read_result(path)[1]["seconds"]
            moments[job.group and job.group.model] += [saved - took, saved]
    seconds = reached = 0.0
    for start, end in sorted((min(each), max(each)) for each in moments.values()):
        seconds += max(0, end - max(start, reached))
        reached = max(reached, end)
    return round(seconds, 1)


def alone(job: Job) -> dict[str, float]:
    """Make a result afresh as a cluster's job does, with a Snakemake and a model of its own."""
    for store in stores_of(job):
        shutil.rmtree(store.folder)
    job.result.path.unlink()
    seconds = seconds_for(job.result.path, "--no-hooks")
    return {"start": round(seconds - seconds_of_work(job), 1), "work": seconds_of_work(job)}


def project(weights: dict[str, Path], contexts: int) -> dict[str, Any]:
    """Run the slice a part at a time, and scale each up to the whole study."""
    subprocess.run([sys.executable, "-m", "dyadlab", "init", "."], check=True)
    paper = Study.load(CONFIGS[:1])
    write(CONFIGS[1], json.dumps(slice_of(paper, weights, contexts)))
    study, parts, work = Study.load(CONFIGS), {}, Counter[str]()
    seconds_for("models")
    for name, stages, scale in [
        ("play and replay", [BEHAVIOUR, REPLAY], len(paper.grid) / len(study.grid)),
        ("Experiment 3", [ACTIVATIONS], len(paper.config.contexts) / contexts),
        ("report", [], 1),
    ]:
        jobs = [job for stage in stages for job in stage.jobs(study)]
        seconds = seconds_for(*(stage.name for stage in stages))
        busy = seconds_in_blocks(jobs)
        parts[name] = {"jobs": len(jobs), "seconds": seconds, "in_blocks": busy, "scale": scale}
        parts[name]["minutes"] = round((seconds + busy * (scale - 1)) / 60, 1)
        print(name, json.dumps(parts[name]), flush=True)
        for job in jobs:
            work[job.rule] += seconds_of_work(job) * scale
    minutes = sum(part["minutes"] for part in parts.values())
    figures = {"parts": parts, "projected_minutes": round(minutes, 1), "projected_work": dict(work)}
    figures |= on_cluster(paper, study, work, parts["Experiment 3"]["scale"])
    return figures | estimated(paper)


def estimated(paper: Study) -> dict[str, float]:
    """Return the minutes that `dyadlab check` gives for the whole study."""
    stages = list(workload(paper))
    return {
        "estimated_minutes": round(60 * sum(stage.gpu_hours for stage in stages), 1),
        "estimated_cluster_minutes": round(60 * sum(stage.cluster_hours for stage in stages), 1),
    }


def on_cluster(paper: Study, study: Study, work: Counter[str], scale: float) -> dict[str, Any]:
    """Project a cluster's GPU time: every job starts up, and shares no work with another."""
    layers = [job for job in ACTIVATIONS.jobs(study) if job.rule == "ablate"]
    layer = alone(layers[len(layers) // 4])  # halfway up the first of the two models
    pair = list(REPLAY.jobs(study))[:2]  # the experiments of one cell
    together = sum(map(seconds_of_work, pair))
    replays = list(map(alone, pair))
    cell = alone(next(BEHAVIOUR.jobs(study)))
    stages = (BEHAVIOUR, REPLAY, ACTIVATIONS)
    starts = sum(bool(job.engine) for stage in stages for job in stage.jobs(paper))
    apart = dict(work) | {
        "ablate": len(layers) * layer["work"] * scale,
        "rescore": work["rescore"] * sum(each["work"] for each in replays) / together,
    }
    seconds = starts * mean(each["start"] for each in (cell, layer, *replays)) + sum(apart.values())
    timed_alone = {"cell": cell, "layer": layer, "replays": replays}
    return {"alone": timed_alone, "projected_cluster_minutes": round(seconds / 60, 1)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contexts", type=int, choices=range(1, 7), default=2)
    parser.add_argument("--vocabulary", type=Path, help="ggml-vocab-qwen2.gguf, for use offline")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave the study")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark-paper.json"))
    options = parser.parse_args()
    gpu = query_gpu("name")
    with ProcessPoolExecutor(len(SHAPES)) as pool:
        make = partial(random_model, vocabulary=options.vocabulary)
        weights = dict(zip(SHAPES, pool.map(make, SHAPES)))
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch, "study")).mkdir()
        with contextlib.chdir(folder):
            figures = json.dumps({"device": gpu} | project(weights, options.contexts), indent=1)
    write(options.out, figures)
    print(figures)


if __name__ == "__main__":
    main()
