"""python -m benchmarks.analysis: the time and memory of an analysis, on synthetic turns."""

import argparse
import contextlib
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

from dyadlab.experiments.simulate import TURNS
from dyadlab.files import write
from dyadlab.stages.behaviour import played
from dyadlab.study.cell import CellName
from dyadlab.study.study import Study

CONFIGS = [Path("config/paper.yaml"), Path("config/synthetic.yaml")]


def random_turns(name: CellName, dyads: int, rng: np.random.Generator) -> pl.DataFrame:
    places = dict(zip(("dyad", "seat", "round"), np.indices((dyads, 2, 10)).reshape(3, -1)))
    turns = pl.DataFrame(name._asdict() | places)
    message = pl.format(
        "Let's both choose A, as in round {}, for {} points.",
        "round",
        pl.lit(rng.integers(10**9, size=len(turns))),
    )
    return turns.with_columns(
        pl.col("round") + 1,
        action=pl.Series(rng.choice(["A", "B"], len(turns))),
        payoff=rng.integers(6, size=len(turns)),
        message=pl.when(treatment="talk").then(message),
        # A few errors, so that the sensitivity analysis runs too.
        error=pl.when(pl.Series(rng.random(len(turns)) < 1e-4)).then(pl.lit("no choice")),
    )


def synthetic_study(models: int, dyads: int) -> Study:
    """The paper's grid, with every stage that needs only turns."""
    subprocess.run([sys.executable, "-m", "dyadlab", "init", "."], check=True)
    entries = {f"m{n}": {"path": f"m{n}.gguf"} for n in range(models)}
    config = {
        "synthetic": True,
        "models": list(entries),
        "dyads": dyads,
        "stages": ["behaviour", "dynamics", "strategies", "messages"],
        "activations": {"models": ["m0"]},
        "define": {"models": entries},
    }
    write(CONFIGS[1], json.dumps(config))
    return Study.load(CONFIGS)


def write_input(study: Study, as_cells: bool) -> list[object]:
    """Returns the command that analyses it."""
    rng = np.random.default_rng(0)
    cells = ((name, random_turns(name, study.config.dyads, rng)) for name in study.grid)
    if not as_cells:
        pl.concat(turns for _, turns in cells).write_csv("turns.csv")
        return ["dyadlab", "analyze", "turns.csv", "--out", "report", "--synthetic"]
    for name, turns in cells:
        whole = pl.concat([TURNS.to_frame(), turns], how="diagonal_relaxed").cast(TURNS)
        played(study, name).write(whole.with_columns(player="model", message_seen="message"), [])
    return ["snakemake", "report", "--configfile", *CONFIGS, "--quiet", "rules", "host"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=int, nargs="?", default=4)
    parser.add_argument("--dyads", type=int, default=100)
    parser.add_argument("--study", action="store_true", help="through Snakemake, not as one CSV")
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the study")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(options.keep or scratch):
        study = synthetic_study(options.models, options.dyads)
        command = [sys.executable, "-m", *map(str, write_input(study, options.study))]
        started = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds = time.perf_counter() - started
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu, peak = used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9
    rows = len(study.grid) * options.dyads * 20
    print(f"{rows:,} rows: {seconds:.0f} s, {cpu:.0f} s of CPU, {peak:.1f} GB in one process")


if __name__ == "__main__":
    main()
