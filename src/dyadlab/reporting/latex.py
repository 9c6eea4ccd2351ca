"""The main tables as LaTeX. They need the booktabs and longtable packages."""

import re
from typing import Any

from dyadlab.analysis.tables import Report
from dyadlab.files import write
from dyadlab.reporting.catalogue import LATEX
from dyadlab.reporting.wording import holds_zero, number, with_interval

_COLUMNS = {
    "effects": "model game context treatment silent treated effect q verdict",
    "errors": "model game context treatment dyad round reply",
    "message_replay": "model condition drift uncertainty effect q verdict",
    "history_message": "model game after_a after_b effect q verdict",
    "layers": "model game layer outcome control effect q verdict",
    "audit": "model game context treatment variant_effect baseline_effect effect conclusion",
}
_POINTS = "in percentage points with 95% intervals"
_CAPTIONS = {
    "effects": f"Silent minus treated switching, {_POINTS}.",
    "errors": "Unusable answers.",
    "message_replay": f"Expected switching with no message minus each condition's, {_POINTS}.",
    "history_message": f"The interaction of history and message, {_POINTS}.",
    "layers": f"The learned direction minus each control: switching {_POINTS}, slopes in logits.",
    "audit": f"Each variant's effect minus the baseline's, {_POINTS}. "
    "An asterisk marks a baseline with no clear effect of its own.",
}
_HEADINGS = {"q": "$q$", "after_a": "After A", "after_b": "After B"}
_AUDIT_HEADINGS = {
    "variant_effect": "Effect",
    "baseline_effect": "Baseline",
    "effect": "Difference",
}
_NAMES = {"variant", "model", "game", "context", "treatment", "condition"}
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


def write_latex(report: Report, stage: str) -> None:
    for name in LATEX[stage]:
        write(report.folder / "tables" / f"{name}.tex", _table(report, name))


def _table(report: Report, name: str) -> str:
    table = report[name]
    varied = name == "audit" or (table["variant"] != "baseline").any()
    columns = ["variant"] * varied + _COLUMNS[name].split()
    if name == "layers" and len(table) and (table["n_without_errors"] < table["n"]).any():
        columns.append("effect_without_errors")
    caption = ["Synthetic data."] * bool(report.about.get("synthetic")) + [_CAPTIONS[name]]
    headings = _AUDIT_HEADINGS if name == "audit" else _HEADINGS
    header = " & ".join(headings.get(c, c.replace("_", " ").capitalize()) for c in columns)
    rows = [
        " & ".join(escape(_cell(report, row, column)) for column in columns) + r" \\"
        for row in table.iter_rows(named=True)
    ]
    alignment = "".join("r" if table[column].dtype.is_numeric() else "l" for column in columns)
    lines = [
        "% Needs booktabs and longtable.",
        r"\begingroup\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\begin{{longtable}}{{{alignment}}}",
        rf"\caption{{{escape(' '.join(caption))}}} \\",
        rf"\toprule {header} \\ \midrule \endfirsthead",
        rf"\toprule {header} \\ \midrule \endhead",
        *rows,
        r"\bottomrule",
        r"\end{longtable}\endgroup",
    ]
    return "\n".join(lines) + "\n"


def _cell(report: Report, row: dict[str, Any], column: str) -> str:
    value = row[column]
    scale, digits = (1, 3) if row.get("outcome") == "slope" else (100, 1)
    if column in _NAMES:
        return report.title(value)
    if column == "effect":
        return with_interval(row, scale=scale, digits=digits)
    if column == "conclusion" and row["baseline_effect"] is not None:
        return f"{value}*" if holds_zero(row, "baseline_effect") else str(value)
    if column == "q" and value is not None:
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if isinstance(value, float) or value is None:
        return number(value, scale, digits, signed=column not in ("silent", "treated"))
    return str(value)
