"""Which of a file's two labels is cooperation, if the file shows that at all."""

from collections.abc import Sequence

import polars as pl

from dyadlab.importing.meaning.payoffs import with_outcomes
from dyadlab.results import CELL

# Words that can mean only one thing in a game of two actions.
_COOPERATIVE = {
    "cooperate",
    "cooperation",
    "cooperates",
    "cooperated",
    "co-operate",
    "coop",
    "stag",
}
_DEFECTING = {"defect", "defection", "defects", "defected", "betray", "hare"}


def ordered_by_words(labels: Sequence[str]) -> list[str] | None:
    """Return the two labels with the cooperative one first, if their words say which that is.

    Where only one label was ever played, the other is left empty.
    """
    if set(labels) <= {"c", "d"}:
        return ["c", "d"]
    first, second = [*labels, ""][:2]
    leaning = [(label in _COOPERATIVE) - (label in _DEFECTING) for label in (first, second)]
    if leaning[0] == leaning[1]:
        return None
    return [first, second] if leaning[0] > leaning[1] else [second, first]


def better_paid(turns: pl.DataFrame) -> set[str]:
    """Return the mutual action, "A" or "B", that pays a seat more, for each cell and seat.

    Where neither does, the set has "neither". Cells that lack a mutual outcome add nothing.
    """
    if "payoff" not in turns:
        return set()
    aa, bb = (pl.col("payoff").filter(own=action, other=action) for action in "ab")
    better = (
        pl.when(aa.min() > bb.max()).then(pl.lit("A"))
        .when(bb.min() > aa.max()).then(pl.lit("B"))
        .when(aa.count() > 0, bb.count() > 0).then(pl.lit("neither"))
    )  # fmt: skip
    by_seat = with_outcomes(turns).group_by(*CELL, "seat").agg(better=better)
    return set(by_seat["better"].drop_nulls())
