"""From annotated turns to what each agent and each dyad did."""

from collections.abc import Collection, Iterable, Mapping

import polars as pl

from dyadlab.analysis.measuring.games import shapes_in
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import CHOICE, LAST_CHOICE, measures_of
from dyadlab.analysis.measuring.own_measures import cause
from dyadlab.analysis.measuring.turns import AGENT, DYAD, annotate, with_columns
from dyadlab.errors import unknown
from dyadlab.study.games.shape import Shape
from dyadlab.study.questions import FailedDyads

Measures = Collection[Measure] | None  # None stands for all that the games have
# Dyads with the same label depend on each other.
CLUSTER = pl.coalesce(pl.col("cluster", "subject").cast(pl.String))
_OF_A_CELL = ["label_a", "label_b", "scripted", "imported", "shape"]
_ADDED = ["rounds", "transitions", "period_two", "clustered", "after"]  # to agents' or dyads' rows
_MAY_LACK: dict[str, type[pl.DataType]] = {
    **dict.fromkeys(["message", "message_seen", "reply", "thought"], pl.String),
    **dict.fromkeys(["p_a", "label_mass"], pl.Float64),
}


def weight_column(name: str) -> str:
    return f"{name} weight"


def measures_in(rows: pl.DataFrame, measures: Measures = None) -> Collection[Measure]:
    return measures_of(shapes_in(rows).values()) if measures is None else measures


def agents(annotated: pl.DataFrame, measures: Measures = None, *by: str) -> pl.DataFrame:
    """Return a row for each agent and move, or each group of its turns, with the measures."""
    partner = pl.when(pl.col("cluster").is_null()).then(pl.col("partner_subject").cast(pl.String))
    turns = annotated.with_columns(cluster=CLUSTER, partner_cluster=partner)
    by_name = {each.base: each for each in measures_in(annotated, measures)}
    own = [each for each in by_name.values() if each.origin]
    # Imported turns may lack what a model's have, and then have no value of such a measure.
    read = {name for each in own for name in each.columns}
    turns = with_columns(turns, {name: _MAY_LACK[name] for name in read & _MAY_LACK.keys()})
    for each in own:
        _try_out(each, turns)
    rates = {name: each.weight for name, each in by_name.items() if each.weight is not None}
    return turns.group_by(*dict.fromkeys([*AGENT, "move", *by]), maintain_order=True).agg(
        pl.col([*DYAD, *_OF_A_CELL, "failed", "cluster", "partner_cluster"]).first(),
        *(each.value.cast(pl.Float64).alias(name) for name, each in by_name.items()),
        *(weight.alias(weight_column(name)) for name, weight in rates.items()),
        least_payoff=pl.min_horizontal("least_payoff", "payoff").min(),
        most_payoff=pl.max_horizontal("most_payoff", "payoff").max(),
        rounds=CHOICE.count() // pl.col("target").n_unique(),
        transitions=(CHOICE != LAST_CHOICE).count(),
        period_two=(pl.col("choice_earlier") == CHOICE).mean(),
    )


def _try_out(own: Measure, turns: pl.DataFrame) -> None:
    """Compute a researcher's measure by itself, so that an error can name its line."""
    if own.base in {*turns.columns, *_ADDED}:
        raise own.error(f"the name {own.base} is taken by a column. Choose another.")
    for name in sorted(own.columns.difference(turns.columns)):
        raise own.error(f"{own.base} reads an {unknown('column', name, turns.columns)}")
    try:
        values = turns.group_by(*AGENT, "move").agg(own.value.alias(own.base))[own.base]
    except Exception as error:  # a function that it maps over the turns may raise anything
        raise own.error(f"{own.base} can't be computed. {cause(error)}") from None
    if values.dtype.is_nested():
        raise own.error(
            f"{own.base} gives a value for each turn. Reduce them to one, as .mean() does, or "
            "use @rate."
        )


def dyads(agents: pl.DataFrame, measures: Measures = None, *by: str) -> pl.DataFrame:
    """Return a row for each dyad, with the mean of its agents' values and their clusters."""
    shapes = shapes_in(agents)
    return agents.group_by("id", *by, maintain_order=True).agg(
        pl.col([*DYAD, *_OF_A_CELL, "failed"]).first(),
        *(c for each in measures_in(agents, measures) for c in _over_agents(each, shapes)),
        pl.min("least_payoff"),
        pl.max("most_payoff", "rounds"),
        pl.sum("transitions"),
        pl.col("cluster").append(pl.col("partner_cluster")).drop_nulls(),
    )


def _over_agents(measure: Measure, shapes: Mapping[str, Shape]) -> list[pl.Expr]:
    counts = pl.col("shape").is_in([text for text in shapes if measure.span_in(shapes[text])])
    if measure.move:
        counts &= pl.col("move") == measure.move
    value = pl.when(counts).then(measure.base)
    if measure.weight is None:
        return [value.mean().alias(measure.name)]
    weight = pl.when(counts).then(weight_column(measure.base))
    mean = ((value * weight).sum() / weight.sum()).fill_nan(None)
    return [mean.alias(measure.name), weight.sum().alias(weight_column(measure.name))]


def dyads_of_parts(
    parts: Iterable[pl.DataFrame], measures: Measures = None, failed_dyads: FailedDyads = "keep"
) -> pl.DataFrame:
    """Return the dyads of turns that come a part at a time. No cell may span two parts."""
    by_agent = (agents(annotate(turns, failed_dyads), measures) for turns in parts)
    return pl.concat((dyads(rows, measures) for rows in by_agent), how="diagonal")
