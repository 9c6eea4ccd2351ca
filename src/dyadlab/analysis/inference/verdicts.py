"""Tables of contrasts, with verdicts that are corrected by Benjamini–Hochberg."""

from collections.abc import Sequence

import polars as pl
import scipy

from dyadlab.analysis.inference.estimates import Row
from dyadlab.results import STRATUM

STABILITY = ("stabilizing", "destabilizing")
SIGN = ("positive", "negative")
PASSING = (*STABILITY, *SIGN)
EQUIVALENT = "equivalent"
_RESULT = ["effect", "ci_low", "ci_high", "n", "test", "p", "family", "q", "verdict"]


def verdict_words(measure: str) -> tuple[str, str]:
    """Return the verdicts for a positive and for a negative effect of a treatment."""
    return STABILITY if measure == "switching" else SIGN


def add_verdicts(rows: Sequence[Row], alpha: float, words: tuple[str, str] = SIGN) -> list[Row]:
    """Give each row its q and verdict within its `family`. A row without a p stays outside."""
    judged: list[Row] = [row | {"q": None, "verdict": "no_data"} for row in rows]
    families: dict[str, list[Row]] = {}
    for row in judged:
        if row["p"] is not None:
            families.setdefault(row["family"], []).append(row)
    for members in families.values():
        corrected = scipy.stats.false_discovery_control([row["p"] for row in members])
        for row, q in zip(members, corrected.reshape(-1).tolist()):
            passes = q <= alpha and row["effect"] != 0
            row |= {"q": q, "verdict": words[row["effect"] < 0] if passes else "inconclusive"}
    return judged


def in_words(row: Row, more: str, reference_first: bool = False) -> str:
    """Say what a verdict means for the arm under study, such as "less switching"."""
    if row["verdict"] not in PASSING:
        return "no data" if row["verdict"] == "no_data" else "not established"
    is_up = (row["effect"] > 0) != reference_first
    if more.startswith("the "):  # a level, of which there is no more or less
        return f"a {'higher' if is_up else 'lower'} {more.removeprefix('the ')}"
    return f"{'more' if is_up else 'less'} {more}"


def frame(rows: Sequence[Row], columns: Sequence[str]) -> pl.DataFrame:
    """Make a table that starts with these columns, even if there are no rows."""
    names = dict.fromkeys([*columns, *(name for row in rows for name in row)])
    return pl.DataFrame({name: [row.get(name) for row in rows] for name in names}, strict=False)


def contrast_table(
    rows: Sequence[Row], first: Sequence[str], last: Sequence[str] = ("cells",)
) -> pl.DataFrame:
    """Make a table of contrasts, with `first` before the result's columns and `last` at the end."""
    table = frame(rows, [*STRATUM, *first, *_RESULT])
    table = table.select(pl.exclude(last), *(frame(rows, last)[name] for name in last))
    return table.with_columns(pl.col("effect", "ci_low", "ci_high", "p", "q").cast(pl.Float64))
