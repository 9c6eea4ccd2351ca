"""Numbers and labels as people type them. What can't be read is refused with its row."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.importing.options import FLAGS, NUMBERS, PEOPLE
from dyadlab.importing.table import ROW, as_text, by_value
from dyadlab.results import CELL, UNSPECIFIED
from dyadlab.study.catalogue import Titles

BLANK = ["na", "n/a", "nan", "null", "none", "-", "#n/a"]
UNNAMED = dict.fromkeys(CELL, UNSPECIFIED) | {"variant": "baseline", "treatment": "observed"}


def refuse(path: Path | str, table: pl.DataFrame, wrong: pl.Expr, problem: str) -> None:
    """Raise at the first wrong row. `problem` may name its columns in braces."""
    bad = table.filter(wrong).sort(ROW).head(1)
    for row in bad.iter_rows(named=True):
        shown = {name: " ".join(str(value).split())[:80] for name, value in row.items()}
        raise DyadlabError(f"{path or row['file']}, row {row[ROW]}: {problem.format(**shown)}.")


def folded(name: str) -> pl.Expr:
    """Return a column without case, odd spaces, a final period, or decimals of a whole number."""
    text = as_text(name).str.normalize("NFKC").str.to_lowercase().str.replace_all(r"\s+", " ")
    text = text.str.replace(r"(\pL)\.$", "$1")
    # R writes 100000 as 1e+05.
    in_full = text.cast(pl.Float64, strict=False).cast(pl.String)
    text = pl.when(text.str.contains(r"^\d(?:\.\d+)?e\+0\d$")).then(in_full).otherwise(text)
    return text.str.replace(r"^'?(-?\d+)(?:[.,]0{1,2})?$", "$1").alias(name)


@lru_cache(maxsize=1000)
def fold(text: str) -> str:
    return str(pl.DataFrame({"text": [text.strip()]}).select(folded("text")).item())


def joined(names: Sequence[str], need_all: bool = False) -> pl.Expr:
    """Join several columns into one name."""
    if len(names) == 1:
        return pl.col(names[0])
    parts = (as_text(name).str.replace(r"^(-?\d+)[.,]0+$", "$1") for name in names)
    return pl.concat_str(parts, separator=" + ", ignore_nulls=not need_all)


def spellings(table: pl.DataFrame) -> Titles:
    """Return the file's own spelling of the names that we write in lower case."""
    titles: Titles = {}
    for name in (name for name in CELL if name in table):
        names = table.select(pl.col(name).unique().cast(pl.String).drop_nulls().sort())
        pairs = names.select(folded(name), own=name).iter_rows()
        titles[name] = {low: spelled for low, spelled in pairs if spelled != spelled.lower()}
    return titles


def without_words(table: pl.DataFrame, words: Sequence[str]) -> pl.DataFrame:
    """Empty the actions and payoffs that are one of the words for a missed choice."""
    names = [name for name in ("action", "partner_action", "payoff") if words and name in table]
    missed = list(map(fold, words))
    return table.with_columns(
        by_value(table[name], pl.when(~folded(name).is_in(missed)).then(name)) for name in names
    )


def cleaned(path: Path, table: pl.DataFrame) -> pl.DataFrame:
    """Read numbers as numbers, spell each name one way, and name every axis of a cell."""
    for name in (name for name in NUMBERS if name in table):
        table = decimals(path, table, name)
    changes: dict[str, pl.Expr] = {
        **{name: folded(name).replace("all", "all (as given)") for name in CELL},
        **{name: folded(name) for name in ("seat", "player")},
        **{name: folded(name).replace(BLANK, None) for name in ("dyad", *PEOPLE)},
        **{name: folded(name).is_in(["true", "1"]) for name in FLAGS},
        "error": flags("error"),
        "move": as_text("move").str.replace_all(r"\W+", "_"),
        "target": folded("target").cast(pl.Int64, strict=False),
    }
    unnamed = {name: value for name, value in UNNAMED.items() if name not in table}
    table = table.with_columns(
        *(by_value(table[name], change) for name, change in changes.items() if name in table),
        **{k: pl.lit(v, pl.Categorical) for k, v in (unnamed | {"file": str(path)}).items()},
    )
    for name in (*CELL, "dyad", "seat", "subject", "cluster"):
        if name in table and table[name].has_nulls():
            refuse(path, table, pl.col(name).is_null(), f"the {name} is empty")
    return table


def whole_numbers(path: Path, table: pl.DataFrame, name: str) -> pl.DataFrame:
    number = by_value(table[name], folded(name).cast(pl.Int64, strict=False))
    refuse(path, table, pl.col(name).is_null(), f"the {name} is empty")
    refuse(path, table, pl.lit(number).is_null(), f"the {name} '{{{name}}}' is not a whole number")
    return table.with_columns(number)


def decimals(path: Path, table: pl.DataFrame, name: str) -> pl.DataFrame:
    firsts = table.select(ROW, name).filter(pl.col(name).is_first_distinct())
    text = (
        as_text(name)
        .str.normalize("NFKC")
        .str.to_lowercase()
        .str.replace("−", "-")
        .str.replace_all(r"[\s']", "")
    )
    text = text.replace(BLANK, None)
    # 1,250 may be a thousand and more or one and a bit, unless another value shows which.
    doubtful = text.str.contains(r"^[+-]?[1-9]\d{0,2},\d{3}$")
    decimal_comma = (text.str.contains(",") & ~doubtful).any()
    problem = f"the {name} '{{{name}}}'"
    refuse(
        path,
        firsts,
        doubtful & ~decimal_comma,
        f"{problem} is ambiguous. Write it with a decimal point or without the comma",
    )
    grouped = text.str.contains(r"^[+-]?[1-9]\d{0,2}\.\d{3}$") & decimal_comma
    refuse(
        path,
        firsts,
        grouped,
        f"{problem} is ambiguous among decimal commas. Write it without the point",
    )
    number = text.str.replace(",", ".").cast(pl.Float64, strict=False)
    refuse(
        path,
        firsts,
        text.is_not_null() & ~number.is_finite().fill_null(False),
        f"{problem} is not a number",
    )
    return table.with_columns(by_value(table[name], number))


def flags(name: str) -> pl.Expr:
    """Return the text, or null where it only says that there is nothing to flag."""
    return pl.when(~folded(name).is_in([*BLANK, "false", "0", "no", "[]", "{}"])).then(name)
