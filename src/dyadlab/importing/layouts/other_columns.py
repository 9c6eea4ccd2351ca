"""A file's columns that have no role, kept beside the turns."""

import polars as pl

from dyadlab.analysis.measuring.turns import annotate
from dyadlab.importing.options import ROLES
from dyadlab.importing.table import as_text, by_value
from dyadlab.importing.values import BLANK

OTHER = "other:"  # until the end, so that no step takes one for its own
_IN_RESULTS = [
    "truncated",
    "censored",
    "logit_a",
    "logit_b",
    "prompt_hash",
    "layer",
    "arm",
    "dyad_id",
]


def with_other_columns(turns: pl.DataFrame) -> pl.DataFrame:
    """Put the other columns last, under their own names.

    A name that means something to dyadlab gets `_in_file`.
    """
    others = [name for name in turns.columns if name.startswith(OTHER)]
    if not others:
        return turns
    ours = turns.drop(others)
    working = annotate(ours.head(1).cast({pl.Categorical: pl.String})).columns
    taken = {*ours.columns, *ROLES, *_IN_RESULTS, *working}
    columns = []
    for other in others:
        name = other.removeprefix(OTHER)
        while name in taken:
            name += "_in_file"
        taken.add(name)
        columns.append(_typed(turns[other].alias("value")).alias(name))
    return ours.hstack(columns)


def _typed(column: pl.Series) -> pl.Series:
    """Read a column as numbers or truth values if all are plainly so. 007 stays text."""
    text = as_text("value").str.to_lowercase().replace(BLANK, None)
    values = column.unique().to_frame().select(text).to_series().drop_nulls()
    for pattern, typed in (
        (r"-?(?:0|[1-9][0-9]{0,17})", text.cast(pl.Int64)),
        (r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,2})?", text.cast(pl.Float64)),
        ("true|false", text == "true"),
    ):
        if len(values) and values.str.contains(f"^(?:{pattern})$").all():
            return by_value(column, typed)
    return column
