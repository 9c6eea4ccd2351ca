"""Building blocks of the config's models: strict about mistakes, lenient about spelling."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from dyadlab.errors import unknown

MOST_SEATS = 16
PAIRS = ("AA", "AB", "BA", "BB")
# {word}, or {{word}}, which stands for the text {word}.
PLACEHOLDER = re.compile(r"\{(\{\w+\}|\w+)\}")
# What looks like one: not \boxed{A}, {0} or JSON.
_MEANT_AS_PLACEHOLDER = re.compile(r"(?<![\w{])\{( *[^\W\d][\w .-]*)\}")
IN_EVERY_PHRASE = ("name", "partner", "first", "second", "rounds")
AS_STORED = "as stored"  # a validation context: an earlier release accepted this text
LONGEST_NAME = 60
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
                raise ValueError(cls._unknown_key(str(key)))
        return data

    @classmethod
    def _unknown_key(cls, key: str) -> str:
        """Say which key may be meant. It may lie one level down, as `temperature` does."""
        groups = {
            n: f.default for n, f in cls.model_fields.items() if isinstance(f.default, Frozen)
        }
        places = {inner: name for name, group in groups.items() for inner, _ in group}
        for inner in get_close_matches(key, [*cls.model_fields, *places], n=1):
            if inner not in cls.model_fields:
                return f"unknown key '{key}'. Did you mean `{places[inner]}: {{{inner}: ...}}`?"
        return unknown("key", key, cls.model_fields)


class Entry(Frozen):
    """Something that is defined under a name, in resources/ or under `define:`."""

    title: str | None = None


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("needs a number, not true or false")
    return value


def _safe_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]*", name) or len(name) > LONGEST_NAME:
        raise ValueError(
            f"'{name}' can't be a name, since names become folders. "
            f"Use up to {LONGEST_NAME} letters, digits, '_', '-' and '.'"
        )
    if name.casefold() in ("all", "store"):
        raise ValueError(f"the name '{name}' is reserved. Choose another")
    return name


def listed(value: Any) -> Any:
    """Let `games: harmony` stand for `games: [harmony]`."""
    return value if isinstance(value, list | tuple) else [value]


def _distinct(values: tuple[T, ...]) -> tuple[T, ...]:
    seen: dict[object, T] = {}
    for value in values:
        folded = value.casefold() if isinstance(value, str) else value
        if folded in seen and seen[folded] == value:
            raise ValueError(f"lists '{value}' twice")
        if folded in seen:  # they would be one folder on many disks, and one name in `analyze`
            raise ValueError(f"'{seen[folded]}' and '{value}' differ only in case. Rename one")
        seen[folded] = value
    return values


def misplaced(text: str, valid: Sequence[str]) -> str | None:
    """Say what is wrong if a text has an unknown {placeholder}. Any other braces are just text."""
    for word in _MEANT_AS_PLACEHOLDER.findall(text):
        if word not in valid:
            problem = unknown("placeholder", word, valid, listed=True)
            return f"{problem} For the braces themselves, write {{{{{word}}}}}"
    return None


def placeholders(*needed: str, optional: tuple[str, ...] = ()) -> AfterValidator:
    """Refuse a missing or unknown {placeholder}."""

    def check(text: str, info: ValidationInfo) -> str:
        if info.context == AS_STORED:
            return text
        if problem := misplaced(text, [*IN_EVERY_PHRASE, *needed, *optional]):
            raise ValueError(problem)
        for word in needed:
            if word not in PLACEHOLDER.findall(text):
                raise ValueError(f"needs the placeholder {{{word}}}")
        return text

    return AfterValidator(check)


def _as_it_stands(text: str, info: ValidationInfo) -> str:
    if info.context != AS_STORED and (placeholder := _MEANT_AS_PLACEHOLDER.search(text)):
        raise ValueError(f"is shown as it stands, so {placeholder[0]} would not be filled in")
    return text


def _whole_from_text(value: Any) -> Any:
    """Read a whole number that is written with an exponent, such as 1.0e+4."""
    exponent = isinstance(value, str) and re.fullmatch(r"\d+\.?\d*[eE]\+?\d", value)
    return float(value) if exponent else value


@dataclass(frozen=True, eq=False)
class DefaultWord:
    word: str
    default: object

    def __call__(self, value: Any) -> Any:
        return self.default if value is None or str(value).lower() == self.word else value


def default_as(word: str, default: object = None) -> BeforeValidator:
    """Let a word stand for the key's default, as the manual writes it: `memory: all`."""
    return BeforeValidator(DefaultWord(word, default))


def complete_table(of: str) -> Callable[[Any], Any]:
    def check(table: Any) -> Any:
        if isinstance(table, dict) and set(table) != set(PAIRS):
            given = ", ".join(map(str, table)) or "none"
            raise ValueError(f"needs {of} for each of AA, AB, BA and BB, but has {given}")
        return table

    return check


Count = Annotated[int, BeforeValidator(_not_bool), BeforeValidator(_whole_from_text)]
Number = Annotated[float, BeforeValidator(_not_bool)]
Probability = Annotated[Number, Field(ge=0, le=1)]
Name = Annotated[str, AfterValidator(_safe_name)]
Many = Annotated[tuple[T, ...], BeforeValidator(listed), AfterValidator(_distinct)]
Some = Annotated[Many[T], Field(min_length=1)]
Text = Annotated[str, Field(min_length=1, max_length=20_000)]
Verbatim = Annotated[Text, AfterValidator(_as_it_stands)]
Prose = Annotated[Text, placeholders()]
SeatCount = Annotated[Count, Field(ge=2, le=MOST_SEATS)]
BySeat = Annotated[
    tuple[T, ...], BeforeValidator(listed), Field(min_length=1, max_length=MOST_SEATS)
]


def of_seat(by_seat: Sequence[T], seat: int) -> T:
    """Return a seat's entry. The last entry stands for all further seats."""
    return by_seat[min(seat, len(by_seat) - 1)]
