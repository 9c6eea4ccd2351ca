"""The `labels` setting: what agents see for the actions A, B, C…, in all games or by game."""

import re
from collections.abc import Mapping
from itertools import permutations
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, WrapValidator

LabelSet = tuple[str, ...]
MOST_LABELS = 26


def _sets(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        raise ValueError("needs two labels or more, such as [J, F]")
    sets = value if not value or isinstance(value[0], list | tuple) else [value]
    for labels in sets:
        if not isinstance(labels, list | tuple):
            raise ValueError("needs two labels or more, such as [J, F]")
        if any(isinstance(label, bool) for label in labels):
            raise ValueError("YAML reads yes, no, on and off as true or false. Quote them")
    return [["" if label is None else label for label in labels] for labels in sets]


def distinct_labels(labels: LabelSet) -> LabelSet:
    """Return the labels with their spaces tidied. Raises unless they can name a move's actions."""
    if not 2 <= len(labels) <= MOST_LABELS:
        raise ValueError(f"needs two labels or more, such as [J, F], and at most {MOST_LABELS}")
    tidied = tuple(" ".join(label.split()) for label in labels)
    if not all(tidied):
        raise ValueError("a label is empty")
    for first, second in permutations(tidied, 2):
        if first.casefold() == second.casefold():
            raise ValueError(f"two labels are the same: '{first}'")
    return tidied


LabelSets = Annotated[
    tuple[Annotated[LabelSet, AfterValidator(distinct_labels)], ...],
    BeforeValidator(_sets, json_schema_input_type=LabelSet | list[LabelSet]),
]
_CONFIG: Any = {"coerce_numbers_to_str": True}
_BY_GAME, _IN_ALL = (
    TypeAdapter(dict[str, LabelSets], config=_CONFIG),
    TypeAdapter(LabelSets, config=_CONFIG),
)


def _either_form(value: Any, _union: Any) -> Any:
    """Validate the form that was given.

    A union would report what is wrong with the form that wasn't meant.
    """
    return (_BY_GAME if isinstance(value, Mapping) else _IN_ALL).validate_python(value)


Labels = Annotated[LabelSets | dict[str, LabelSets], WrapValidator(_either_form)]


def sets_in(labels: Labels, game: str) -> tuple[LabelSet, ...]:
    """Return the sets of labels that the setting gives a game. With none, it has its own."""
    return labels.get(game, ()) if isinstance(labels, dict) else labels


def ambiguity(labels: LabelSet) -> str | None:
    """Say why two labels can't be told apart, if one opens with the other."""
    for short, long in permutations(labels, 2):
        if re.match(rf"{re.escape(short)}\s", long, re.I):
            return f"'{long}' begins with '{short}', so the two can't be told apart. Reword one"
    return None
