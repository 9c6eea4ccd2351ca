"""Experiment 3, step 4: the ordinary round loop, with the direction removed at every action.

Arms have the same random draws, so those played together share their chats until they part.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from dyadlab.engines.interventions import Edit, displace, set_component
from dyadlab.experiments.counterfactuals import check_weights
from dyadlab.experiments.directions import Direction, has_directions, load_direction
from dyadlab.experiments.result_files import NO_ROWS, ResultFile
from dyadlab.experiments.runner import Runner, Tick
from dyadlab.experiments.simulate import turns_frame
from dyadlab.experiments.store import Store, Weights
from dyadlab.files import digest
from dyadlab.game.loop import play
from dyadlab.models.locations import ModelFiles
from dyadlab.results import Metadata
from dyadlab.study.cell import Cell


class Arm(NamedTuple):
    name: str
    digest: str  # of its store
    edit: Edit | None = None

    @property
    def layer(self) -> int:
        return self.edit.layer if self.edit else 0


class Ablation(NamedTuple):
    """The arms of one model and game, by layer. Layer 0 has the clean arm."""

    cells: Sequence[Cell]
    results: Mapping[int, ResultFile]
    directions: ResultFile
    random_controls: int

    def arms(self, layer: int) -> list[Arm]:
        """Return a layer's arms. Only layer 0 has any before the directions are found."""
        clean = self.results[0].digest
        if not layer:
            return [Arm("clean", clean)]
        if not (self.directions.is_current() and has_directions(self.directions)):
            return []
        return arms_of(load_direction(self.directions, layer), clean, self.random_controls)

    def stores(self, layer: int) -> list[str]:
        return [arm.digest for arm in self.arms(layer)]

    def play(self, layer: int, runner: Runner) -> None:
        """Play what one layer's arms lack, and write them."""
        play_arms(self.results[layer], self.arms(layer), self.cells, runner, self._weights([layer]))

    def play_together(self, layers: Sequence[int], runner: Runner) -> None:
        """Fill the stores of these layers' arms in shared batches."""
        dyads = self.results[0].dyads
        units = list(_units(self.cells, dyads))
        arms = (arm for layer in layers for arm in self.arms(layer))
        if due := [arm for arm in arms if Store(arm.digest).missing(units)]:
            _complete(due, self.cells, dyads, runner, self._weights(layers))

    def _weights(self, layers: Sequence[int]) -> Weights:
        """Return the weights that the directions were found on, if any of these layers has one."""
        return self.directions.current_metadata()["weights"] if any(layers) else {}


def play_arms(
    result: ResultFile,
    arms: list[Arm],
    cells: Sequence[Cell],
    runner: Runner,
    weights: Weights | None = None,
) -> None:
    """Play the arms together, and write them."""
    played = _complete(arms, cells, result.dyads, runner, weights or {})
    rows = pl.concat(played[arm][0] for arm in arms) if arms else NO_ROWS
    result.write(rows, [block for arm in arms for block in played[arm][1]])


def _complete(
    arms: list[Arm], cells: Sequence[Cell], dyads: int, runner: Runner, weights: Weights
) -> dict[Arm, tuple[pl.DataFrame, list[Metadata]]]:
    name = cells[0].name.model
    return runner.complete_arms(
        f"{name}, {len(arms)} arm(s) of the ablation",
        {arm: Store(arm.digest) for arm in sorted(arms, key=lambda arm: arm.layer)},
        _units(cells, dyads),
        cells,
        [ModelFiles(name, cells[0].models[name])],
        partial(_play_block, runner),
        partial(check_weights, weights),
    )


def arms_of(direction: Direction, clean_digest: str, random_controls: int) -> list[Arm]:
    """Return the arm that ablates a direction, and its controls."""
    layer, vector = direction.layer, direction.vector
    edits = {
        "learned": set_component(layer, vector),
        "mean": set_component(layer, vector, direction.mean_component),
    } | {
        f"random_{number + 1}": displace(layer, vector, direction.random(number))
        for number in range(random_controls)
    }
    key = partial(digest, "ablation", clean_digest, direction.digest)
    return [Arm(name, key(name), edit) for name, edit in edits.items()]


def _units(cells: Sequence[Cell], dyads: int) -> dict[str, tuple[Cell, int]]:
    return {f"{cell.name.context}-{dyad}": (cell, dyad) for cell in cells for dyad in range(dyads)}


def _play_block(
    runner: Runner, dyads: list[tuple[Cell, int]], arms: list[Arm], tick: Tick
) -> list[pl.DataFrame]:
    turns = play(dyads, runner.engines, tick, [arm.edit for arm in arms])
    # A dyad may end early, so each is found by its first turn.
    starts = [at for at, turn in enumerate(turns) if (turn.round, turn.seat) == (1, 0)]
    unit = pl.format("{}-{}", "context", "dyad")
    return [
        turns_frame(turns[start:end]).with_columns(layer=arm.layer, arm=pl.lit(arm.name), unit=unit)
        for arm, (start, end) in zip(
            arms, pairwise([*starts[:: len(dyads)], len(turns)]), strict=True
        )
    ]
