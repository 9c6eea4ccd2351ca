"""The paper's published figures, beside ours where the study has the paper's models."""

import re
from collections.abc import Collection
from functools import cache
from itertools import product
from typing import Any, NamedTuple

import polars as pl

from dyadlab.analysis.inference.estimates import Row
from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.arms import FEWEST_DYADS
from dyadlab.analysis.report import Report, interval
from dyadlab.files import BUNDLED
from dyadlab.study.config import Config, Settings
from dyadlab.study.games.game import Game
from dyadlab.study.yaml_text import read_yaml

_AXES = ("model", "game", "context")
_SCALES = {"points": 100, "%": 100}
_DESIGN = {
    "analysis": ["test", "failed_dyads", "alpha"],
    "replay": ["dyads", "message_pairs"],
    "activations": ["dyads", "layers", "grid", "strengths", "repeat_penalty"],
}
_LAYERS = set(range(2, 29, 2))


class Ours(NamedTuple):
    value: float | None = None
    low: float | None = None
    high: float | None = None
    passes: bool = False  # its test, without which its sign means little
    out_of: int | None = None  # for a count, how many rows were tested


@cache
def _paper() -> dict[str, Any]:
    return Config(**read_yaml(BUNDLED / "config/paper.yaml")).model_dump(mode="json")


def differences(report: Report) -> list[str]:
    """List the parts of the design in which this study departs from `config/paper.yaml`."""
    if "config" not in report.about:
        return []
    paper, ours = _paper(), report.about["config"]
    differing = [key for key in ("games", "contexts") if set(paper[key]) != set(ours[key])]
    differing += [key for key in Settings.model_fields if paper[key] != ours[key]]
    if ours["exclude"]:
        differing.append("leaving out cells (exclude)")
    differing += [
        f"{group}.{key}"
        for group, keys in _DESIGN.items()
        for key in keys
        if paper[group][key] != ours[group][key]
    ]
    shipped = read_yaml(BUNDLED / "resources/games.yaml")
    for game, declared in report.about["games"].items():
        if game in shipped and Game(**shipped[game]).identity != Game(**declared).identity:
            differing.append(f"the payoffs of {game}")
    return differing


def papers_models(report: Report) -> set[str]:
    """Return those of the paper's models that play one of its games in the report's baseline."""
    arms = report["arms"].filter(pl.col("game").is_in(_paper()["games"]), variant="baseline")
    return set(arms["model"]) & set(_paper()["models"])


def scorecard(report: Report, tables: Collection[str]) -> pl.DataFrame:
    """Set each published figure beside ours. `tables` are those that the report has."""
    published = pl.read_csv(
        BUNDLED / "resources/published.csv", comment_prefix="#", infer_schema_length=None
    )
    models, everyone = papers_models(report), set(report["arms"]["model"]) - {*report.imported}
    rows = []
    for figure in published.iter_rows(named=True):
        theirs = _papers_cells(figure)["model"]
        has_models = theirs <= models and ("model" in _named(figure) or theirs == everyone)
        ours = _ours(report, figure) if has_models and figure["table"] in tables else Ours()
        row = {key: figure[key] for key in ("finding", "source", "unit")}
        row |= {key: figure[key] for key in ("published", "published_low", "published_high")}
        row |= dict(zip(("ours", "ours_low", "ours_high"), ours))
        row |= {"agrees_in_sign": None, "agrees_in_size": None}
        if ours.value is not None and _rests_on_like_cells(report, figure):
            row |= _agreement(row, signed=figure["unit"] in ("points", "payoff") and ours.passes)
        rows.append(row | {"out_of": ours.out_of})
    numbers = dict.fromkeys(["ours", "ours_low", "ours_high"], pl.Float64) | {"out_of": pl.Int64}
    verdicts = dict.fromkeys(["agrees_in_sign", "agrees_in_size"], pl.Boolean)
    return pl.DataFrame(rows, schema_overrides=numbers | verdicts, infer_schema_length=None)


def _named(figure: Row) -> dict[str, set[str]]:
    """Return the models, games or contexts to which a figure is limited."""
    terms = re.findall(r"\b(model|game|context)=(\S+)", figure["where"])
    return {axis: set(names.split("|")) for axis, names in terms if names not in ("all", "*")}


def _papers_cells(figure: Row) -> dict[str, set[str]]:
    return {axis: set(_paper()[f"{axis}s"]) for axis in _AXES} | _named(figure)


def _our_strata(report: Report, figure: Row) -> set[tuple[str, ...]]:
    """Return the baseline's strata that have data in every arm that the figure needs."""
    is_behaviour = "treatment=" in figure["where"]
    needed = {"silent", "talk"} if is_behaviour else {"talk"}
    if figure["table"] in ("levels", "cycling"):
        needed = set(re.findall(r"treatment=(\w+)", figure["where"]))
    arms = report["arms"].filter(
        pl.col("dyads") >= FEWEST_DYADS,
        pl.col("treatment").is_in(needed),
        *(pl.col(axis).is_in(names) for axis, names in _named(figure).items()),
        variant="baseline",
    )
    return set(arms.filter(pl.len().over(_AXES) == len(needed)).select(_AXES).iter_rows())


def _rests_on_like_cells(report: Report, figure: Row) -> bool:
    theirs = _papers_cells(figure)
    return _our_strata(report, figure) == set(product(*(theirs[axis] for axis in _AXES)))


def _select(table: pl.DataFrame, where: str) -> pl.DataFrame:
    """Return the rows that meet some terms.

    Examples are `game=harmony`, `model=a|b`, `effect>0`, and `game=*` for the unpooled rows.
    """
    for column, sign, value in re.findall(r"(\w+)([=<>])(\S+)", f"variant=baseline {where}"):
        if sign != "=":
            chosen = pl.col(column) > float(value) if sign == ">" else pl.col(column) < float(value)
        elif value == "*":
            chosen = pl.col(column) != "all"
        else:
            chosen = pl.col(column).cast(pl.String).is_in(value.split("|"))
        table = table.filter(chosen)
    return table


def _ours(report: Report, figure: Row) -> Ours:
    table, take = report[figure["table"]], figure["take"]
    rows = _select(table, figure["where"])
    if figure["table"] == "layers" and take != "one":
        # A peak, a first layer or a corrected count depends on every layer of the grid.
        layers = _select(table, re.sub(r"(verdict|changed|layer)=\S+", "", figure["where"]))
        if set(layers["layer"]) != _LAYERS:
            return Ours()
    if take == "count":
        # A count of none means something only if there were tested rows to count among.
        among = _select(
            table, re.sub(r"(verdict|changed|effect|value)[=<>]\S+", "", figure["where"])
        )
        tested = among["p"].count() if "p" in among.columns else len(among)
        rows = rows.drop_nulls("p") if "p" in rows else rows
        return Ours(len(rows), out_of=tested) if tested else Ours()
    sign, column = (
        (-1, figure["column"][1:]) if figure["column"][0] == "-" else (1, figure["column"])
    )
    scale = sign * _SCALES.get(figure["unit"], 1)
    if take in ("sum", "mean"):
        value = (
            rows.select(getattr(pl.sum_horizontal(column.split("+")), take)()).item()
            if len(rows)
            else None
        )
        return Ours(None if value is None else scale * value)
    ranked = "effect" if take == "peak" else column
    rows = rows.drop_nulls(ranked).sort(sign * pl.col(ranked), descending=take in ("max", "peak"))
    if rows.is_empty():
        return Ours()
    row = rows.row(0, named=True)
    bounds = [row.get(key) for key in interval(column)[1:]]
    low, high = sorted(scale * b for b in bounds if b is not None) or (None, None)
    passes = column == "effect" and row["verdict"] in PASSING
    return Ours(scale * row[column], low, high, passes)


def _agreement(row: Row, signed: bool) -> Row:
    ours, published = row["ours"], row["published"]
    sign = ours * published > 0 if signed else None
    size = None
    if row["ours_low"] is not None:
        low, high = (
            published if row[b] is None else row[b] for b in ("published_low", "published_high")
        )
        size = row["ours_low"] <= high and low <= row["ours_high"]
    return {"agrees_in_sign": sign, "agrees_in_size": size}
