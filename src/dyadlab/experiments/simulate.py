"""The behavioural study: playing a cell, and reading its dyads back."""

from collections.abc import Sequence
from dataclasses import fields
from itertools import groupby
from typing import get_args

import polars as pl

from dyadlab.experiments.identity import prompts_digest
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.reuse import refuse_reuse
from dyadlab.experiments.runner import Runner, Tick, log
from dyadlab.experiments.store import Store, Weights, recover_cell
from dyadlab.game.label_check import check_labels
from dyadlab.game.loop import play
from dyadlab.game.turns import Turn
from dyadlab.models.locations import ModelFiles
from dyadlab.study.cell import Cell
from dyadlab.study.config import Config

_TYPES = {int: pl.Int32, float: pl.Float64, bool: pl.Boolean}
TURNS = pl.Schema(
    {f.name: _TYPES.get((get_args(f.type) or [f.type])[0], pl.String) for f in fields(Turn)}  # type: ignore[arg-type]
)


def turns_frame(turns: Sequence[Turn]) -> pl.DataFrame:
    return pl.DataFrame([tuple(vars(turn).values()) for turn in turns], TURNS, orient="row")


def dyads_of(turns: pl.DataFrame) -> dict[int, list[Turn]]:
    """Each dyad's turns in order. A column that the file lacks has its default."""
    known = turns.select(name for name in TURNS if name in turns)
    rows = known.sort("dyad", "round", "seat").iter_rows(named=True)
    grouped = groupby((Turn(**row) for row in rows), lambda turn: turn.dyad)
    return {dyad: list(group) for dyad, group in grouped}


def simulate(result: ResultFile, cell: Cell, config: Config, runner: Runner) -> None:
    """Play the cell's dyads that the store lacks, and write all of them to `result`."""

    def check_models() -> None:
        for name in () if config.synthetic else cell.models:
            check_labels(cell, name, runner.engines[name])

    def check_owners(_weights: Weights) -> None:
        refuse_reuse(config, cell.name, store.owners)

    def work(dyads: list[int], tick: Tick) -> pl.DataFrame:
        turns = play([(cell, dyad) for dyad in dyads], runner.engines, tick)
        return turns_frame(turns).with_columns(unit=pl.col("dyad").cast(pl.String))

    recover_cell(result.path, config.study)
    store = Store(result.digest, config.study)
    units = {str(dyad): dyad for dyad in range(cell.settings.dyads)}
    models = [ModelFiles(*entry) for entry in cell.models.items()]
    rows, blocks = runner.complete(
        str(cell.name), store, units, [cell], models, work, check_owners, before_work=check_models
    )
    if len(failed := rows.drop_nulls("error")):
        count, first = failed["dyad"].n_unique(), failed["error"][0]
        log.warning("%s: %d of %d dyads ended early (%s).", cell.name, count, len(units), first)
    result.write(rows, blocks, cell=cell.model_dump(mode="json"), prompts=prompts_digest(cell))
