"""Where a guess may be wrong: a refusal if it probably is, and a note if it only might be."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.importing.layouts.roles import Roles
from dyadlab.importing.options import LOOKS_LIKE, TELLING, Options
from dyadlab.importing.table import NEST, ROW, some
from dyadlab.importing.values import folded
from dyadlab.results import CELL

_MOST_GAMES = 12
_NUMBERED = r"^(?:(?:super)?game|match|g|m)?[ _-]?\d+$"


def without_match_numbers(cells: pl.DataFrame, roles: Roles, options: Options) -> Roles:
    """Drop the role `game` where the user gives that column as the match's id."""
    if "game" not in roles or "game" in options.mapped:
        return roles
    game, ids = roles["game"], [roles.get(role, []) for role in options.mapped]
    numbered = cells.select(folded(game[0]).str.contains(_NUMBERED).all()).item()
    is_id = roles.get("dyad") == game or (numbered and any(game[0] in names for names in ids))
    return {role: names for role, names in roles.items() if not (role == "game" and is_id)}


def about_file(
    path: Path, cells: pl.DataFrame, roles: Roles, ignored: list[str], options: Options
) -> Iterator[str]:
    unused = sorted(TELLING.intersection(ignored) - options.mapped.keys())
    if "partner" in unused and len(roles["action"]) == 1 and not roles.keys() & {"seat", "group"}:
        id_column = next(
            (roles[role][-1] for role in ("subject", "dyad") if role in roles), "subject"
        )
        id_column = "subject" if "subject" in cells else id_column
        if (
            id_column in cells
            and cells.select(folded("partner").is_in(folded(id_column).implode()).all()).item()
        ):
            raise DyadlabError(
                f"{path}: the column 'partner' seems to name other rows, and each match would "
                f"count twice. Add --column subject={id_column} --column partner=partner, or else "
                "--column partner=."
            )
    for name in unused:
        yield f"The column '{name}' was not used. To use it, add --column {name}={name}."
    for role in (role for role, names in options.mapped.items() if names and role not in roles):
        yield f"--column {role}= was not used: here it needs a value for each player and round."
    has_matches = roles.keys() & {"dyad", "partner", "group"} or NEST in cells
    if not has_matches and "round" not in roles and "seat" in roles and not options.rounds_in_order:
        yield "Each row was taken as a dyad of its own. To pair rows, add --column dyad=NAME."


def check_order(
    path: Path, cells: pl.DataFrame, roles: Roles, ignored: list[str], options: Options
) -> None:
    """Refuse rows that are numbered by their order, if a column shows matches or players mixed."""
    match = [name for role in (*CELL, "dyad") for name in roles.get(role, ())]
    if NEST in cells:
        match.append(NEST)
    unknown = {
        "dyad": not roles.keys() & {"dyad", "partner", "group"},
        "seat": len(roles["action"]) == 1 and not roles.keys() & {"seat", "subject"},
    }
    for role in (role for role in unknown if unknown[role] and role not in options.mapped):
        for name in filter(LOOKS_LIKE[role].fullmatch, ignored):
            values = pl.col(name).drop_nulls().n_unique()
            if cells.select((values.over(match) if match else values).max()).item() > 1:
                raise DyadlabError(
                    f"{path}: the column '{name}' changes within what would be one player's "
                    f"match. If it names the {role}, add --column {role}={name}, or else "
                    f"--column {role}=."
                )


def check_pairs(path: Path, turns: pl.DataFrame, roles: Roles, options: Options) -> None:
    """Refuse lists like ["C", "D"] that may be one round of both players, not two of one."""
    if "seat" in turns or roles.keys() & {"subject", "partner_action"} or "seat" in options.mapped:
        return
    sizes = turns.group_by(*CELL, "dyad").len()["len"]
    if len(sizes) > 1 and (sizes == 2).all():
        raise DyadlabError(
            f"{path}: every list of '{roles['action'][0]}' has two moves. If they are the two "
            "players', name each by its place in the list, as in --column action=moves.0,moves.1. "
            "If they are two rounds of one player, add --column seat=."
        )


def check_independence(
    path: Path, cells: pl.DataFrame, turns: pl.DataFrame, ignored: list[str], options: Options
) -> None:
    """Refuse to take dyads as independent where an unused column says that they aren't."""
    if "cluster" in turns:
        return
    for name in ("cluster", "subject"):
        if name not in ignored or name in options.mapped:
            continue
        rows = turns.select(ROW, *CELL, "dyad").join(cells.select(ROW, name).drop_nulls(), ROW)
        dyads = rows.group_by(*CELL, name).agg(pl.n_unique("dyad"))["dyad"]
        if dyads.gt(1).any():
            raise DyadlabError(
                f"{path}: the column '{name}' has the same value in several dyads, which would be "
                f"taken as independent. To allow for that, add --column {name}={name}. If it "
                f"means something else, add --column {name}=."
            )


def about_columns(turns: pl.DataFrame, options: Options) -> Iterator[str]:
    """Warn of columns that look misused once all files are joined."""
    if "error" not in options.columns:
        yield from _about_errors(turns)
    if "game" not in options.columns:
        yield from _about_games(turns)
    yield from _about_subjects(turns)
    yield from _about_seats(turns)


def _about_errors(turns: pl.DataFrame) -> Iterator[str]:
    """Refuse or note a column `error` that may hold the experiment's rate of noise."""
    if "error" not in turns or not turns["error"].count():
        return
    values = turns.select(pl.col("error").unique().drop_nulls()).select(folded("error"))["error"]
    marked = pl.col("error").is_not_null()
    is_number = values.str.contains(r"^[\d.,/]+(?:e-\d+| ?%)?$").all()
    by_dyad = turns.group_by(*CELL, "file", "dyad").agg(every=marked.all(), any=marked.any())
    is_setting = by_dyad["every"].equals(by_dyad["any"]) and set(values) != {"1"}
    is_rate = is_number and (is_setting or values.str.contains(r"\D").any())
    if is_rate or by_dyad["every"].all():
        raise DyadlabError(
            f"The column 'error' holds {some(values.sort(), 3)}, and would end "
            f"{by_dyad['any'].sum():,} of {len(by_dyad):,} dyads early. If it is a setting such "
            "as a rate of noise, add --column error=. If it marks unusable answers, add --column "
            "error=error."
        )
    if is_number or is_setting or set(values) <= {"true", "yes"}:
        yield (
            f"The column 'error' was taken to mark unusable answers, which ends "
            f"{by_dyad['any'].sum():,} dyads early. If not, add --column error=."
        )


def _about_games(turns: pl.DataFrame) -> Iterator[str]:
    """Refuse or note a column `game` that may number the matches."""
    games = turns["game"].unique().cast(pl.String).sort()
    numbered, many = games.str.contains(_NUMBERED).all(), len(games) > _MOST_GAMES
    if len(games) < 2 or not (numbered or many):
        return
    sizes = turns.group_by(CELL).agg(pl.struct("dyad", "file").n_unique())["dyad"]
    few_dyads = 2 * (sizes <= 2).sum() > len(sizes)
    advice = (
        "If it numbers the matches, make it part of their id, as in --column dyad=game, or leave "
        "it unused with --column game=. If it names different games, add --column game=game."
    )
    holds = f"The column 'game' holds {some(games, 3)}, and each"
    if few_dyads or (numbered and (many or "subject" in turns)):
        raise DyadlabError(f"{holds} would be a cell of its own. {advice}")
    if numbered:
        yield f"{holds} was taken as a different game. {advice}"


def _about_subjects(turns: pl.DataFrame) -> Iterator[str]:
    """Note subjects whose numbers may start again in each session."""
    for place in (name for name in ("cluster", "file") if name in turns and "subject" in turns):
        places = turns.group_by(*CELL, "subject").agg(pl.n_unique(place))[place]
        if repeated := (places > 1).sum():
            yield (
                f"{repeated:,} subjects are in more than one {place}, and each was taken as one "
                "person. If ids start again, say where: --column subject=SESSION,ID, or file,ID."
            )


def _about_seats(turns: pl.DataFrame) -> Iterator[str]:
    """Note matches that lack a player, as a mistyped id would make one."""
    if "seat" not in turns or "subject" in turns:
        return
    dyads = turns.group_by(*CELL, "file", "dyad").agg(seats=pl.n_unique("seat"), row=pl.min(ROW))
    short = dyads.filter(pl.col("seats") < pl.max("seats").over(*CELL, "file")).sort("file", "row")
    if len(short):
        yield (
            f"{len(short):,} of {len(dyads):,} matches have fewer players than the others. Check "
            f"the ids, first in {short['file'][0]}, row {short['row'][0]}."
        )
