"""Matches that a file holds twice, once from each player's side."""

import re

import numpy as np
import polars as pl
import scipy

from dyadlab.errors import DyadlabError
from dyadlab.importing.layouts.roles import Roles
from dyadlab.importing.options import Options
from dyadlab.importing.table import as_text
from dyadlab.results import CELL

_DYAD = [*CELL, "dyad"]
_OTHER_SIDE = re.compile(r"partner|other|opp|their|rival|(?<![a-z])(?:own|my|me|self)(?![a-z])")
_MOST_WITHOUT_TWIN = 0.1  # as after a dropout
# How unlikely the twins must be by chance. Four matches, each there twice, have a chance of 1/16.
_CHANCE_IF_ALL_HAVE_ONE, _CHANCE_OTHERWISE = 0.07, 0.001


def with_each_match_once(
    turns: pl.DataFrame, roles: Roles, options: Options
) -> tuple[pl.DataFrame, list[str]]:
    """Return turns in which no match counts as two independent ones, and a note on that.

    Raises if matches seem to be there twice, and neither the user nor a subject's id settles it.
    """
    is_one_sided = len(roles["action"]) == 1
    is_denied = options.both_sides is False or options.mapped.get("partner_action") == []
    has_people = not is_one_sided and "subject" in turns
    if is_denied or (is_one_sided and "partner_action" not in turns):
        return turns, []
    matches = _matches(turns, is_one_sided)
    if not options.both_sides and (has_people or not _seems_mirrored(matches, roles)):
        return turns, []
    twins = _twins(matches)
    if is_one_sided and "subject" in turns:
        note = (
            f"{len(twins):,} matches are there twice, once from each side. Each counts for both "
            "of its subjects, and intervals allow for that."
        )
        return _with_partners(turns, twins), [note]
    if not options.both_sides:
        raise DyadlabError(
            "Matches seem to be there twice, once from each player's side. If they are, add "
            "--both-sides. If they are different matches, add --no-both-sides."
        )
    notes = []
    if alone := len(matches) - 2 * len(twins):
        notes.append(f"{alone:,} of {len(matches):,} matches were found from one side only.")
    return _joined(turns, twins, is_one_sided), notes


def _matches(turns: pl.DataFrame, is_one_sided: bool) -> pl.DataFrame:
    """Return the dyads that may have a twin, with each side's moves as one text."""

    def moves(name: str, rows: pl.Expr) -> pl.Expr:
        played = pl.concat_str(as_text("round"), as_text(name).fill_null("-"))
        return played.filter(rows).sort().str.join(",")

    seat = pl.col("seat")
    sides = {"own": moves("action", seat == 0), "other": moves("action", seat == 1)}
    if is_one_sided:
        turns = turns.filter(seat.n_unique().over(_DYAD) == 1)
        sides = {"own": moves("action", seat >= 0), "other": moves("partner_action", seat >= 0)}
    place = [name for name in ("cluster", "subject") if name in turns]
    matches = turns.group_by(_DYAD).agg(*map(pl.first, place), **sides)
    return matches.sort(_DYAD).with_columns(
        play=pl.concat_str(pl.min_horizontal(*sides), pl.max_horizontal(*sides), separator="/")
    )


def _seems_mirrored(matches: pl.DataFrame, roles: Roles) -> bool:
    """Say whether nearly every match has its mirror image, more often than chance would give."""
    side = pl.when(pl.col("own") < pl.col("other")).then(1).otherwise(-1)
    uneven = matches.filter(pl.col("own") != pl.col("other"))
    plays = uneven.group_by(*CELL, "play").agg(count=pl.len(), alone=side.sum().abs())
    alone = int(plays["alone"].sum())
    if uneven.is_empty() or alone > _MOST_WITHOUT_TWIN * len(uneven):
        return False
    if len(roles["action"]) == 2:
        first, second = (name.lower() for name in roles["action"])
        if _OTHER_SIDE.search(f"{first} {second}") or second in (f"o{first}", f"o_{first}"):
            return True
        # In a tournament each pair meets in both orders, but a player meets itself only once.
        if (matches.group_by(*CELL, "play").len()["len"] % 2 == 1).any():
            return False
    least = _CHANCE_OTHERWISE if alone else _CHANCE_IF_ALL_HAVE_ONE
    return _chance_of_balance(plays["count"], alone) < least


def _chance_of_balance(counts: pl.Series, most_alone: int) -> float:
    """Return the chance that so few lack a twin, if each match took either side at random."""
    chances = np.ones(1)  # of each number without a twin
    for count, repeats in counts.alias("size").value_counts().iter_rows():
        first = np.arange(count + 1)
        alone = np.bincount(abs(2 * first - count), scipy.stats.binom.pmf(first, count, 0.5))
        for _ in range(repeats):
            chances = np.convolve(chances, alone[: most_alone + 1])[: most_alone + 1]
    return float(chances.sum())


def _twins(matches: pl.DataFrame) -> pl.DataFrame:
    """Pair each dyad with one whose moves mirror its own, as `twin`. Equal ones pair in order."""
    alike = [*CELL, *(name for name in ("cluster",) if name in matches), "play"]
    is_even = pl.col("own") == pl.col("other")
    number = pl.int_range(pl.len()).over(*alike, "own")
    matches = matches.with_columns(pair=pl.when(is_even).then(number // 2).otherwise(number))
    pairs = matches.group_by(*alike, "pair").agg(pl.min("dyad"), twin=pl.max("dyad"))
    return pairs.filter(pl.col("dyad") != pl.col("twin")).select(*_DYAD, "twin")


def _joined(turns: pl.DataFrame, twins: pl.DataFrame, is_one_sided: bool) -> pl.DataFrame:
    """Make each twin the second seat of its dyad, or drop it if that dyad has both seats."""
    firsts = twins.select(*CELL, first="dyad", dyad="twin")
    turns, first = turns.join(firsts, _DYAD, "left", maintain_order="left"), pl.col("first")
    if not is_one_sided:
        return turns.filter(first.is_null()).drop("first")
    is_paired = pl.col("seat").n_unique().over(_DYAD) == 2
    seat = pl.when(is_paired).then("seat").otherwise(first.is_not_null().cast(pl.Int64))
    return turns.with_columns(dyad=first.fill_null(pl.col("dyad")), seat=seat).drop("first")


def _with_partners(turns: pl.DataFrame, twins: pl.DataFrame) -> pl.DataFrame:
    subjects = turns.select(*CELL, twin="dyad", partner_subject="subject").unique([*CELL, "twin"])
    both_ways = pl.concat([twins, twins.with_columns(dyad="twin", twin="dyad")])
    partners = both_ways.join(subjects, [*CELL, "twin"]).drop("twin")
    return turns.join(partners, _DYAD, "left", maintain_order="left")
