"""The `labels` setting: what agents see for the actions A and B, in all games or by game."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, WrapValidator

Pair = tuple[str, str]
PLAIN: tuple[Pair, ...] = (("A", "B"),)


def _pairs(value: Any) -> Any:
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("needs two labels, such as [J, F]")
    sets = value if isinstance(value[0], list | tuple) else [value]
    for labels in sets:
        if not isinstance(labels, list | tuple) or len(labels) != 2:
            raise ValueError("needs two labels, such as [J, F]")
        if any(isinstance(label, bool) for label in labels):
            raise ValueError("YAML reads yes, no, on and off as true or false. Quote them")
    return [["" if label is None else label for label in labels] for labels in sets]


def _distinct(labels: Pair) -> Pair:
    first, second = (" ".join(label.split()) for label in labels)
    if not (first and second):
        raise ValueError("a label is empty")
    if first.casefold() == second.casefold():
        raise ValueError(f"the two labels are the same: '{first}'")
    return first, second


Pairs = Annotated[
    tuple[Annotated[Pair, AfterValidator(_distinct)], ...],
    BeforeValidator(_pairs, json_schema_input_type=Pair | list[Pair]),
]
_CONFIG: Any = {"coerce_numbers_to_str": True}
_BY_GAME, _IN_ALL = (
    TypeAdapter(dict[str, Pairs], config=_CONFIG),
    TypeAdapter(Pairs, config=_CONFIG),
)


def _either_form(value: Any, _union: Any) -> Any:
    """Validate the form that was given.

    A union would report what is wrong with the form that wasn't meant.
    """
    return (_BY_GAME if isinstance(value, Mapping) else _IN_ALL).validate_python(value)


Labels = Annotated[Pairs | dict[str, Pairs], WrapValidator(_either_form)]


def pairs_in(labels: Labels, game: str) -> tuple[Pair, ...]:
    return labels.get(game, PLAIN) if isinstance(labels, dict) else labels


def ambiguity(pair: Pair) -> str | None:
    """Say why two labels can't be told apart, if one opens with the other."""
    short, long = sorted(pair, key=len)
    if re.match(rf"{re.escape(short)}\s", long, re.I):
        return f"'{long}' begins with '{short}', so the two can't be told apart. Reword one"
    return None
