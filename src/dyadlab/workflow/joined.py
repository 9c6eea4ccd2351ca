"""What a study's report says of the imported turns that have joined it."""

from typing import Any

import polars as pl

from dyadlab.analysis.tables.warnings import Warnings
from dyadlab.files import sha256
from dyadlab.importing.joining import files_of, joined
from dyadlab.results import CELL
from dyadlab.study.study import Study


def describe_imported(study: Study) -> dict[str, Any]:
    """Return what about.json gains: each entry's files and match lengths, and the files' hashes."""
    entries, checksums = {}, {}
    for name, entry in joined(study).items():
        files = files_of(study, name)
        lengths = entry.turns.group_by(*CELL, "dyad").agg(pl.n_unique("round"))["round"]
        entries[name] = {
            "files": [path.name for path in files],
            "dyads": len(lengths),
            "rounds": [lengths.min(), lengths.max()],
            "treatments": study.config.imported[name].treatments,
        }
        are_distinct = len({path.name for path in files}) == len(files)
        for number, path in enumerate(files, 1):
            shown = path.name if are_distinct else f"{path.name} ({number})"
            checksums[f"{name}: {shown}"] = sha256(path)
    return {"imported": entries, "files": checksums} if entries else {}


def about_imported(study: Study) -> Warnings:
    for name, entry in joined(study).items():
        yield from (("input", f"{name}: {note}") for note in entry.notes)


def with_own_ids(table: pl.DataFrame, study: Study) -> pl.DataFrame:
    """Call each imported dyad in a table as its file does."""
    keys = [*CELL, "dyad"]
    if not (study.config.imported and set(keys) <= set(table.columns)):
        return table
    ids = pl.concat(each.turns.select(*keys, "dyad_id").unique() for each in joined(study).values())
    text = dict.fromkeys(keys, pl.String)
    named = table.cast(pl.Schema(text)).join(
        ids.cast(pl.Schema(text)), keys, "left", maintain_order="left"
    )
    return named.with_columns(dyad=pl.coalesce("dyad_id", "dyad")).drop("dyad_id")
