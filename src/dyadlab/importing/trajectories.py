"""Several files as one checked table of turns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dyadlab.analysis.measuring.games import cell_facts
from dyadlab.errors import DyadlabError
from dyadlab.importing.compatibility import check_compatible, own_cells, own_titles
from dyadlab.importing.formats.files import check_limits
from dyadlab.importing.layouts.long_table import Reading, read_turns
from dyadlab.importing.layouts.other_columns import with_other_columns
from dyadlab.importing.meaning import doubts
from dyadlab.importing.meaning.actions import with_actions, with_gaps
from dyadlab.importing.meaning.both_sides import with_each_match_once
from dyadlab.importing.meaning.payoffs import with_round_payoffs
from dyadlab.importing.options import Options
from dyadlab.importing.summary import summary
from dyadlab.importing.table import ROW, NoRounds, as_text, by_value, some
from dyadlab.importing.values import fold, refuse
from dyadlab.results import CELL, DECISION, Metadata
from dyadlab.study.catalogue import Titles


class Trajectories(NamedTuple):
    rows: pl.DataFrame  # the turns, with their text as categories
    titles: Titles  # the files' own spelling of names
    notes: list[str]
    cells: list[Metadata]  # of those files that are dyadlab's own
    summary: list[str]  # what was understood, for the user to check
    files: Sequence[Path]

    @property
    def variants(self) -> dict[str, Any]:
        """Each variant's settings, where dyadlab's own cells give them."""
        return {m["cell"]["name"][0].lower(): m["cell"]["settings"] for m in self.cells}

    @property
    def turns(self) -> pl.DataFrame:
        return self.rows.cast({pl.Categorical: pl.String})

    def parts(self) -> Iterator[pl.DataFrame]:
        """Yield the turns, a variant and model at a time."""
        ends = self.rows.group_by("variant", "model", maintain_order=True).len()["len"].cum_sum()
        for start, end in pairwise([0, *ends]):
            yield self.rows[start:end].cast({pl.Categorical: pl.String})


def load_trajectories(files: Sequence[Path], options: Options | None = None) -> Trajectories:
    options = options or Options()
    check_limits(files)
    check_compatible(cells := own_cells(files))
    turns, readings, notes = _read_all(files, options, cells)
    foreign_readings = [reading for path, reading in readings.items() if path not in cells]
    if foreign_readings:  # in our own cells, a column means what we wrote
        foreign = ~pl.col("file").is_in([str(path) for path in cells])
        notes += doubts.about_columns(turns.filter(foreign) if cells else turns, options)
    turns, gaps = with_gaps(turns, options.actions)
    turns, pairings = _with_pairings(turns)
    turns, control = _with_treatments(turns, options.treatments)
    turns = _with_ids(turns)
    if foreign_readings:
        turns = with_round_payoffs(turns, options.running_totals)
    # In our own cells, the game says what A is.
    actions = options.actions if foreign_readings else options.actions or ("A", "B")
    turns, labels, guess = with_actions(turns, actions)
    if foreign_readings:
        turns, twins = with_each_match_once(turns, foreign_readings[0].roles, options)
        notes += twins
    understood = summary(turns, readings, labels)
    order: list[str | pl.Expr] = [
        pl.col("variant") != "baseline",
        *CELL[:-1],
        pl.col("treatment") != "silent",
        "treatment",
    ]
    rows = turns.select(pl.arg_sort_by(*order, *DECISION)).to_series()
    # A column at a time, so that the turns are never held twice.
    turns = pl.DataFrame([turns.drop_in_place(name).gather(rows) for name in turns.columns])
    turns = with_other_columns(
        turns.select(*CELL, *DECISION, pl.exclude(*CELL, *DECISION, ROW, "file"))
    )
    titles: Titles = {axis: {} for axis in CELL}
    for of_file in (*(reading.titles for reading in readings.values()), own_titles(cells)):
        titles |= {axis: titles[axis] | by_name for axis, by_name in of_file.items()}
    notes += gaps + pairings + control + guess
    return Trajectories(turns, titles, notes, list(cells.values()), understood, files)


def _read_all(
    files: Sequence[Path], options: Options, our_cells: Mapping[Path, Metadata]
) -> tuple[pl.DataFrame, dict[Path, Reading], list[str]]:
    tables, readings, empty = [], {}, dict[Path, NoRounds]()
    for path in files:
        try:
            given = replace(options, other_columns=False) if path in our_cells else options
            turns, readings[path] = read_turns(path, given)
            if path in our_cells:
                turns = turns.with_columns(**cell_facts(our_cells[path]))
            tables.append(turns.cast({pl.String: pl.Categorical}))
        except NoRounds as error:
            empty[path] = error
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise DyadlabError(f"{path} can't be read: {str(error).splitlines()[0]}") from None
    if not tables:
        raise DyadlabError(str(empty[files[0]]))
    notes = list(dict.fromkeys(note for each in readings.values() for note in each.notes))
    if len(notes) > 10:
        notes[10:] = [f"{len(notes) - 10:,} more notes on other files are not shown."]
    if skipped := len(empty) + sum(reading.skipped for reading in readings.values()):
        among = f", among them all of {some(empty, 3)}" if empty else ""
        notes.append(f"{skipped:,} matches have no rounds, and were skipped{among}.")
    return pl.concat(tables, how="diagonal"), readings, notes


def _with_pairings(turns: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Make a match between two models one dyad. As two, its seats would seem independent."""
    match = [name for name in (*CELL, "file", "dyad") if name != "model"]
    seats = turns.select(*match, "seat", "model").unique()
    # Where a seat has two models, ids start again for each, and the matches are different ones.
    seats = seats.filter(pl.struct(*match, "seat").is_unique().all().over("file"))
    mixed = (
        seats.group_by(match)
        .agg(as_text("model").unique().sort())
        .filter(pl.col("model").list.len() == 2)
        .select(*match, pairing=pl.col("model").list.join(" vs ").cast(pl.Categorical))
    )
    if mixed.is_empty():
        return turns, []
    turns = turns.join(mixed, match, "left", maintain_order="left")
    note = (
        f"{len(mixed):,} matches have a different model in each seat. Each is one dyad, under a "
        f"name like '{mixed['pairing'].min()!s}'. For one model's own play, give only its rows."
    )
    return turns.with_columns(model=pl.coalesce("pairing", "model")).drop("pairing"), [note]


def _with_treatments(
    turns: pl.DataFrame, treatments: Mapping[str, Sequence[str]]
) -> tuple[pl.DataFrame, list[str]]:
    present = turns["treatment"].unique().sort().to_list()
    names = {fold(theirs): ours for ours, given in treatments.items() for theirs in given}
    if absent := names.keys() - set(present):
        raise DyadlabError(
            f"--treatment: no row has '{min(absent)}'. The treatments are: {some(present)}."
        )
    arms = {names.get(name, name) for name in present}
    note = (
        f"No treatment is called silent, so none is the control. To compare the others with one "
        f"of {some(present, 10)}, add --treatment silent=NAME."
    )
    # Two of their arms may become one of ours, and their dyads must stay apart.
    merged = by_value(turns["treatment"], as_text("treatment").replace(names))
    turns = turns.with_columns(arm=pl.col("treatment"), treatment=merged)
    return turns, [note] if len(arms) > 1 and "silent" not in arms else []


def _with_ids(turns: pl.DataFrame) -> pl.DataFrame:
    """Number dyads and seats. The same id in another file is another dyad."""
    keys = [*CELL, "file", "arm", "dyad"]
    number = as_text("dyad").cast(pl.Int64, strict=False)
    ids = turns.select(keys).unique().sort("file", "arm", number, "dyad")
    keeps = ids.select((number.is_not_null() & number.is_unique().over(CELL)).all()).item()
    ids = ids.with_columns(
        id=number if keeps else pl.int_range(pl.len()).over(CELL)
    ).with_row_index("match")
    turns = turns.hstack(turns.select(keys).join(ids, keys, maintain_order="left").drop(keys))
    seats = turns.group_by("match", "seat").agg(pl.col(ROW).min(), pl.col("file", "dyad").first())
    third = pl.col(ROW).rank("ordinal").over("match") > 2
    refuse(
        "",
        seats,
        third,
        "dyad {dyad} has a third player, '{seat}'. If ids repeat between sessions, add the "
        "session: --column dyad=SESSION,ID",
    )
    usual = pl.col("seat").is_in(["0", "1"]).all()
    ranked = (
        pl.when(usual)
        .then(pl.col("seat") == "1")
        .otherwise(as_text("seat").rank("dense").over("match") == 2)
    )
    sides = seats.select("match", "seat", side=ranked.cast(pl.Int64))
    on = turns.select("match", "seat")
    turns = turns.with_columns(on.join(sides, on.columns, maintain_order="left")["side"])
    refuse(
        "",
        turns,
        ~pl.struct("match", "side", "round").is_first_distinct(),
        "round {round} of dyad {dyad}, seat {seat} is there twice. If these are different players "
        "or matches, name their column with --column seat=NAME or --column dyad=NAME",
    )
    return turns.with_columns(dyad="id", seat="side").drop("id", "side", "match", "arm")
