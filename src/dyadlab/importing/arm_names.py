"""The files' own names for the arms that `--treatment` gives one of ours."""

import re
from collections.abc import Mapping, Sequence

import polars as pl

from dyadlab.importing.values import fold

Renamed = Mapping[str, Sequence[str]]  # for each of our treatments, the files' names


def titles_of_arms(renamed: Renamed, spellings: Mapping[str, str]) -> dict[str, str]:
    """Title each of our treatments as the files spell the arms that it stands for."""

    def title(theirs: str) -> str:
        return spellings.get(fold(theirs)) or fold(theirs).replace("_", " ").capitalize()

    return {ours: " + ".join(map(title, theirs)) for ours, theirs in renamed.items() if theirs}


def our_name(name: str, renamed: Renamed) -> str:
    """Return the treatment that an arm has become, if it has become one by itself."""
    alone = {fold(theirs[0]): ours for ours, theirs in renamed.items() if len(theirs) == 1}
    return name if fold(name) in renamed else alone.get(fold(name), name)


def in_their_words(table: pl.DataFrame, renamed: Renamed) -> pl.DataFrame:
    """Call arms as the files do in a table's warnings and reasons, which a reader is shown."""
    theirs = {ours: " + ".join(map(fold, names)) for ours, names in renamed.items() if names}
    if not theirs:
        return table
    # In a cell's name, or as in "no silent arm". Elsewhere "talk" is just a word.
    arm = re.compile(rf"(/|\b(?:no|the|and|or) )({'|'.join(map(re.escape, theirs))})(?![\w/-])")

    def reworded(column: pl.Series) -> pl.Series:
        texts = column.drop_nulls().unique()
        return column.replace({t: arm.sub(lambda m: m[1] + theirs[m[2]], t) for t in texts})

    texts = table.select(pl.col(pl.String))
    return table.with_columns(reworded(texts[c]) for c in ("warning", "reason") if c in texts)
