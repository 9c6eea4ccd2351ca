"""Imported turns as part of a study: under its names, and checked against its games."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dyadlab.analysis.measuring.games import label_columns
from dyadlab.errors import DyadlabError, unknown
from dyadlab.importing.formats.files import check_limits, expand
from dyadlab.importing.options import Options
from dyadlab.importing.table import some
from dyadlab.importing.trajectories import Trajectories, load_trajectories
from dyadlab.importing.values import UNNAMED, fold
from dyadlab.results import CELL
from dyadlab.study.cell import CellName
from dyadlab.study.games.game import Game
from dyadlab.study.games.shape import read_shape, shape_of
from dyadlab.study.imported import Imported
from dyadlab.study.study import Study

_PLACED = ("game", "context", "treatment")


class Joined(NamedTuple):
    """One entry's turns, with its name as their model. `dyad_id` has the files' own ids."""

    turns: pl.DataFrame
    notes: list[str]
    summary: list[str]  # what was understood, for the user to check

    @property
    def cells(self) -> list[CellName]:
        return [CellName(*row) for row in self.turns[CELL].unique(maintain_order=True).rows()]


def files_of(study: Study, name: str) -> list[Path]:
    """List the files that an entry reads."""
    try:
        files = expand([Path(path) for path in study.config.imported[name].files])
        check_limits(files)
    except DyadlabError as error:
        raise study.sources.error(("imported", name, "files"), str(error)) from None
    return files


def imported_files(study: Study) -> list[Path]:
    return [path for name in study.config.imported for path in files_of(study, name)]


@cache  # the checks and each table ask
def joined(study: Study) -> dict[str, Joined]:
    """Read the turns of each entry under `imported`."""
    entries = {}
    for name in study.config.imported:
        files = files_of(study, name)
        try:
            entries[name] = _join(study, name, files)
        except DyadlabError as error:
            cure = " Here, an option is a key of the entry." if " --" in f" {error}" else ""
            raise study.sources.error(("imported", name), f"{error}{cure}") from None
    return entries


def all_cells(study: Study) -> list[CellName]:
    """List the cells that are played, and then those that are imported."""
    return [*study.grid, *(cell for entry in joined(study).values() for cell in entry.cells)]


def _join(study: Study, name: str, files: list[Path]) -> Joined:
    entry = study.config.imported[name]
    loaded = load_trajectories(files, _options(entry))
    _check_meaning(loaded, entry)
    turns = _with_names(loaded.turns, study, entry)
    kept = turns.filter(
        *(pl.col(axis).is_in(getattr(study.config, f"{axis}s")) for axis in _PLACED),
        variant="baseline",
    )
    others = turns.join(kept, CELL, "anti").select(
        pl.concat_str(*_PLACED, "variant", separator="/")
    )
    outside = some(others.to_series().str.strip_suffix("/baseline").unique().sort())
    if kept.is_empty():
        raise DyadlabError(
            f"none of its turns is in a game, context and treatment of the study. They are in "
            f"{outside}. Rename an arm with `treatments: {{silent: THEIRS}}`, or leave a column "
            "unused with `columns: {game: null}`."
        )
    notes = [note for note in loaded.notes if "--treatment" not in note]
    for path in files:  # the page shows the notes, and holds no path of this machine
        notes = [note.replace(str(path), path.name) for note in notes]
    if left_out := turns.n_unique([*CELL, "dyad"]) - kept.n_unique([*CELL, "dyad"]):
        notes.append(f"{left_out:,} dyads in no cell of the study were left out: {outside}.")
    parts = []
    for (game_name,), rows in kept.group_by("game", maintain_order=True):
        game = study.game("baseline", game_name)
        _check_shape(rows, game_name, game)
        notes += _about_payoffs(rows, game_name, game)
        parts.append(
            rows.drop("label_a", "label_b", strict=False).with_columns(**label_columns(game))
        )
    turns = _as_model(pl.concat(parts, how="diagonal"), name, is_foreign=not loaded.cells)
    return Joined(turns, notes, loaded.summary)


def _options(entry: Imported) -> Options:
    return Options(**entry.model_dump(exclude={"title", "files", *_PLACED}))


def _check_meaning(loaded: Trajectories, entry: Imported) -> None:
    if len(models := loaded.rows["model"].unique().cast(pl.String).sort()) > 1:
        raise DyadlabError(
            f"its files have several models ({some(models)}). Give each its own files and entry."
        )
    # A guess could set the files' A beside the game's B, and reverse every comparison.
    if any(loaded.labels) and not entry.actions:
        raise DyadlabError(
            f"needs `actions`: the files' labels ({some(loaded.labels)}), in the order of the "
            "game's A, B…"
        )


def _with_names(turns: pl.DataFrame, study: Study, entry: Imported) -> pl.DataFrame:
    """Spell games, contexts and treatments as the study does, and fill in those the files lack."""
    for axis in _PLACED:
        names, given = getattr(study.config, f"{axis}s"), getattr(entry, axis)
        spelled = {fold(name): name for name in names}
        if given and given not in names:
            raise DyadlabError(unknown(f"{axis} of this study", given, names, listed=True))
        if UNNAMED[axis] in turns[axis]:
            if not given and len(names) > 1:
                raise DyadlabError(f"needs `{axis}`, since its files name none: {some(names)}.")
            spelled[UNNAMED[axis]] = given or names[0]
        elif given:
            raise DyadlabError(
                f"has `{axis}`, but its files have a column for that. Remove the key, or leave "
                f"the column unused with `columns: {{{axis}: null}}`."
            )
        turns = turns.with_columns(pl.col(axis).replace(spelled))
    return turns


def _check_shape(turns: pl.DataFrame, name: str, game: Game) -> None:
    ours = shape_of(game, rounds=2)._replace(is_declared=False)
    for text in turns["shape"].unique():
        theirs = read_shape(text)._replace(is_one_shot=False, is_declared=False)
        if (theirs.seats, set(theirs.spans)) != (ours.seats, set(ours.spans)):
            raise DyadlabError(
                f"its turns have {theirs}, but {name} has {ours}. Check `players` and `actions`."
            )


def _about_payoffs(turns: pl.DataFrame, name: str, game: Game) -> Iterator[str]:
    if "payoff" not in turns or not game.is_two_by_two:
        return
    ours = {game.payoff(seat, (a, b)) for seat in (0, 1) for a in "AB" for b in "AB"}
    if not set(turns["payoff"].drop_nulls()) <= set(map(float, ours)):
        yield f"Its payoffs are not those of {name}, so payoffs can't be compared with a model's."


def _as_model(turns: pl.DataFrame, name: str, is_foreign: bool) -> pl.DataFrame:
    """Give the turns the entry's name, and the types and dyad numbers of played ones."""
    if "player" in turns:
        is_the_model = pl.col("player") == pl.col("model")
        turns = turns.with_columns(
            player=pl.when(is_the_model).then(pl.lit(name)).otherwise("player")
        )
    # Subject 1 of one data set is not subject 1 of another.
    people = [c for c in ("subject", "partner_subject", "cluster") if c in turns and is_foreign]
    return turns.with_columns(
        *((f"{name} " + pl.col(c).cast(pl.String)).alias(c) for c in people),
        pl.col("seat", "round").cast(pl.Int32),
        dyad=(pl.col("dyad").rank("dense").over(CELL) - 1).cast(pl.Int32),
        dyad_id=pl.col("dyad_id" if "dyad_id" in turns else "dyad").cast(pl.String),
        model=pl.lit(name),
        imported=True,
    )
