"""Building blocks of the config's models: strict about mistakes, lenient about spelling."""

import re
from collections.abc import Callable
from difflib import get_close_matches
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from dyadlab.errors import unknown

Action = Literal["A", "B"]
PAIRS = ("AA", "AB", "BA", "BB")
PLACEHOLDER = re.compile(r"\{(\w+)\}")
T = TypeVar("T")


class Frozen(BaseModel):
    model_config = ConfigDict(
        frozen=True, coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(unknown("key", key, cls.model_fields))
        return data


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("needs a number, not true or false")
    return value


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,59}", name):
        raise ValueError(
            f"'{name}' can't be a name, since names become folders. "
            "Use up to 60 letters, digits, '_', '-' and '.'"
        )
    if name in ("all", "store"):
        raise ValueError(f"the name '{name}' is reserved. Choose another")
    return name


def listed(value: Any) -> Any:
    """Let `games: harmony` stand for `games: [harmony]`."""
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f"lists '{value}' twice")
    return values


def placeholders(*needed: str, optional: tuple[str, ...] = ()) -> AfterValidator:
    """Refuse a missing or mistyped {placeholder}. Any other braces are just text."""
    valid = ["name", "partner", *needed, *optional]

    def check(text: str) -> str:
        found = PLACEHOLDER.findall(text)
        for word in found:
            if word not in valid and get_close_matches(word.lower(), valid, cutoff=0.75):
                raise ValueError(unknown("placeholder", word, valid))
        for word in needed:
            if word not in found:
                raise ValueError(f"needs the placeholder {{{word}}}")
        return text

    return AfterValidator(check)


def complete_table(of: str) -> Callable[[Any], Any]:
    def check(table: Any) -> Any:
        if isinstance(table, dict) and set(table) != set(PAIRS):
            given = ", ".join(map(str, table)) or "none"
            raise ValueError(f"needs {of} for each of AA, AB, BA and BB, but has {given}")
        return table

    return check


Count = Annotated[int, BeforeValidator(_not_bool)]
Number = Annotated[float, BeforeValidator(_not_bool)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Name = Annotated[str, AfterValidator(_safe_name)]
Many = Annotated[tuple[T, ...], BeforeValidator(listed), AfterValidator(_distinct)]
Some = Annotated[Many[T], Field(min_length=1)]
Text = Annotated[str, Field(min_length=1, max_length=20_000)]
