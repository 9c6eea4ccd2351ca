"""A column for each round, as survey tools save them. In a name, * stands for the round."""

import re
from dataclasses import replace
from pathlib import Path

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.importing.options import Options
from dyadlab.importing.table import ROW, Table, as_text, check_rows, some

_ROUND, _MATCH = "round of the column", "row"


def has_column_per_round(table: Table, options: Options) -> bool:
    return any("*" in name and name not in table.names for name in options.action_names)


def stacked(path: Path, table: Table, options: Options) -> Table:
    """Make a row for each of the table's rows and rounds."""
    patterns = [name for names in options.mapped.values() for name in names if "*" in name]
    rounds: dict[int, dict[str, str]] = {}
    for pattern in patterns:
        numbered = re.compile(re.escape(pattern).replace(r"\*", r"(\d{1,9})", 1))
        if not (matches := list(filter(None, map(numbered.fullmatch, table.names)))):
            raise DyadlabError(
                f"{path} has no column like '{pattern}', with a round's number for the *. It has: "
                f"{some(table.names.values())}."
            )
        for match in matches:
            rounds.setdefault(int(match[1]), {})[pattern] = match[0]
    for number, columns in rounds.items():
        if options.action_names.isdisjoint(columns):
            raise DyadlabError(
                f"{path} has the column {some(columns.values())}, but no action in round {number}. "
                "Number all the columns' rounds alike, or remove that column."
            )
    of_rounds = {name for columns in rounds.values() for name in columns.values()}
    shared, wide = [n for n in table.names if n not in of_rounds], table.cells.collect()
    check_rows(path, len(wide) * len(rounds))
    cells = pl.concat(
        (
            wide.select(ROW, *shared, **columns)
            .with_columns(as_text(ROW).alias(_MATCH), pl.lit(str(number)).alias(_ROUND))
            .cast({pl.Categorical: pl.String})
            for number, columns in sorted(rounds.items())
        ),
        how="diagonal",
    )
    played = (as_text(name).str.contains(r"\S") for name in options.action_names & {*patterns})
    names_match = {"dyad", "partner", "group"} & options.mapped.keys() or "dyad" in shared
    return replace(
        table,
        kind=f"{table.kind} with a column for each round",
        cells=cells.filter(pl.any_horizontal(played)).sort(ROW, maintain_order=True).lazy(),
        names={name: table.names.get(name, name) for name in cells.columns[1:]},
        defaults={"round": [_ROUND]} | ({} if names_match else {"dyad": [_MATCH]}),
    )
