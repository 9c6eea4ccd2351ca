"""python -m benchmarks.growth: what ten times the dyads, rounds or variants costs, with no model.

Players are scripted. Each size gets a process of its own. Time is the processor's, and memory is
the peak above what the process held before its work.
"""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring.games import with_cell_facts
from dyadlab.experiments.simulate import turns_frame
from dyadlab.files import BUNDLED
from dyadlab.game.loop import play
from dyadlab.stages import BEHAVIOUR, STAGES, stages_of
from dyadlab.stages.stage import Questions
from dyadlab.study.catalogue import resource_sources
from dyadlab.study.sources import Source
from dyadlab.study.study import Study
from dyadlab.workflow.preflight import check_study

_STUDY = {"models": "tit_for_tat", "opponent": "random", "games": "prisoners_dilemma"}
_STUDY |= {"contexts": "neutral", "treatments": "silent"}
_BLOCK = 16  # dyads that are played at a time, as on a CPU


def _config(what: str, size: int) -> dict[str, Any]:
    if what == "variants":
        return {"dyads": 4, "sweep": {"parameters.BA": [4 + n / size for n in range(size)]}}
    return {"dyads": 40, "rounds": 10} | {what: size}


def measure(what: str, size: int) -> dict[str, tuple[float, float]]:
    """Return the seconds and megabytes of planning, play and analysis."""
    layers = [*resource_sources(BUNDLED), Source("growth", _STUDY | _config(what, size))]
    figures, start = {}, _usage()

    def note(step: str) -> None:
        spent = sum(seconds for seconds, _ in figures.values())
        figures[step] = _usage()[0] - start[0] - spent, _usage()[1] - start[1]

    study = Study(layers)
    check_study(study, stages_of(study))
    assert len(list(BEHAVIOUR.jobs(study))) == len(study.grid)
    note("planning")
    cells = []
    for cell in study.cells:
        dyads = [(cell, dyad) for dyad in range(cell.settings.dyads)]
        blocks = (play(dyads[at : at + _BLOCK], {}) for at in range(0, len(dyads), _BLOCK))
        cells.append(with_cell_facts(pl.concat(map(turns_frame, blocks)), cell))
    note("play")
    turns = pl.concat(cells, how="diagonal")
    for stage in STAGES.values():
        stage.analyze_turns([turns], Estimator(), Questions(study.catalogue.strategies))
    note("analysis")
    return figures


def _usage() -> tuple[float, float]:
    return time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000


def main() -> None:
    print("| Ten times the | Step | Seconds | Times | MB | Times |\n|---|---|---|---|---|---|")
    for what, size in {"dyads": 2000, "rounds": 100, "variants": 50}.items():
        runs = []
        for each in (size, 10 * size):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                runs.append(process.submit(measure, what, each).result())
        for step in runs[0]:
            pairs = zip(runs[0][step], runs[1][step], (2, 0))
            cells = (f"{a:.{d}f} → {b:.{d}f} | {b / max(a, 10**-d):.1f}" for a, b, d in pairs)
            print(f"| {what}, from {size:,} | {step} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
