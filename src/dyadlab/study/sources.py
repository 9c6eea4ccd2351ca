"""Merging layers of config, and tracing a bad value back to the file that set it."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from dyadlab.errors import DyadlabError, unknown
from dyadlab.study.yaml_text import read_yaml

T = TypeVar("T")
Key = tuple[str | int, ...]


def merge(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge by Snakemake's rule: mappings merge, and all else replaces."""
    merged = dict(base)
    for key, value in overrides.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge(merged[key], value) if both else value
    return merged


class Source(NamedTuple):
    name: str
    values: Mapping[str, Any]
    root: Key = ()  # where the file's top level sits in the merged config

    @classmethod
    def read(cls, path: Path) -> "Source":
        values = read_yaml(path)
        if not isinstance(values, dict):
            raise DyadlabError(f"{path} is empty, or has no `key: value` lines at its top level.")
        return cls(str(path), values)

    def depth(self, key: Key) -> int:
        """Count how many parts of `key` this source sets."""
        node: Any = self.values
        for depth, part in enumerate(key):
            if not isinstance(node, Mapping) or part not in node:
                return depth
            node = node[part]
        return len(key)


class Sources:
    """Layers of config, the later over the earlier."""

    def __init__(self, layers: Sequence[Source]) -> None:
        self.layers = layers
        self.merged: dict[str, Any] = {}
        for layer in layers:
            self.merged = merge(self.merged, layer.values)

    def error(self, key: Key, problem: str, culprit: Key = ()) -> DyadlabError:
        source = max(reversed(self.layers), key=lambda layer: layer.depth(key + culprit))
        shown = key[len(source.root) :] if source.depth(key) else key
        where = [source.name if source.depth(key + culprit) else "", ".".join(map(str, shown))]
        stop = "" if problem.endswith((".", "?")) else "."
        return DyadlabError(": ".join([*filter(None, where), problem + stop]))

    def check_known(
        self,
        key: Key,
        kind: str,
        names: Iterable[str],
        valid: Collection[str],
        listed: bool = False,
    ) -> None:
        """Refuse the first of the names that isn't valid. With `listed`, say which ones are."""
        for name in names:
            if name not in valid:
                raise self.error(key, unknown(kind, name, valid, listed))

    def validate(self, kind: type[T], value: Any, key: Key = ()) -> T:
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as errors:
            first = errors.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        if first["type"] == "too_short":
            problem = f"needs at least {first['ctx']['min_length']} value(s)"
        elif first["type"] == "too_long":
            problem = f"takes at most {first['ctx']['max_length']} values, not {first['input']}"
        elif first["type"] == "literal_error":
            choices = re.findall(r"'(.*?)'", first["ctx"]["expected"])
            problem = unknown("value", first["input"], choices, listed=True)
        elif first["type"] not in ("value_error", "missing", "string_pattern_mismatch"):
            problem = f"{problem}, not {str(first['input'])[:60]!r}"
        mistyped = re.match(r"unknown key '(.*?)'", problem)
        place = tuple(part for part in first["loc"] if isinstance(part, str))
        raise self.error(key + place, problem, (mistyped[1],) if mistyped else ())


def validated(caller: str, kind: type[T], /, **given: Any) -> T:
    """Check a function's or a command's arguments as the config's keys are checked."""
    return Sources([Source(caller, given)]).validate(kind, given)
