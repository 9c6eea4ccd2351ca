"""Experiment 3, step 3: adding the direction, and random ones, to held-out decisions."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import polars as pl

from dyadlab.engines.interventions import Vector, add
from dyadlab.engines.local.engine import LocalEngine
from dyadlab.experiments.capture import Pairs, builds_direction, over_recordings
from dyadlab.experiments.counterfactuals import CROSSINGS, Recording, decisions_by_round
from dyadlab.experiments.directions import Direction, has_directions, load_direction
from dyadlab.experiments.result_files import NO_ROWS, ResultFile
from dyadlab.experiments.runner import Runner, Tick
from dyadlab.files import digest
from dyadlab.results import DECISION, STRATUM
from dyadlab.study.cell import Cell

RANDOM_DIRECTIONS = 8
_COLUMNS = [*STRATUM, *DECISION, "condition", "layer", "direction", "strength", "margin", "unit"]


def _vectors(direction: Direction) -> dict[str, Vector]:
    random = {f"random_{n + 1}": direction.random(n) for n in range(RANDOM_DIRECTIONS)}
    return {"learned": direction.vector} | random


def steer_recordings(
    pairs: Pairs,
    directions: Sequence[Direction],
    strengths: Sequence[float],
    engine: LocalEngine,
    recordings: list[Recording],
    tick: Tick,
) -> pl.DataFrame:
    """Return logit(A) − logit(B) by held-out decision, condition, layer, direction and strength."""
    edits = {
        (direction.layer, name, strength): (
            add(direction.layer, strength * vector) if strength else None
        )
        for direction in directions
        for name, vector in _vectors(direction).items()
        for strength in strengths
    }
    rows = []
    for decisions in decisions_by_round(recordings):
        held_out = [decision for decision in decisions if not builds_direction(decision)]
        places = [([getattr(d.turn, c) for c in STRATUM + DECISION], d.unit) for d in held_out]
        for crossing in CROSSINGS:
            requests = [d.crossed(crossing, pairs[d.turn.context]) for d in held_out]
            # In one call, so that the edits share each prompt and the layers below them.
            scores = engine.score([r._replace(edit=e) for e in edits.values() for r in requests])
            condition = str(crossing)
            for (how, (place, unit)), score in zip(product(edits, places), scores, strict=True):
                margin = score.logits[0] - score.logits[1]
                rows.append((*place, condition, *how, margin, unit))
        tick()
    return pl.DataFrame(rows, _COLUMNS, orient="row")


def steering_stores(result: ResultFile, layers: Sequence[int]) -> list[str]:
    """Return the digest of steering's store, or none until the directions are found."""
    source = result.sources[0]
    if not (source.is_current() and has_directions(source)):
        return []
    directions = [load_direction(source, layer).digest for layer in layers]
    return [digest(result.digest, directions, RANDOM_DIRECTIONS)]


def steer(
    result: ResultFile,
    cells: Sequence[Cell],
    pairs: Pairs,
    layers: Sequence[int],
    strengths: Sequence[float],
    runner: Runner,
) -> None:
    directions_file, *played = result.sources
    if not has_directions(directions_file):
        result.write(NO_ROWS, [])
        return
    directions = [load_direction(directions_file, layer) for layer in layers]
    work = partial(steer_recordings, pairs, directions, strengths)
    (key,) = steering_stores(result, layers)
    result.write(*over_recordings(result, played, cells, runner, work, key))
