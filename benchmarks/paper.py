"""python -m benchmarks.paper: run a slice of the paper's study through Snakemake, and project it.

The four models have the paper's shapes and random weights. They answer with no label and never
stop, so decoding is forced and every message has the full 40 tokens.
"""

import argparse
import contextlib
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.random_model import SHAPES, random_model
from benchmarks.trials import query_gpu
from dyadlab.files import write
from dyadlab.stages import ACTIVATIONS, BEHAVIOUR, REPLAY
from dyadlab.study.study import Study

CONFIGS = [Path("config/paper.yaml"), Path("config/slice.yaml")]


def slice_of(paper: Study, weights: dict[str, Path], contexts: int) -> dict[str, Any]:
    """One game in the first few contexts."""
    models = {
        f"random-{name}": {"path": str(path), "billions": model.billions, "depth": model.depth}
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


def project(weights: dict[str, Path], contexts: int) -> dict[str, Any]:
    """Each part's time is scaled whole, with its start-up and its loading."""
    subprocess.run([sys.executable, "-m", "dyadlab", "init", "."], check=True)
    paper = Study.load(CONFIGS[:1])
    write(CONFIGS[1], json.dumps(slice_of(paper, weights, contexts)))
    study, parts = Study.load(CONFIGS), {}
    seconds_for("models")
    for name, stages, scale in [
        ("play and replay", [BEHAVIOUR, REPLAY], len(paper.grid) / len(study.grid)),
        ("Experiment 3", [ACTIVATIONS], len(paper.config.contexts) / contexts),
        ("report", [], 1),
    ]:
        files = [job.result.path for stage in stages for job in stage.jobs(study)]
        parts[name] = {"jobs": len(files), "seconds": seconds_for(*files), "scale": scale}
        print(name, json.dumps(parts[name]), flush=True)
    minutes = sum(part["seconds"] * part["scale"] for part in parts.values()) / 60
    return {"parts": parts, "projected_minutes": round(minutes, 1)}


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
