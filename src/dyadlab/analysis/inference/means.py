"""Tables of means whose rows aren't a study's arms, such as a tournament's pairings."""

from collections.abc import Mapping, Sequence

import polars as pl

from dyadlab.analysis.inference.estimates import Quantity, Row, estimate
from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.inference.samples import Sample
from dyadlab.analysis.inference.verdicts import frame
from dyadlab.analysis.report import interval

Name = tuple[str, ...]


def pooled_means(
    cells: Mapping[Name, Mapping[str, Sample]],
    keys: Sequence[str],
    values: Sequence[str],
    pools: Sequence[Sequence[str]],
) -> pl.DataFrame:
    """Make a row for each cell, as `keys` name it, and for each pool: the keys that become `all`.

    Cells weigh equally. A row that holds a cell of one dyad has no interval.
    """
    members = {cell: [cell] for cell in cells}
    for cell in cells:
        for pool in pools:
            name = tuple(ALL if key in pool else part for key, part in zip(keys, cell))
            members.setdefault(name, []).append(cell)
    rows = []
    for name, pooled in members.items():
        row: Row = dict(zip(keys, name)) | {"cells": len(pooled)}
        for value in values:
            samples = [cells[cell][value] for cell in pooled]
            terms = [(1 / len(samples), sample.mean) for sample in samples]
            row["n"] = sum(map(len, samples))
            row |= estimate(Quantity(terms, row["n"])).named(value)
        rows.append(row)
    numbers = [column for value in values for column in interval(value)]
    table = frame(rows, [*keys, *numbers, "n", "cells"])
    return table.cast({**dict.fromkeys(keys, pl.String), **dict.fromkeys(numbers, pl.Float64)})
