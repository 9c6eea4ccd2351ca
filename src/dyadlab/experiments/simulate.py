"""The behavioural study: playing a cell, and reading its dyads back."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import groupby
from typing import get_args

import polars as pl

from dyadlab.experiments.auto_backend import begun_on
from dyadlab.experiments.blocks import Units
from dyadlab.experiments.identity import prompts_digest
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.reuse import refuse_reuse
from dyadlab.experiments.runner import Runner, Tick, log
from dyadlab.experiments.store import Store, Weights, recover_cell
from dyadlab.game.label_check import check_labels
from dyadlab.game.loop import play
from dyadlab.game.turns import Turn
from dyadlab.models.locations import ModelFiles
from dyadlab.results import Metadata
from dyadlab.study.cell import Cell
from dyadlab.study.config import Config

_TYPES = {int: pl.Int32, float: pl.Float64, bool: pl.Boolean, list[float]: pl.List(pl.Float64)}
TURNS = pl.Schema(
    {f.name: _TYPES.get((get_args(f.type) or [f.type])[0], pl.String) for f in fields(Turn)}  # type: ignore[arg-type]
)


def turns_frame(turns: Sequence[Turn]) -> pl.DataFrame:
    return pl.DataFrame([tuple(vars(turn).values()) for turn in turns], TURNS, orient="row")


def dyads_of(turns: pl.DataFrame) -> dict[int, list[Turn]]:
    """Return each dyad's turns in order. A column that the file lacks has its default."""
    known = turns.select(name for name in TURNS if name in turns)
    rows = known.sort("dyad", maintain_order=True).iter_rows(named=True)
    grouped = groupby((Turn(**row) for row in rows), lambda turn: turn.dyad)
    return {dyad: list(group) for dyad, group in grouped}


def simulate(result: ResultFile, cell: Cell, config: Config, runner: Runner) -> None:
    """Play the cell's dyads that the store lacks, and write all of them to `result`."""
    simulate_together(config, [(result, cell)], runner)


def simulate_together(
    config: Config, results: Sequence[tuple[ResultFile, Cell]], runner: Runner
) -> None:
    """Do as `simulate` in shared batches, for cells that differ only in game or context."""
    for result, _ in results:
        recover_cell(result.path, config.study)
    cell_of = {Store(result.digest, config.study): cell for result, cell in results}
    cells = list(cell_of.values())
    if len(cells) > 1 and len(begun_on(cell_of)) > 1:  # a batch can go to only one backend
        for result, cell in results:
            simulate(result, cell, config, runner)
        return

    def check_models() -> None:
        if config.synthetic:
            return
        for cell in cells:
            for name in cell.models:
                check_labels(cell, name, runner.engines[name])

    def check_owners(_weights: Weights) -> None:
        for store, cell in cell_of.items():
            refuse_reuse(config, cell.name, store.owners)

    def work(block: Units, tick: Tick) -> list[pl.DataFrame]:
        dyads = [(cell_of[store], int(unit)) for store, units in block.items() for unit in units]
        turns = turns_frame(play(dyads, runner.engines, tick))
        turns = turns.with_columns(unit=pl.col("dyad").cast(pl.String))
        return turns.partition_by("game", "context", maintain_order=True)

    title = str(cells[0].name)
    if len(cells) > 1:
        title += f" and {len(cells) - 1} more"
    wanted = {store: [*map(str, range(cell.settings.dyads))] for store, cell in cell_of.items()}
    models = [ModelFiles(*entry) for entry in cells[0].models.items()]
    played = runner.complete_cells(title, wanted, cells, models, work, check_owners, check_models)
    for (result, cell), (rows, blocks) in zip(results, played, strict=True):
        _write_cell(result, cell, rows, blocks)


def _write_cell(result: ResultFile, cell: Cell, rows: pl.DataFrame, blocks: list[Metadata]) -> None:
    if len(failed := rows.drop_nulls("error")):
        count, first = failed["dyad"].n_unique(), failed["error"][0]
        log.warning("%s: %d of %d dyads ended early (%s).", cell.name, count, result.dyads, first)
    result.write(rows, blocks, cell=cell.model_dump(mode="json"), prompts=prompts_digest(cell))
