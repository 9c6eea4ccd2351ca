"""Numbers as they are written for people."""

from collections.abc import Iterable, Mapping
from typing import Any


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
    bounds = (
        ("ci_low", "ci_high") if name in ("effect", "value") else (f"{name}_low", f"{name}_high")
    )
    value, low, high = (number(row.get(key), scale, digits, signed) for key in (name, *bounds))
    return value if row.get(bounds[0]) is None else f"{value} [{low}, {high}]"


def listing(items: Iterable[str]) -> str:
    *others, last = list(items) or ["none"]
    return f"{', '.join(others)} and {last}" if others else last
