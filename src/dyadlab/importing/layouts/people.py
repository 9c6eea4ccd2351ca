"""A row for each person: which of them make a dyad."""

from pathlib import Path

import polars as pl

from dyadlab.importing.table import as_text
from dyadlab.importing.values import joined, refuse
from dyadlab.results import CELL

# The two seats of a match may be different models.
_MATCH = [name for name in (*CELL, "dyad") if name != "model"]


def paired(path: Path, turns: pl.DataFrame, players: int) -> tuple[pl.DataFrame, list[str]]:
    """Give every subject a dyad and a seat, with a note on those left without a partner."""
    if "dyad" not in turns:
        turns = turns.with_columns(dyad=pl.lit(None, pl.String))
    if "group" in turns:
        turns = _by_group(path, turns, players)
    elif "partner" in turns:
        turns = _by_partner(path, turns)
    elif "seat" not in turns:
        turns = _by_match(path, turns, players)
    else:
        return turns, []
    # Where an id has too many subjects over all models, it starts again for each.
    two_models = turns.select((pl.n_unique("subject").over(_MATCH) <= players).all()).item()
    match = _MATCH if two_models else [*CELL, "dyad"]
    if "seat" not in turns:
        seat = as_text("subject").rank("dense").over(match) - 1
        turns = turns.with_columns(seat=seat.cast(pl.String))
    people = turns.group_by(match).agg(pl.n_unique("subject"))["subject"]
    note = (
        f"{path}: in {(people == 1).sum():,} of {len(people):,} matches the partner's own rows "
        "weren't found, so each is a dyad of one subject."
    )
    if (people == 1).all() and "partner" in turns:
        note += " Partners need the same cell, file and dyad, and must name each other."
    return turns, [note] if (people == 1).any() else []


def _by_partner(path: Path, turns: pl.DataFrame) -> pl.DataFrame:
    subject, partner = as_text("subject"), as_text("partner")
    refuse(path, turns, subject == partner, "subject {subject} is its own partner")
    low, high = pl.min_horizontal(subject, partner), pl.max_horizontal(subject, partner)
    pair = pl.concat_str(as_text("dyad"), low, high, separator=" / ", ignore_nulls=True)
    return turns.with_columns(dyad=pair)


def _by_group(path: Path, turns: pl.DataFrame, players: int) -> pl.DataFrame:
    """Match subjects by their group.

    Groups may be drawn anew at any round. A match lasts while its people stay together.
    """
    # Those who never came are parked in a group too.
    turns = turns.filter(pl.col("action").is_not_null().any().over(*_MATCH, "subject"))
    group, subject = [*_MATCH, "round", "group"], as_text("subject")
    turns = turns.filter(pl.col("action").is_not_null().any().over(group))
    in_group = pl.col("group").is_not_null()
    refuse(
        path,
        turns,
        in_group & (subject.n_unique().over(group) > players),
        f"group {{group}} has more than {players} subjects in round {{round}}. If groups are "
        "larger, give --players. Otherwise name the column that pairs them with --column "
        "partner=NAME or --column group=NAME. If their numbers repeat between sessions or "
        "matches, add --column dyad=NAME",
    )
    members = pl.when(in_group).then(subject.unique().sort().str.join(" / ").over(group))
    match = pl.concat_str(
        as_text("dyad"), members.otherwise(subject), separator=" / ", ignore_nulls=True
    )
    turns = turns.with_columns(dyad=match)
    turns = turns.sort("round", maintain_order=True)
    meets = (pl.col("round").diff() > 1).fill_null(True)
    turns = turns.with_columns(start=pl.when(meets).then("round").forward_fill().over(_MATCH))
    rounds = pl.col("round") - pl.col("start") + 1
    return turns.with_columns(dyad=joined(["dyad", "start"]), round=rounds).drop("start")


def _by_match(path: Path, turns: pl.DataFrame, players: int) -> pl.DataFrame:
    """Pair subjects by their match's id, unless it only counts each subject's own matches."""
    crowded = pl.col("subject").n_unique().over(*CELL, "dyad") > players
    if "partner_action" not in turns:
        refuse(
            path,
            turns,
            crowded,
            f"match {{dyad}} has more than {players} subjects. Give --players, say who played whom "
            "with --column partner=NAME, or add to the match's id, as in --column dyad=MATCH,GROUP",
        )
    if turns.select(crowded.any()).item():
        return turns.with_columns(dyad=joined(["subject", "dyad"]))
    return turns
