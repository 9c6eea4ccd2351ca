"""Several files as one checked table of turns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dyadlab.analysis.measuring.games import shapes_in, with_cell_facts
from dyadlab.errors import DyadlabError
from dyadlab.importing.arm_names import Renamed, titles_of_arms
from dyadlab.importing.compatibility import check_compatible, own_cells, own_titles
from dyadlab.importing.formats.files import check_limits
from dyadlab.importing.layouts.long_table import (
    Reading,
    read_turns,
    roles_text,
    saying_what_was_understood,
)
from dyadlab.importing.layouts.other_columns import with_other_columns
from dyadlab.importing.layouts.roles import Roles
from dyadlab.importing.meaning import doubts
from dyadlab.importing.meaning.actions import numbers_in, with_actions, with_gaps
from dyadlab.importing.meaning.both_sides import with_each_match_once
from dyadlab.importing.meaning.ids import with_ids
from dyadlab.importing.meaning.payoffs import with_round_payoffs
from dyadlab.importing.options import Options
from dyadlab.importing.summary import summary
from dyadlab.importing.table import ROW, NoActions, NoRounds, as_text, by_value, some
from dyadlab.importing.values import fold
from dyadlab.old_results import stored_cell
from dyadlab.results import CELL, DECISION, MOVE, Metadata
from dyadlab.study.catalogue import Titles
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import LETTERS, ONLY_MOVE
from dyadlab.study.games.shape import Shape, Span


class Trajectories(NamedTuple):
    rows: pl.DataFrame  # the turns, with their text as categories
    titles: Titles  # the files' own spelling of names
    notes: list[str]
    cells: list[Metadata]  # of those files that are dyadlab's own
    summary: list[str]  # what was understood, for the user to check
    files: Sequence[Path]
    labels: list[str]  # of other people's files, for the actions A, B, C…
    renamed: Renamed

    @property
    def games(self) -> dict[tuple[str, str], Game]:
        """The games of dyadlab's own cells, by variant and name."""
        cells = map(stored_cell, self.cells)
        return {(c.name.variant.lower(), c.name.game.lower()): c.game for c in cells}

    @property
    def shapes(self) -> list[Shape]:
        return list(shapes_in(self.rows).values())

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
    foreign = [reading for path, reading in readings.items() if path not in cells]
    first = (foreign or list(readings.values()))[0]
    with saying_what_was_understood(f"{first.layout}; {roles_text(first.roles)}"):
        if foreign:  # in our own cells, a column means what we wrote
            notes += doubts.about_columns(turns.filter(pl.col("shape").is_null()), options)
        turns, gaps = with_gaps(turns, options.actions)
        turns, pairings = _with_pairings(turns)
        turns, control = _with_treatments(turns, options.treatments)
        turns = with_ids(turns, options.players)
        # In our own cells, the game says what each action is, unless the user does.
        is_told = pl.col("shape").is_null() | bool(options.actions and not foreign)
        ours, theirs, labels = turns.remove(is_told), turns.filter(is_told), list[str]()
        if len(theirs):
            theirs, labels, guesses = _with_meanings(theirs, first.roles, options, bool(foreign))
            turns, notes = pl.concat([ours, theirs], how="diagonal_relaxed"), notes + guesses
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
    titles["treatment"] |= titles_of_arms(options.treatments, titles["treatment"])
    notes += gaps + pairings + control
    made = list(cells.values())
    return Trajectories(turns, titles, notes, made, understood, files, labels, options.treatments)


def _with_meanings(
    turns: pl.DataFrame, roles: Roles, options: Options, is_foreign: bool
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """Return the turns with our actions and their game's shape, the file's labels, and notes."""
    if is_foreign and "move" not in roles:
        turns = with_round_payoffs(turns, options.running_totals)
    turns, labels, notes = with_actions(turns, options.actions)
    if is_foreign and options.players == 2 and "move" not in roles:
        turns, twins = with_each_match_once(turns, roles, options)
        notes += twins
    actions = numbers_in(options.actions or ()) or LETTERS[: max(2, len(labels))]
    moves = list(dict.fromkeys(turns["move"].drop_nulls())) if "move" in roles else [ONLY_MOVE]
    spans = (Span(move, str(actions[0]), str(actions[-1])) for move in moves)
    is_one_shot = turns.select((pl.n_unique("round").over(*CELL, "dyad") == 1).all()).item()
    shape = pl.lit(str(Shape(options.players, tuple(spans), is_one_shot)), pl.Categorical)
    return turns.with_columns(pl.col("shape").fill_null(shape)), labels, notes


def _read_all(
    files: Sequence[Path], options: Options, our_cells: Mapping[Path, Metadata]
) -> tuple[pl.DataFrame, dict[Path, Reading], list[str]]:
    tables, readings, empty = [], {}, dict[Path, NoRounds | NoActions]()
    for path in files:
        try:
            if path in our_cells:
                turns, readings[path] = _read_cell(path, options, our_cells[path])
            else:
                turns, readings[path] = read_turns(path, options)
                turns = turns.with_columns(shape=pl.lit(None, pl.String))
            tables.append(turns.cast({pl.String: pl.Categorical}))
        except (NoRounds, NoActions) as error:
            empty[path] = error
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise DyadlabError(f"{path} can't be read: {str(error).splitlines()[0]}") from None
    known = {name for reading in readings.values() for name in reading.columns}
    for refusal in empty.values():
        # A file with a column that no other has may be laid out otherwise, and not cut short.
        if not tables or (isinstance(refusal, NoActions) and not refusal.columns <= known):
            raise DyadlabError(str(refusal))
    notes = list(dict.fromkeys(note for each in readings.values() for note in each.notes))
    if len(notes) > 10:
        notes[10:] = [f"{len(notes) - 10:,} more notes on other files are not shown."]
    if skipped := len(empty) + sum(reading.skipped for reading in readings.values()):
        among = f", among them all of {some(empty, 3)}" if empty else ""
        notes.append(f"{skipped:,} matches have no rounds, and were skipped{among}.")
    return pl.concat(tables, how="diagonal_relaxed"), readings, notes


def _read_cell(path: Path, options: Options, metadata: Metadata) -> tuple[pl.DataFrame, Reading]:
    cell = stored_cell(metadata)
    moves = {} if cell.game.has_one_move else {name: [name] for name in MOVE}
    given = replace(options, columns={**options.columns, **moves}, other_columns=False, missing=())
    turns, reading = read_turns(path, given)
    if not all(move.labels for move in cell.game.every_move.values()):
        turns = turns.with_columns(value=as_text("action").cast(pl.Int64, strict=False))
    return with_cell_facts(turns, cell), reading


def _with_pairings(turns: pl.DataFrame) -> tuple[pl.DataFrame, list[str]]:
    """Make a match between models one dyad. As several, its seats would seem independent."""
    match = [name for name in (*CELL, "file", "dyad") if name != "model"]
    seats = turns.select(*match, "seat", "model").unique()
    # Where a seat has two models, ids start again for each, and the matches are different ones.
    seats = seats.filter(pl.struct(*match, "seat").is_unique().all().over("file"))
    mixed = (
        seats.group_by(match)
        .agg(as_text("model").unique().sort())
        .filter(pl.col("model").list.len() > 1)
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
