"""Combined variants, such as `no-penalty+last-round`: one variant with all their changes."""

from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import combinations
from typing import Any

from dyadlab.errors import unknown
from dyadlab.study.catalogue import Catalogue
from dyadlab.study.config import AXES
from dyadlab.study.fields import listed
from dyadlab.study.sources import Sources, merge
from dyadlab.study.sweep import as_text

PLUS = "+"
_LONGEST_FOLDER = 255  # bytes


def combine(name: str, catalogue: Catalogue, sources: Sources) -> dict[str, Any]:
    """Return the variant that a name like `a+b` stands for. Raises if its parts clash."""
    parts = name.split(PLUS)
    for problem in _name_problems(name, catalogue):
        raise sources.error(("variants", name), problem)
    changes = {part: _changes(catalogue.variants[part]) for part in parts}
    for one, other in combinations(parts, 2):
        for key, first, second in _clashes(changes[one], changes[other]):
            raise sources.error(
                ("variants", name),
                f"{one} sets `{key}` to {as_text(key, first)}, and {other} to "
                f"{as_text(key, second)}. Define a variant with the value that you want",
            )
    titles = catalogue.titles()["variant"]
    variant = reduce(merge, changes.values()) | {"title": " + ".join(titles[p] for p in parts)}
    for axis in AXES:
        given = (catalogue.variants[part].get(axis) for part in parts)
        if kept := [listed(names) for names in given if names is not None]:
            variant[axis] = [entry for entry in kept[0] if all(entry in names for names in kept)]
            if not variant[axis]:
                raise sources.error(("variants", name), f"its parts have no {axis} in common")
    return variant


def _name_problems(name: str, catalogue: Catalogue) -> Iterator[str]:
    parts = name.split(PLUS)
    for part in parts:
        if part not in catalogue.variants:
            yield unknown("variant", part, catalogue.variants)
        if parts.count(part) > 1:
            yield f"names '{part}' twice"
    if len(name.encode()) > _LONGEST_FOLDER:
        yield "is too long for a folder's name. Define a variant with these settings"


def _changes(variant: Mapping[str, Any]) -> dict[str, Any]:
    """Return a variant's play settings, without its title and its part of the grid."""
    return {key: value for key, value in variant.items() if key not in ("title", *AXES)}


def _clashes(
    one: Mapping[str, Any], other: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    """Yield each dotted key that the two set to different values, with those values."""
    for key in (key for key in one if key in other):
        if isinstance(one[key], Mapping) and isinstance(other[key], Mapping):
            yield from _clashes(one[key], other[key], f"{prefix}{key}.")
        elif listed(one[key]) != listed(other[key]):
            yield f"{prefix}{key}", one[key], other[key]
