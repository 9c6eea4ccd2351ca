"""Numbers for the files' matches and players."""

import polars as pl

from dyadlab.importing.table import ROW, as_text
from dyadlab.importing.values import refuse
from dyadlab.results import CELL, MOVE


def with_ids(turns: pl.DataFrame, players: int) -> pl.DataFrame:
    """Number dyads and seats. The same id in another file is another dyad.

    Unless the files' ids are such numbers already, `dyad_id` keeps them.
    """
    keys = [*CELL, "file", "arm", "dyad"]
    number = as_text("dyad").cast(pl.Int64, strict=False)
    ids = turns.select(keys).unique().sort("file", "arm", number, "dyad")
    is_number = number.cast(pl.String) == as_text("dyad")
    if ids.select((is_number.fill_null(False) & number.is_unique().over(CELL)).all()).item():
        ids = ids.with_columns(id=number)
    else:
        ids = ids.with_columns(id=pl.int_range(pl.len()).over(CELL), dyad_id=_own_id())
    ids = ids.with_row_index("match")
    turns = turns.hstack(turns.select(keys).join(ids, keys, maintain_order="left").drop(keys))
    turns = turns.with_columns(_seat_numbers(turns, players))
    place = ["match", "side", "round", *(name for name in MOVE if name in turns)]
    refuse(
        "",
        turns,
        ~pl.struct(place).is_first_distinct(),
        "round {round} of dyad {dyad}, seat {seat} is there twice. If these are different players "
        "or matches, name their column with --column seat=NAME or --column dyad=NAME",
    )
    return turns.with_columns(dyad="id", seat="side").drop("id", "side", "match", "arm")


def _own_id() -> pl.Expr:
    """Return the file's id for a dyad, with as much of its arm and file as makes it unique."""
    stem = as_text("file").str.extract(r"([^/\\]*?)(?:\.\w+)?$")
    names = [
        as_text("dyad"),
        pl.format("{} {}", stem, "dyad"),
        pl.format("{} {} {}", stem, "arm", "dyad"),
    ]
    unique = (pl.when(name.is_unique().all().over(CELL)).then(name) for name in names)
    numbered = pl.format("{} {} #{}", stem, "dyad", pl.int_range(pl.len()).over(CELL))
    return pl.coalesce(*unique, numbered).cast(pl.Categorical)


def _seat_numbers(turns: pl.DataFrame, players: int) -> pl.Series:
    seats = turns.group_by("match", "seat").agg(
        pl.col(ROW).min(), pl.col("file", "dyad", "shape").first()
    )
    # Our own cells have their game's shape already, and its seats.
    is_extra = pl.col("shape").is_null() & (pl.col(ROW).rank("ordinal").over("match") > players)
    most = seats.select(pl.len().over("match").max()).item()
    refuse(
        "",
        seats,
        is_extra,
        f"dyad {{dyad}} has a player too many, '{{seat}}', since a match has {players}. If groups "
        f"are larger, add --players {most}. If ids repeat between sessions, add the session: "
        "--column dyad=SESSION,ID",
    )
    number = as_text("seat").cast(pl.Int64, strict=False)
    is_usual = (pl.col("shape").is_not_null() | number.is_between(0, players - 1)).fill_null(False)
    rank = pl.struct(number.alias("number"), as_text("seat")).rank("dense").over("match") - 1
    sides = seats.select("match", "seat", side=pl.when(is_usual.all()).then(number).otherwise(rank))
    on = turns.select("match", "seat")
    return on.join(sides, on.columns, maintain_order="left")["side"].cast(pl.Int64)
