"""Numbers and names as they are written for people."""

from collections.abc import Iterable, Mapping
from math import ceil
from typing import Any

import polars as pl

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.measuring.arms import SILENT
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import find_measure, switching
from dyadlab.analysis.report import MINUS, Report, interval
from dyadlab.results import CELL

Row = Mapping[str, Any]
POOLED = {"game": ALL, "context": ALL}
UNPOOLED = [pl.col(axis) != ALL for axis in ("model", "game", "context")]


def distinct(table: pl.DataFrame, *columns: str) -> list[Any]:
    """List a column's values, or several columns' rows, once each and in order."""
    rows = table.select(columns).unique(maintain_order=True)
    return rows.rows() if len(columns) > 1 else rows.to_series().to_list()


def baseline(table: pl.DataFrame) -> pl.DataFrame:
    """Return the baseline's rows, or the first variant's if there is no baseline."""
    variants = table["variant"].to_list()
    return table.filter(
        variant=variants[0] if variants and "baseline" not in variants else "baseline"
    )


def number(value: float | None, scale: float = 100, digits: int = 1, signed: bool = True) -> str:
    if value is None:
        return "–"
    rounded = round(value * scale, digits) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''},.{digits}f}".replace("-", "−")


def precision(measure: Measure) -> tuple[int, int]:
    """Return the scale and the digits with which a measure is written."""
    return measure.scale, 1 if measure.is_share else 2


def percent_sign(measure: Measure) -> str:
    return "%" if measure.is_share else ""


def level(value: float | None, measure: Measure = switching) -> str:
    return number(value, *precision(measure), signed=False) + percent_sign(measure)


def with_interval(
    row: Row, name: str = "effect", scale: float = 100, digits: int = 1, signed: bool = True
) -> str:
    columns = interval(name)
    value, low, high = (number(row.get(key), scale, digits, signed) for key in columns)
    return value if row.get(columns[1]) is None else f"{value} [{low}, {high}]"


def q_value(q: float) -> str:
    """Write a q, rounded up so that 0.0501 doesn't seem to pass at 0.05."""
    return "<0.001" if q < 0.001 else f"{ceil(round(1000 * q, 6)) / 1000:.3f}"


def q_statement(q: float) -> str:
    """Write `q = 0.022` or `q < 0.001`."""
    return f"q = {q_value(q)}".replace("= <", "< ")


def q_note(q: float | None) -> str:
    return "" if q is None else f" ({q_statement(q)})"


def with_q(row: Row, measure: Measure = switching, name: str = "effect", q: str = "q") -> str:
    """Write an effect with its q, since its interval is not corrected for the other tests."""
    points = " points" if measure.is_share else ""
    return with_interval(row, name, *precision(measure)) + points + q_note(row[q])


def in_sentence(title: str) -> str:
    return title[:1].lower() + title[1:] if title[1:2].islower() else title


def control(report: Report) -> str:
    """Name the arm that the others are compared with: "silent", unless a file has its own word."""
    return in_sentence(report.title("treatment", SILENT))


def with_names(text: str, measure: Measure, control: str = SILENT) -> str:
    """Fill in {measure} and {control} in a section's text."""
    return text.replace("{measure}", in_sentence(measure.title)).replace("{control}", control)


def model_of(report: Report, row: Row) -> str:
    """Name a row's model, with its variant unless that is the baseline."""
    variant = (
        "" if row["variant"] == "baseline" else f" ({report.title('variant', row['variant'])})"
    )
    return report.title("model", row["model"]) + variant


def contrast_title(report: Report, row: Row, where: bool = True) -> str:
    """Name a contrast, as in "Rate of A, Talk − Filler". `where` adds variant and treatment."""
    factors = sorted(
        (a for a in CELL if MINUS in row[a]), key=lambda a: row["contrast"].find(row[a])
    )
    levels = ", across ".join(report.title(axis, row[axis]) for axis in factors)
    rest = [a for a in ("variant", "treatment") if a not in factors and row[a] != "baseline"]
    others = report.titles(row, rest if where else [])
    title = f"{find_measure(row['measure']).title}, {levels}"
    return f"{title} ({others})" if others else title


def listing(items: Iterable[str]) -> str:
    *others, last = list(items) or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
