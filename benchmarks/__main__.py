"""python -m benchmarks [--gpu]: play the same cells through each contender, and compare."""

import argparse
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks import contenders
from benchmarks.random_model import SHAPES, random_model
from benchmarks.server import build_server
from benchmarks.trials import query_gpu
from dyadlab.engines.cgroup import usable_cores
from dyadlab.engines.llamacpp.library import build_info, choose_gpu
from dyadlab.engines.memory import Machine
from dyadlab.files import write
from dyadlab.models.locations import ModelFiles
from dyadlab.study.study import Study

EVERYWHERE = ["dyadlab", "torch", "serial", "server", "scaling", "activations", "serial_ablation"]
EVERYWHERE += ["group", "torch_group"]
GPU_ONLY = ["dequantized", "within_24_gb", "torch_within_24_gb", "torch_variants"]
ON_TORCH = {"torch", "activations", "serial_ablation", "torch_within_24_gb", "torch_variants"}
ON_TORCH |= {"torch_group"}


def weights_for(gpu: bool, shape: str, vocabulary: Path | None) -> Path:
    if gpu:
        return random_model(shape, vocabulary)
    from dyadlab.models.fetch import fetch
    from dyadlab.models.prepare import prepare

    files = ModelFiles("smollm2-135m", Study.load().catalogue.models["smollm2-135m"])
    if not files.weights.exists():
        fetch(files)
        prepare(files)
    return files.weights.absolute()


def summarize(runs: dict[str, dict[str, Any]]) -> dict[str, Any]:
    summary: dict[str, Any] = {}
    for work, each in runs.items():
        seconds = {name: run["seconds_per_dyad"] for name, run in each.items()}
        ours = seconds.get("dyadlab", seconds.get("torch"))
        ratios = {name: s / ours for name, s in seconds.items() if ours}
        summary[work] = {"seconds_per_dyad": seconds, "times_ours": ratios, "runs": each}
    if {"dyadlab", "serial"} <= runs.get("talk", {}).keys():
        rate = runs["talk"]["serial"]["prompt_tokens_per_second"]
        for work in ("talk", "silent"):
            ours = runs[work]["dyadlab"]
            summary[work]["share_of_limit"] = ours["tokens"]["evaluated"] / rate / ours["seconds"]
    return summary


def show(summary: dict[str, Any]) -> None:
    print("\nwork              engine               dyads    s/dyad  × ours  host GB  GPU GB")
    for work, figures in summary.items():
        for name, run in figures["runs"].items():
            ratio = figures["times_ours"].get(name, float("nan"))
            memory = f"{run['peak_host_gb']:9.2f}{run.get('peak_gpu_gb', 0):8.1f}"
            print(
                f"{work:18}{name:20}{run['dyads']:6}{run['seconds_per_dyad']:10.4f}{ratio:8.2f}{memory}"
            )
        if "share_of_limit" in figures:
            print(f"{work:18}our share of the limit: {figures['share_of_limit']:.0%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true", help="a random-weight model on the GPU")
    parser.add_argument("--shape", choices=SHAPES, default="qwen2.5-7b", help="that model's shape")
    parser.add_argument("--only", nargs="+", choices=EVERYWHERE + GPU_ONLY)
    parser.add_argument("--server", type=Path, help="a llama-server; by default one is built")
    parser.add_argument("--vocabulary", type=Path, help="ggml-vocab-qwen2.gguf, for use offline")
    parser.add_argument("--out", type=Path, default=Path("results/benchmark.json"))
    options = parser.parse_args()
    names = options.only or (EVERYWHERE + GPU_ONLY if options.gpu else EVERYWHERE)
    machine = Machine("gpu" if options.gpu else "cpu", min(8, usable_cores()))
    on_our_llama = set(names) - ON_TORCH - ({"server"} if options.server else set())
    if on_our_llama:
        choose_gpu(machine.device)  # or the peers would run on the CPU unnoticed
    gpu = query_gpu("name") if options.gpu else None
    setup = contenders.Setup(
        weights_for(options.gpu, options.shape, options.vocabulary),
        options.server or (build_server() if "server" in names else Path()),
        machine,
        contenders.GPU if options.gpu else contenders.CPU,
    )
    about = machine.describe(gpu) | {"build": build_info()}
    about["model"] = (
        f"random Q4_K weights, {options.shape}'s shape" if gpu else "SmolLM2-135M, Q8_0"
    )
    runs: dict[str, dict[str, Any]] = {}
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            figures = process.submit(getattr(contenders, name), setup).result()
        for key, run in figures.items():
            work, _, engine = key.partition("/")
            engine = engine or ("dyadlab" if name == "scaling" else name)
            runs.setdefault(work, {})[engine] = run
            print(work, engine, json.dumps(run), flush=True)
        write(options.out, json.dumps(about | summarize(runs), indent=1))
    show(summarize(runs))


if __name__ == "__main__":
    main()
