"""Experiment 3, step 1: the residual stream under the four conditions of Experiment 2."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl

from dyadlab.engines.base import softmax
from dyadlab.engines.local.engine import LocalEngine
from dyadlab.experiments.counterfactuals import (
    CROSSINGS,
    Decision,
    Recording,
    check_weights,
    decisions_by_round,
    load_recordings,
    score_as_played,
)
from dyadlab.experiments.replay import SPARE_TOKENS
from dyadlab.experiments.result_files import NO_ROWS, ResultFile, one_set_of_weights
from dyadlab.experiments.runner import Runner, Tick
from dyadlab.experiments.store import Store
from dyadlab.files import seed_of
from dyadlab.models.locations import ModelFiles
from dyadlab.results import STRATUM, Metadata
from dyadlab.study.cell import Cell
from dyadlab.study.definitions import MessagePair

Pairs = Mapping[str, Sequence[MessagePair]]  # by context


def builds_direction(decision: Decision) -> bool:
    """Say whether a decision is in the half that builds the direction, not that which tests it.

    Of each two rounds in a row an agent gives one to each half, so both halves see all depths.
    """
    place = decision.agent.place("action", (decision.turn.round - 1) // 2)
    return (seed_of("split", place.key) + decision.turn.round) % 2 == 0


def over_recordings(
    result: ResultFile,
    played: Sequence[ResultFile],
    cells: Sequence[Cell],
    runner: Runner,
    work: Callable[[LocalEngine, list[Recording], Tick], pl.DataFrame],
    digest: str,
) -> tuple[pl.DataFrame, list[Metadata]]:
    """Run `work` in Transformers on the first complete talk dyads of every context."""
    groups, weights = zip(*(load_recordings(*pair, result.dyads) for pair in zip(played, cells)))
    name = cells[0].name.model
    units = {recording.unit: recording for group in groups for recording in group}
    if not units:
        return NO_ROWS, []

    def run(batch: list[Recording], tick: Tick) -> pl.DataFrame:
        engine = runner.engines[name]
        assert isinstance(engine, LocalEngine)
        return work(engine, batch, tick)

    return runner.complete(
        f"{result.path.stem} {name}",
        Store(digest),
        units,
        cells,
        [ModelFiles(name, cells[0].models[name])],
        run,
        check=partial(check_weights, one_set_of_weights(list(weights))),
        spare=SPARE_TOKENS,
    )


def capture_recordings(
    pairs: Pairs, engine: LocalEngine, recordings: list[Recording], tick: Tick
) -> pl.DataFrame:
    """Return each dyad's mean stream in every layer, by condition, over its building decisions."""
    sums: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(()))
    used, gaps = defaultdict(list), defaultdict(list)
    for decisions in decisions_by_round(recordings):
        building = list(filter(builds_direction, decisions))
        for crossing in CROSSINGS if building else []:
            requests = [d.crossed(crossing, pairs[d.turn.context]) for d in building]
            for decision, stream in zip(building, engine.residuals(requests)):
                key = decision.unit, str(crossing)
                sums[key] = sums[key] + stream.astype(np.float64)
        for decision in building:
            used[decision.unit].append({"seat": decision.turn.seat, "round": decision.turn.round})
        for decision, score in zip(decisions, score_as_played(engine, decisions)):
            gaps[decision.unit].append(abs(softmax(score.logits)[0] - (decision.turn.p_a or 0)))
        tick()
    turns = {recording.unit: recording.turns[0] for recording in recordings}
    rows = [
        {column: getattr(turns[unit], column) for column in [*STRATUM, "dyad"]}
        | {"condition": condition, "decisions": used[unit], "unit": unit}
        | {"gap_mean": float(np.mean(gaps[unit])), "gap_max": max(gaps[unit])}
        for unit, condition in sums
    ]
    means = np.stack([total / len(used[unit]) for (unit, _), total in sums.items()])
    return pl.DataFrame(rows).with_columns(pl.Series("mean", means.astype(np.float32)))


def capture(result: ResultFile, cells: Sequence[Cell], pairs: Pairs, runner: Runner) -> None:
    work = partial(capture_recordings, pairs)
    result.write(*over_recordings(result, result.sources, cells, runner, work, result.digest))
