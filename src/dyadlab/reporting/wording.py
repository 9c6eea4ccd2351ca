"""Numbers as they are written for people."""

from collections.abc import Iterable, Mapping
from typing import Any

from dyadlab.analysis.tables import interval


def number(value: float | None, scale: float = 100, digits: int = 1, signed: bool = True) -> str:
    if value is None:
        return "–"
    rounded = round(value * scale, digits) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''},.{digits}f}".replace("-", "−")


def percent(value: float | None) -> str:
    return f"{number(value, signed=False)}%"


def with_interval(
    row: Mapping[str, Any],
    name: str = "effect",
    scale: float = 100,
    digits: int = 1,
    signed: bool = True,
) -> str:
    columns = interval(name)
    value, low, high = (number(row.get(key), scale, digits, signed) for key in columns)
    return value if row.get(columns[1]) is None else f"{value} [{low}, {high}]"


def holds_zero(row: Mapping[str, Any], name: str) -> bool:
    """Whether a value's interval does, so that its sign means little."""
    _, low, high = interval(name)
    return bool(row[low] <= 0 <= row[high])


def listing(items: Iterable[str]) -> str:
    *others, last = list(items) or ["none"]
    return f"{', '.join(others)} and {last}" if others else last
