"""Dyads that depend on each other: they share a person, a session or a match's random length."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray


class Clusters(NamedTuple):
    """Which clusters each dyad of a sample is in. A dyad of two people is in two."""

    rows: NDArray[np.intp]  # of the sample
    numbers: NDArray[np.intp]  # of a cluster of that row, the same in every arm

    @classmethod
    def of(cls, numbers: pl.Series) -> "Clusters":
        """Make them from a list of numbers for each dyad."""
        rows = np.repeat(np.arange(len(numbers)), numbers.list.len().to_numpy())
        return cls(rows, numbers.explode().to_numpy().astype(np.intp))


def number_clusters(by_dyad: pl.DataFrame) -> pl.DataFrame:
    """Turn each dyad's list of labels into numbers, and say in `clustered` if it had any.

    A dyad without a label becomes a cluster of its own.
    """
    by_dyad = by_dyad.with_columns(clustered=pl.col("cluster").list.len() > 0)
    if not by_dyad["clustered"].any():
        return by_dyad
    labels = by_dyad.select("cluster").with_row_index().explode("cluster", empty_as_null=True)
    alone = pl.when(pl.col("cluster").is_null()).then("index")
    members = labels.group_by("cluster", alone.alias("alone"), maintain_order=True).agg(
        pl.col("index").unique().sort()
    )
    # Two people who play only each other are one cluster.
    members = members.select("index").unique(maintain_order=True).with_row_index("cluster")
    numbers = members.explode("index").group_by("index").agg("cluster").sort("index")
    return by_dyad.with_columns(numbers["cluster"])
