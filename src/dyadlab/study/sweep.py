"""A sweep: a variant for each combination of some settings' values."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BeforeValidator

from dyadlab.files import digest
from dyadlab.study.fields import LONGEST_NAME, default_as, listed

Point = dict[str, Any]  # a value for each swept key, such as sampler.temperature


def _dotted(sweep: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, list[Any]]]:
    for key, values in sweep.items():
        if isinstance(values, Mapping) and values:
            yield from _dotted(values, f"{prefix}{key}.")
        elif values in (None, [], (), {}):
            raise ValueError(f"'{prefix}{key}' needs a list of values")
        else:
            yield f"{prefix}{key}", list(listed(values))


def _by_key(sweep: Any) -> dict[str, list[Any]]:
    if not isinstance(sweep, Mapping):
        raise ValueError("needs keys with values, such as {sampler.temperature: [0.3, 1.2]}")
    pairs = sorted(_dotted(sweep), key=lambda pair: pair[0])  # their order must rename nothing
    for (key, _), (following, _) in pairwise(pairs):
        if f"{following}.".startswith(f"{key}."):
            raise ValueError(f"sets '{key}' twice")
    return dict(pairs)


Sweep = Annotated[
    dict[str, list[Any]],
    BeforeValidator(_by_key, json_schema_input_type=dict[str, Any]),
    default_as("none", {}),
]


def overrides_of(point: Point) -> dict[str, Any]:
    """Return the point as a variant would write it."""
    overrides: dict[str, Any] = {}
    for key, value in point.items():
        *groups, last = key.split(".")
        reduce(lambda node, group: node.setdefault(group, {}), groups, overrides)[last] = value
    return overrides


def value_at(settings: Mapping[str, Any], key: str) -> Any:
    """Return a dotted key's value in dumped settings, or None if they don't set it."""
    node: Any = settings
    for part in key.split("."):
        node = node.get(part) if isinstance(node, Mapping) else None
    return node


def as_text(key: str, value: Any) -> str:
    """Write a validated value as a config would write it."""
    if value is None or value == []:
        return {"memory": "all", "opponent": "itself", "seats": "declared"}.get(key, "none")
    if isinstance(value, list):
        return ", ".join(as_text(key, each) for each in value)
    if isinstance(value, float):
        return f"{value:.15g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def variant_name(point: Point) -> str:
    """Name a point's variant. The name enters digests and seeds, so it must never change."""
    text = "_".join(f"{key.split('.')[-1]}-{as_text(key, value)}" for key, value in point.items())
    if re.fullmatch(r"[\w.-]+", text, re.ASCII) and len(text) <= LONGEST_NAME:
        return text
    words = re.sub(r"[^\w.]+", "-", text, flags=re.ASCII)
    return f"{words[:40].rstrip('-.')}-{digest(point)[:6]}"


def point_title(point: Point, but: str = "") -> str:
    """Put a point's values into words, perhaps without one key."""
    point = {key: value for key, value in point.items() if key != but}
    texts = {key.removeprefix("sampler."): as_text(key, value) for key, value in point.items()}
    return ", ".join(f"{key} = {_shortened(text)}" for key, text in texts.items())


def _shortened(text: str, most: int = 47) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
