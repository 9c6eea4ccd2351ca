"""One file, in whichever layout, as the long table: a row for each player and round."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.importing.formats.files import read_table
from dyadlab.importing.layouts import by_round, lists, otree
from dyadlab.importing.layouts.logs import rows_of_play
from dyadlab.importing.layouts.nested import with_column_per_player, with_fields, with_inner_lists
from dyadlab.importing.layouts.other_columns import OTHER
from dyadlab.importing.layouts.people import paired
from dyadlab.importing.layouts.roles import FILE, Roles, find_roles, missing
from dyadlab.importing.meaning import doubts
from dyadlab.importing.meaning.actions import DRAWN
from dyadlab.importing.options import NAMING, PEOPLE, Options, is_telling
from dyadlab.importing.table import NEST, ROW, NoRounds, Table, as_text, by_value
from dyadlab.importing.values import (
    cleaned,
    joined,
    refuse,
    spellings,
    whole_numbers,
    without_words,
)
from dyadlab.results import CELL
from dyadlab.study.catalogue import Titles


class Reading(NamedTuple):
    """What was understood of one file."""

    layout: str
    roles: Roles  # with the file's own spelling of its columns
    ignored: list[str]
    titles: Titles
    skipped: int  # matches without rounds
    notes: list[str]
    columns: Collection[str]


class _Layout(NamedTuple):
    """A file's rows of play, and what their columns hold."""

    cells: pl.DataFrame
    roles: Roles
    ignored: list[str]
    sequence: lists.Kind | None  # how one cell holds a whole match's actions, if it does

    @property
    def row(self) -> str:
        """What one row stands for, in words."""
        each = "each" if len(self.roles["action"]) > 1 else "each player and"
        unit = f"match, with its actions as a {self.sequence}" if self.sequence else "round"
        return f"{each} {unit}"


def read_turns(path: Path, options: Options) -> tuple[pl.DataFrame, Reading]:
    table = _with_plain_columns(path, read_table(path, options), options)
    roles = find_roles(path, table, options)
    with saying_what_was_understood(f"{table.kind}; {roles_text(_as_spelled(table, roles))}"):
        return _long_table(path, table, roles, options)


def _with_plain_columns(path: Path, table: Table, options: Options) -> Table:
    """Reshape a table whose columns are named by app or round, or that holds whole records."""
    if otree.is_wide_export(table, options):
        return otree.unstacked(path, table, options)
    if otree.is_app_export(table):
        return otree.of_one_app(table)
    if by_round.has_column_per_round(table, options):
        return by_round.stacked(path, table, options)
    return with_fields(path, table, options)


def _as_spelled(table: Table, roles: Roles) -> Roles:
    return {role: [table.names.get(n, n) for n in names] for role, names in roles.items()}


def roles_text(roles: Roles) -> str:
    named = (
        role if names == [role] else f"{role}={','.join(names)}" for role, names in roles.items()
    )
    return "; ".join(named)


@contextmanager
def saying_what_was_understood(understood: str) -> Iterator[None]:
    """Add to any refusal how the file had been read until then, since a wrong guess may be why."""
    try:
        yield
    except NoRounds:
        raise
    except DyadlabError as error:
        raise DyadlabError(f"{error}\nUnderstood so far: {understood}.") from None


def _long_table(
    path: Path, table: Table, roles: Roles, options: Options
) -> tuple[pl.DataFrame, Reading]:
    cells, left_out = rows_of_play(path, _filled_rows(path, table, roles, options), roles)
    if cells.is_empty():
        raise NoRounds(f"{path} has no row with a choice.")
    layout = _find_layout(path, table, cells, roles, options)
    cells, roles, ignored, _ = layout

    turns = _one_seat_a_row(cells, roles, ignored if options.other_columns else [])
    titles = spellings(turns)
    turns, empty_matches = _one_round_a_row(path, table, turns, layout, options)
    doubted = doubts.about_file(path, cells, roles, ignored, options)
    turns, unpaired = _in_matches_and_seats(path, turns, roles, options)
    doubts.check_independence(path, cells, turns, ignored, options)

    reading = Reading(
        layout=f"{table.kind}, a row for {layout.row}",
        roles=_as_spelled(table, roles),
        ignored=[table.names[name] for name in ignored],
        titles=titles,
        skipped=table.skipped + empty_matches,
        notes=[*table.notes, *left_out, *doubted, *unpaired],
        columns=table.names,
    )
    return turns.drop(NEST, "partner", "group", strict=False), reading


def _find_layout(
    path: Path, table: Table, cells: pl.DataFrame, roles: Roles, options: Options
) -> _Layout:
    """Settle the columns' roles by their cells, which may hold several players or rounds."""
    read = {name for names in roles.values() for name in names}
    cells, roles = with_column_per_player(path, with_inner_lists(cells, roles), roles, options)
    roles = doubts.without_match_numbers(cells, roles, options)
    if sequence := lists.kind_of_sequence(cells, roles, options):
        lists.check_one_match_a_row(path, cells, roles)
        roles = lists.roles_of_a_match(cells, roles, options)
    used = {name for names in roles.values() for name in names}
    # A column that held every player's value has become `name.0`, `name.1` and so on.
    used |= {name for name in read if f"{name}.0" in used}
    return _Layout(cells, roles, [name for name in table.names if name not in used], sequence)


def _one_round_a_row(
    path: Path, table: Table, turns: pl.DataFrame, layout: _Layout, options: Options
) -> tuple[pl.DataFrame, int]:
    """Return the turns with their rounds numbered, and how many matches had no round."""
    cells, roles, ignored, sequence = layout
    turns, empty_matches = _with_known_matches(turns, roles, bool(sequence), options), 0
    if sequence:
        turns, empty_matches = lists.unrolled(path, turns, sequence)
    turns = _with_rounds(path, table, cleaned(path, without_words(turns, options.missing)), options)
    if "round" not in roles:  # so the rounds were guessed from an order, which may mean otherwise
        if not sequence:
            doubts.check_order(path, cells, roles, ignored, options)
        if sequence == "list" or NEST in turns:
            doubts.check_pairs(path, turns, roles, options)
    return turns, empty_matches


def _in_matches_and_seats(
    path: Path, turns: pl.DataFrame, roles: Roles, options: Options
) -> tuple[pl.DataFrame, list[str]]:
    """Return the turns with a match and a seat each, and notes on subjects without a partner."""
    unpaired: list[str] = []
    if "dyad" not in turns and not roles.keys() & {"partner", "group"}:
        turns = _with_numbered_matches(path, turns)
    if "subject" in turns:
        turns, unpaired = paired(path, turns, options.players)
    seats_are_player_names = "seat" in roles and roles["seat"] == roles.get("player")
    if seats_are_player_names:
        turns = _with_namesakes_apart(turns, options.players)
    if "seat" not in turns:
        turns = turns.with_columns(seat=pl.lit("0", pl.Categorical))
    return turns, unpaired


def _filled_rows(path: Path, table: Table, roles: Roles, options: Options) -> pl.DataFrame:
    """Return the columns that are needed, trimmed, without empty rows and repeated headers."""
    used = {name for names in roles.values() for name in names} & table.names.keys()
    wanted = table.names if options.other_columns else used | set(filter(is_telling, table.names))
    nest = [NEST] if NEST in table.cells.collect_schema() else []
    cells = table.cells.select(ROW, *nest, *(n for n in table.names if n in wanted)).collect()
    cells = cells.with_columns(
        by_value(column, as_text(column.name).str.strip_chars().replace("", None))
        for column in cells.drop(ROW)
    )
    # A JSON record with no play still takes its place: a failed match, or a gap among the rounds.
    if table.kind != "JSON" or "round" in roles:
        cells = cells.filter(pl.any_horizontal(pl.col(*used).is_not_null()))
    cells = _without_headers(path, cells, roles["action"][0], used)
    if cells.is_empty():
        raise NoRounds(f"{path} has a header but no rows.")
    if FILE in table.names:
        return cells
    return cells.with_columns(pl.lit(str(path), pl.Categorical).alias(FILE))


def _without_headers(path: Path, cells: pl.DataFrame, action: str, used: set[str]) -> pl.DataFrame:
    """Drop the repeated headers of files that were joined end to end."""
    plain = {name: re.sub(r"[\W_]", "", name) for name in used}
    text = {name: as_text(name).str.to_lowercase().str.replace_all(r"[\W_]", "") for name in used}
    if not by_value(cells[action], text[action] == plain[action]).any():
        return cells
    is_header = pl.all_horizontal(text[n].is_in([*plain.values()]).fill_null(False) for n in used)
    moved = pl.any_horizontal(text[name] != plain[name] for name in used)
    refuse(path, cells, is_header & moved, "another header starts here. Split the file")
    return cells.filter(~is_header)


def _one_seat_a_row(cells: pl.DataFrame, roles: Roles, others: list[str]) -> pl.DataFrame:
    seats = len(roles["action"])

    def column(role: str, names: list[str], seat: int) -> pl.Expr:
        if role in NAMING and not (role == "subject" and len(names) == seats):
            return joined(names, need_all=role in PEOPLE).alias(role)
        return pl.col(names[seat % len(names)]).alias(role)

    shared = [
        pl.col(name for name in (ROW, NEST) if name in cells),
        *(pl.col(name).alias(ours) for ours, name in zip(DRAWN, roles.get("labels", ()))),
        *(pl.col(name).alias(OTHER + name) for name in others),
    ]
    sides = [
        cells.select(*shared, *(column(r, n, seat) for r, n in roles.items() if r != "labels"))
        for seat in range(seats)
    ]
    if seats == 1:
        return sides[0]
    return pl.concat(
        side.with_columns(seat=pl.lit(str(seat), pl.Categorical)) for seat, side in enumerate(sides)
    )


def _with_namesakes_apart(turns: pl.DataFrame, players: int) -> pl.DataFrame:
    """Where a model plays itself under one name, seat its rows of each round in their order."""
    match = [*CELL, "dyad"]
    is_self_play = (pl.n_unique("seat") == 1).over(match) & (pl.len() == players).over(
        *match, "round"
    )
    number = pl.int_range(pl.len()).over(*match, "round").cast(pl.String)
    seat = pl.when(is_self_play.all().over(match)).then(number).otherwise(as_text("seat"))
    return turns.with_columns(seat=seat.cast(pl.Categorical))


def _with_known_matches(
    turns: pl.DataFrame, roles: Roles, row_is_match: bool, options: Options
) -> pl.DataFrame:
    """Give matches an id where the layout shows them: a JSON list, a row, or a whole file."""
    if roles.keys() & {"dyad", "partner", "group"}:
        return turns
    names_player = len(roles["action"]) == 1 and bool(roles.keys() & {"seat", "subject"})
    if NEST in turns and "round" in turns:
        rounds = pl.n_unique("round")
        if turns.select((rounds.over(NEST).max() == 1) & (rounds > 1)).item():
            return turns  # each list holds the players of one round
    if NEST in turns and (names_player or not row_is_match):
        return turns.with_columns(dyad=NEST)
    if row_is_match:
        # The seats were stacked, each with one row for every match.
        position = pl.int_range(pl.len()) % (pl.len() // len(roles["action"]))
        number = pl.col(ROW) if NEST not in turns else position
        return turns.with_columns(dyad=number.cast(pl.String))
    return turns.with_columns(dyad=pl.lit("0")) if options.rounds_in_order else turns


def _with_rounds(path: Path, table: Table, turns: pl.DataFrame, options: Options) -> pl.DataFrame:
    if "round" in turns and turns["round"].dtype.is_integer():  # from lists
        return turns
    if "round" in turns:
        if options.rounds_in_order:
            raise DyadlabError(
                f"{path} has a column of rounds. Leave out --rounds-in-order, or leave the column "
                "unused with --column round=."
            )
        return whole_numbers(path, turns, "round")
    if not options.rounds_in_order and NEST not in turns:
        otherwise = ", or add --rounds-in-order if the rows are in playing order"
        raise missing(path, table, "round", "round", otherwise)
    series = [name for name in (*CELL, "dyad", "seat", "subject", "partner") if name in turns]
    return turns.with_columns(round=pl.int_range(1, pl.len() + 1).over(series))


def _with_numbered_matches(path: Path, turns: pl.DataFrame) -> pl.DataFrame:
    """Number matches that have no id.

    Each starts at the first round, so rows must be in playing order.
    """
    player = "seat" if "seat" in turns else "subject"
    series = [name for name in (*CELL, player) if name in turns]
    turns = turns.with_columns(starts=pl.col("round") == pl.col("round").min())
    follows = (pl.col("round").diff() == 1).fill_null(False).over(series)
    refuse(
        path,
        turns,
        ~pl.col("starts") & ~follows,
        "round {round} doesn't follow the round before it, and with no column 'dyad' only the "
        "order of rows tells matches apart. Name the match's id with --column dyad=NAME",
    )
    number = (pl.col("starts").cum_sum().over(series) - 1).cast(pl.String)
    if player == "subject" and player in turns:
        number = pl.concat_str(as_text(player), number, separator=" + ")
    return turns.with_columns(dyad=number).drop("starts")
