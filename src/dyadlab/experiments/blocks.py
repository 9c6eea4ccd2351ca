"""Cutting the dyads that stores lack into blocks, each of which is one batch and saved whole."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from dyadlab.experiments.store import Store

T = TypeVar("T")
Units = Mapping[Store, Sequence[str]]


def blocks_of_arms(units: Sequence[str], lacking: Units, size: int) -> list[Units]:
    """Return blocks in which every arm does the same units, even one that has some already."""
    lacked = {store: set(missing) for store, missing in lacking.items()}
    due = [unit for unit in units if any(unit in missing for missing in lacked.values())]
    return [
        dict.fromkeys(stores, block)
        for block in _chunks(due, max(1, size // len(lacking)))
        for stores in _chunks(list(lacking), size)
        if any(lacked[store].intersection(block) for store in stores)
    ]


def blocks_of_arms_in_turn(units: Sequence[str], lacking: Units, size: int) -> list[Units]:
    """Return blocks of `size` units, for arms that take turns on them. None does a unit again."""
    lacked = {store: set(missing) for store, missing in lacking.items()}
    due: dict[tuple[Store, ...], list[str]] = {}
    for unit in units:
        if stores := tuple(store for store in lacked if unit in lacked[store]):
            due.setdefault(stores, []).append(unit)
    return [dict.fromkeys(stores, block) for stores in due for block in _chunks(due[stores], size)]


def blocks_of_cells(lacking: Units, size: int) -> list[Units]:
    """Return blocks that are filled from one cell after another."""
    due = [(store, unit) for store, missing in lacking.items() for unit in missing]
    blocks: list[Units] = []
    for chunk in _chunks(due, size):
        block: dict[Store, list[str]] = {}
        for store, unit in chunk:
            block.setdefault(store, []).append(unit)
        blocks.append(block)
    return blocks


def count_units(units: Units) -> int:
    return sum(map(len, units.values()))


def _chunks(items: list[T], size: int) -> list[list[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
