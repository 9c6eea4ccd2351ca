"""The main tables as LaTeX. They need the booktabs and longtable packages."""

import re
from typing import Any

import polars as pl

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.analysis.report import Report
from dyadlab.files import write
from dyadlab.reporting.section import LatexTable, Section
from dyadlab.reporting.wording import control, number, precision, q_value, with_interval, with_names
from dyadlab.results import UNSPECIFIED

_NAMES = {"variant", "model", "game", "context", "treatment", "condition"}
_POOLED = ("model", "game", "context")
_ALIKE = ("variant", "treatment", "measure", "contrast", "where", "condition", "n", "effect", "q")
# Columns that take room only where another has a value.
_IF_FILLED = {"where": "where", "verdict": "smallest_effect", "status": "status"}
_SPECIAL = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row's \\, a bare [ or * would be read as an argument
    "*": "{*}",
    "−": "$-$",
    "–": "--",
}


def escape(text: str) -> str:
    return "".join(_SPECIAL.get(c, c) for c in re.sub(r"[\s\x00-\x1f\x7f]+", " ", text))


def write_latex(report: Report, section: Section) -> None:
    for name, layout in section.latex.items():
        write(report.folder / "tables" / f"{name}.tex", _table(report, name, layout))


def _table(report: Report, name: str, layout: LatexTable) -> str:
    table = _without_repeats(layout.rows(report) if layout.rows else report.changes(name))
    columns = layout.columns.split()
    if "variant" not in columns and (table["variant"] != "baseline").any():
        columns.insert(0, "variant")
    columns += [
        column for column, cause in _IF_FILLED.items() if cause in table and table[cause].count()
    ]
    if "n_without_errors" in table and (table["n_without_errors"] < table["n"]).any():
        columns.append("effect_without_errors")
    columns = [c for c in columns if c not in _POOLED or {*table[c]} - {ALL, UNSPECIFIED}]
    caption = ["Synthetic data."] if report.about["synthetic"] else []
    caption.append(with_names(layout.caption, report.measure, control(report)))
    headings = {"q": "$q$", **layout.headings}
    header = " & ".join(headings.get(c, c.replace("_", " ").capitalize()) for c in columns)
    rows = [
        " & ".join(escape(_cell(report, row, column)) for column in columns) + r" \\"
        for row in table.iter_rows(named=True)
    ]
    alignment = "".join("r" if table[column].dtype.is_numeric() else "l" for column in columns)
    lines = [
        "% Needs booktabs and longtable.",
        r"\begingroup\scriptsize\setlength{\tabcolsep}{2.5pt}",
        rf"\begin{{longtable}}{{{alignment}}}",
        rf"\caption{{{escape(' '.join(caption))}}} \\",
        rf"\toprule {header} \\ \midrule \endfirsthead",
        rf"\toprule {header} \\ \midrule \endhead",
        *rows,
        r"\bottomrule",
        r"\end{longtable}\endgroup",
    ]
    return "\n".join(lines) + "\n"


def _without_repeats(table: pl.DataFrame) -> pl.DataFrame:
    """Leave out each pooled row that says what a narrower one does, as a pool of one cell would."""
    if "effect" not in table:
        return table
    axes = [axis for axis in _POOLED if axis in table]
    alike = [column for column in _ALIKE if column in table]
    repeats = [
        row["index"]
        for rows in (part.to_dicts() for part in table.with_row_index().partition_by(alike))
        for row in rows
        if any(_holds(row, other, axes) for other in rows)
    ]
    return table.remove(pl.int_range(pl.len()).is_in(repeats))


def _holds(pool: dict[str, Any], row: dict[str, Any], axes: list[str]) -> bool:
    differing = [axis for axis in axes if pool[axis] != row[axis]]
    return bool(differing) and all(pool[axis] == ALL for axis in differing)


def _cell(report: Report, row: dict[str, Any], column: str) -> str:
    value = row[column]
    scale, digits = (
        (1, 3)
        if row.get("outcome") == "slope"
        else precision(find_measure(row.get("measure", "switching")))
    )
    if column in _NAMES:
        return report.title(column, value)
    if column == "effect":
        return with_interval(row, scale=scale, digits=digits)
    if column == "q" and value is not None:
        return q_value(value)
    if isinstance(value, float) or value is None:
        return number(value, scale, digits, signed=column not in ("silent", "treated"))
    return str(value)
