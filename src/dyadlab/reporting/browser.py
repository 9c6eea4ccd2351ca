"""The data behind the page's transcript browser."""

from typing import Any

import polars as pl

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.report import Report
from dyadlab.results import CELL, STRATUM

_BUDGET_CHARACTERS = 9_000_000
_LONGEST_TEXT = 600
_LONGEST_THOUGHT = 4000
_TEXTS = ["message", "message_seen", "reply", "error", "thought"]
_FIELDS = [
    "round",
    "seat",
    "action",
    "intended_action",
    "payoff",
    "p_a",
    "thought_truncated",
    *_TEXTS,
]


def browser_data(report: Report) -> dict[str, Any]:
    """Return each stratum with its arms' switching, effects and sampled dyads."""
    strata: dict[tuple[Any, ...], dict[str, Any]] = {}
    for arm in report["arms"].iter_rows(named=True):
        key = tuple(arm[axis] for axis in STRATUM)
        stratum = strata.setdefault(
            key, {axis: report.title(axis, arm[axis]) for axis in STRATUM} | {"arms": {}}
        )
        stratum["arms"][arm["treatment"]] = {
            "title": report.title("treatment", arm["treatment"]),
            "switching": arm["switching"],
            "played": arm["dyads"] + arm["excluded"],
            "dyads": [],
        }
    for row in report["effects"].iter_rows(named=True):
        arms = strata.get(tuple(row[axis] for axis in STRATUM), {}).get("arms", {})
        if row["treatment"] in arms:
            arms[row["treatment"]] |= {"effect": row["effect"], "passes": row["verdict"] in PASSING}
    for (*cell, treatment, dyad), turns in _sample(report["transcripts"]).group_by(
        *CELL, "dyad", maintain_order=True
    ):
        shown = turns["presentation"][0] if "presentation" in turns.columns else None
        entry = {
            "id": dyad,
            "presentation": shown,
            "turns": turns.select(_FIELDS).sort("round", "seat").rows(),
        }
        strata[tuple(cell)]["arms"][treatment]["dyads"].append(entry)
    return {"fields": _FIELDS, "strata": list(strata.values())}


def _cut(column: str) -> pl.Expr:
    text, longest = pl.col(column), _LONGEST_THOUGHT if column == "thought" else _LONGEST_TEXT
    return (
        pl.when(text.str.len_chars() > longest).then(text.str.head(longest) + "…").otherwise(text)
    )


def _sample(turns: pl.DataFrame) -> pl.DataFrame:
    """Cut long texts, and leave out the last cells' dyads if even one of each is too much."""
    absent = [
        pl.lit(None, pl.String if f in _TEXTS else pl.Float64).alias(f)
        for f in _FIELDS
        if f not in turns.columns
    ]
    turns = turns.with_columns(absent).with_columns(*map(_cut, _TEXTS), pl.col("p_a").round(3))
    size = (pl.sum_horizontal(pl.col(_TEXTS).str.len_bytes()) + 60).cast(pl.Int64).cum_sum()
    return turns.filter(
        turns.with_columns(size=size)
        .select(pl.col("size").max().over(*CELL, "dyad") <= _BUDGET_CHARACTERS)
        .to_series()
    )
