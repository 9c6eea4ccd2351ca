"""What was understood of the files, in a few lines for the user to check."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import polars as pl

from dyadlab.importing.layouts.long_table import Reading, roles_text
from dyadlab.importing.table import some
from dyadlab.results import CELL, MOVE
from dyadlab.study.games.moves import LETTERS

_DYAD = [*CELL, "dyad"]
_ROUNDS_SHOWN = 60


def summary(
    turns: pl.DataFrame, readings: Mapping[Path, Reading], labels: Sequence[str]
) -> list[str]:
    return [*_files(readings), _counts(turns), _first_match(turns, labels)]


def _files(readings: Mapping[Path, Reading]) -> Iterator[str]:
    alike: dict[tuple[str, str], list[Path]] = {}
    for path, reading in readings.items():
        roles = roles_text(reading.roles)
        alike.setdefault((reading.layout, roles), []).append(path)
    for (layout, roles), paths in alike.items():
        ignored = dict.fromkeys(name for path in paths for name in readings[path].ignored)
        yield f"Read {some(paths, 1, width=None)}: {layout}."
        yield f"  Columns: {roles}"
        yield f"  Ignored: {some(ignored) or 'none'}"


def _counts(turns: pl.DataFrame) -> str:
    rounds = turns.group_by(_DYAD).agg(pl.n_unique("round"))
    lengths = " to ".join(map(str, sorted({*rounds["round"].sort()[[0, -1]]})))
    counts = {
        "Dyads": len(rounds),
        "Cells": rounds.n_unique(CELL),
        "Turns": len(turns),
        **{
            f"{name.title()}s": turns.n_unique([*CELL, name])
            for name in ("subject", "cluster")
            if name in turns
        },
        "Messages": turns["message"].count() if "message" in turns else 0,
        "Rounds": rounds["round"].sum(),
    }
    return ". ".join(f"{name}: {n:,}" for name, n in counts.items() if n) + f" ({lengths} a dyad)."


def _first_match(turns: pl.DataFrame, labels: Sequence[str]) -> str:
    """Spell out the first match, in the file's own letters if it uses letters. A dash is a gap."""
    first = turns.row(0, named=True)
    match = turns.filter(**{name: first[name] for name in _DYAD})
    start, end = match["round"].sort()[[0, -1]]
    is_short = all(len(label) == 1 for label in labels)
    letters = dict(zip(LETTERS, map(str.upper, labels))) if is_short else {}
    series = [name for name in ("seat", *MOVE) if name in match]
    sides = [
        dict(side.select("round", "action").rows())
        for side in match.sort("seat").partition_by(series)
    ]
    if len(sides) == 1 and "partner_action" in match:
        sides.append(dict(match.select("round", "partner_action").rows()))
    rounds = range(start, min(end + 1, start + _ROUNDS_SHOWN))
    is_listed = set(match["action"]) <= set(LETTERS)
    played = (
        ("" if is_listed else " ").join(
            letters.get(a, a) for a in (side.get(n) or "-" for n in rounds)
        )
        for side in sides
    )
    more = "" if end in rounds else "..."
    meaning = ", ".join(f"{x} is '{label}'" for x, label in zip(LETTERS, labels) if label)
    meaning = meaning or ("A is the first of its own labels" if is_listed else "as numbers")
    return f"First match: {' / '.join(p + more for p in played)} ({meaning})."
