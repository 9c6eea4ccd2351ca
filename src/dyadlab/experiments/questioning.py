"""Putting questions to recorded dyads, off the record: nothing of it enters their play."""

from collections.abc import Callable, Sequence
from functools import partial

import polars as pl

from dyadlab.engines.base import Engine
from dyadlab.experiments.counterfactuals import Recording, check_weights, load_recordings
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.runner import Runner, Tick
from dyadlab.experiments.store import Store
from dyadlab.models.locations import ModelFiles
from dyadlab.study.cell import Cell

Ask = Callable[[Engine, Sequence[Recording], Tick], pl.DataFrame]
_SPARE_TOKENS = 64  # for a question and its answer


def question_dyads(
    result: ResultFile, cell: Cell, title: str, ask: Ask, schema: pl.Schema, runner: Runner
) -> None:
    """Have `ask` question the first complete dyads that the store lacks, and write the answers."""
    recordings, weights = load_recordings(result.sources[0], cell, result.dyads)
    if not recordings:
        result.write(pl.DataFrame(schema=schema), [])
        return
    name = cell.name.model

    def work(batch: list[Recording], tick: Tick) -> pl.DataFrame:
        return ask(runner.engines[name], batch, tick)

    rows, blocks = runner.complete(
        f"{title} {cell.name}",
        Store(result.digest),
        {recording.unit: recording for recording in recordings},
        [_greedy(cell)],
        [ModelFiles(name, cell.models[name])],
        work,
        check=partial(check_weights, weights),
        spare=_SPARE_TOKENS + 16 * len(cell.game.choices),
    )
    result.write(rows, blocks)


def _greedy(cell: Cell) -> Cell:
    """Return the cell without temperature or penalty, which would count against the model."""
    sampler = cell.settings.sampler.model_copy(update={"temperature": 0.0, "repeat_penalty": 1.0})
    settings = cell.settings.model_copy(update={"sampler": sampler})
    return cell.model_copy(update={"settings": settings, "varied": ()})
