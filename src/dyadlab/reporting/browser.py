"""The data behind the page's transcript browser."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.arms import SILENT
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import Row, in_sentence, level, number, precision
from dyadlab.results import CELL, STRATUM

_BUDGET_CHARACTERS = 9_000_000
_LONGEST_TEXT = 600
_LONGEST_THOUGHT = 4000
_TEXTS = ["message", "message_sent", "reply", "error", "thought"]
_FIELDS = ["round", "seat", "move", "target", "action", "intended_action", "partner_action"]
_FIELDS += ["subject", "payoff", "p_a", "thought_truncated", *_TEXTS]


def browser_data(report: Report) -> dict[str, Any]:
    """Return each stratum with its arms' levels and effects on the lead measure, and some dyads."""
    measure, strata = report.measure, dict[tuple[Any, ...], dict[str, Any]]()
    levels = dict(_by_cell(report["levels"].filter(measure=measure.name)))
    effects = dict(_by_cell(report.effects(measure)))
    for cell, arm in _by_cell(report["arms"]):
        titles = {axis: report.title(axis, arm[axis]) for axis in STRATUM}
        stratum = strata.setdefault(cell[:-1], titles | {"name": "/".join(cell[:-1]), "arms": {}})
        stratum["arms"][cell[-1]] = {
            "title": report.title("treatment", cell[-1]),
            "level": level(levels[cell]["value"], measure) if cell in levels else "no data",
            "played": arm["dyads"] + arm["excluded"],
            "dyads": [],
        }
        if effect := effects.get(cell):
            stratum["arms"][cell[-1]] |= {
                "change": number(effect["effect"], *precision(measure)),
                "sign": np.sign(effect["effect"]).item() if effect["verdict"] in PASSING else 0,
            }
    for (*names, treatment, dyad), turns in _sample(report["transcripts"]).group_by(
        *CELL, "dyad", maintain_order=True
    ):
        entry = {
            "id": str(dyad),
            "presentation": turns["presentation"][0] if "presentation" in turns else None,
            "turns": turns.select(_FIELDS).sort("round", maintain_order=True).rows(),
        }
        strata[tuple(names)]["arms"][treatment]["dyads"].append(entry)
    return {
        "fields": _FIELDS,
        "measure": in_sentence(measure.title),
        "control": SILENT,
        "strata": list(strata.values()),
    }


def _by_cell(table: pl.DataFrame) -> Iterator[tuple[tuple[str, ...], Row]]:
    return ((tuple(row[axis] for axis in CELL), row) for row in table.iter_rows(named=True))


def _cut(column: str) -> pl.Expr:
    text, longest = pl.col(column), _LONGEST_THOUGHT if column == "thought" else _LONGEST_TEXT
    return (
        pl.when(text.str.len_chars() > longest).then(text.str.head(longest) + "…").otherwise(text)
    )


def _sample(turns: pl.DataFrame) -> pl.DataFrame:
    """Cut long texts, and leave out the last cells' dyads if even one of each is too much."""
    absent = [
        pl.lit(None, pl.String if f in _TEXTS else pl.Float64).alias(f)
        for f in [*_FIELDS, "message_seen"]
        if f not in turns.columns
    ]
    # A file of pairs may have only what each side saw.
    seen = pl.when(pl.len() == 2).then(pl.col("message_seen").cast(pl.String).reverse())
    sent = pl.coalesce("message_sent", seen.over(*CELL, "dyad", "round"))
    turns = turns.with_columns(absent).with_columns(message_sent=sent)
    turns = turns.with_columns(*map(_cut, _TEXTS), pl.col("p_a").round(3))
    size = (pl.sum_horizontal(pl.col(_TEXTS).str.len_bytes()) + 60).cast(pl.Int64).cum_sum()
    return turns.filter(
        turns.with_columns(size=size)
        .select(pl.col("size").max().over(*CELL, "dyad") <= _BUDGET_CHARACTERS)
        .to_series()
    )
