"""Stata, SPSS and R files, whose readers are an optional extra."""

import warnings
from pathlib import Path
from typing import Any

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.importing.options import Options
from dyadlab.importing.table import ROW, Table, check_rows, choose, headed, key

SUFFIXES = {
    ".dta": "Stata",
    ".sav": "SPSS",
    ".zsav": "SPSS",
    ".rda": "R",
    ".rdata": "R",
    ".rds": "R",
}


def read_statistics(path: Path, options: Options) -> Table:
    kind = SUFFIXES[path.suffix.lower()]
    try:
        frame = _read_r(path, options) if kind == "R" else _read_labelled(path, kind, options)
        cells = pl.from_pandas(frame.astype("string").set_axis(range(frame.shape[1]), axis=1))
    except ImportError:
        raise DyadlabError(
            f"{path}: reading {kind} files needs more libraries. Run: pip install pyreadstat rdata"
        ) from None
    except DyadlabError:
        raise
    except Exception as error:  # the libraries raise every kind on a damaged file
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise DyadlabError(f"{path} can't be read as {kind}'s: {cause}. Save it as CSV.") from None
    return headed(kind, cells.lazy().with_row_index(ROW, 1), list(frame.columns))


def _read_labelled(path: Path, kind: str, options: Options) -> Any:
    """Read Stata or SPSS with the value labels that it shows, unless --actions gives codes."""
    import pyreadstat

    read = pyreadstat.read_dta if kind == "Stata" else pyreadstat.read_sav
    check_rows(path, read(path, metadataonly=True)[1].number_rows or 0)
    frame, about = read(path)
    moves = {*options.action_names, *options.mapped.get("partner_action", ())}
    for name, labels in about.variable_value_labels.items():
        codes = {str(code).removesuffix(".0") for code in labels}
        by_code = key(name) in moves and not codes.isdisjoint(options.actions or ())
        is_number = any([key(name)] in options.candidates(role) for role in ("round", "payoff"))
        if not (by_code or is_number) and frame[name].dropna().isin(labels).all():
            frame[name] = frame[name].map(labels)
    return frame


def _read_r(path: Path, options: Options) -> Any:
    import rdata

    with warnings.catch_warnings(action="ignore"):  # of classes such as tibble, read as data frames
        content = rdata.read_rda(path)
    objects = content if isinstance(content, dict) else {path.stem: content}
    frames = {str(name): each for name, each in objects.items() if hasattr(each, "iloc")}
    fitting = (name for name in frames if options.action_names & set(map(key, frames[name])))
    frame = choose(path, "data frame", frames, fitting, options.sheet)
    check_rows(path, len(frame))
    return frame
