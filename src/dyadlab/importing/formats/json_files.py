"""JSON and JSON Lines. A nested value is named by its dotted path, as in `history.left`."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.files import decode
from dyadlab.importing.options import ROLES, Options, is_telling
from dyadlab.importing.table import NEST, ROW, Table, json_text, key

MAX_DEPTH = 50
_TOO_DEEP = f"it is nested over {MAX_DEPTH} levels deep, the limit"
_SPACE = re.compile(r"[\s\ufeff]*")
_NUMBERED = re.compile(r"(\D*)(\d{1,9})(\D*)")
Fields = dict[str, Any]


def read_json(path: Path, options: Options) -> Table:
    paths, number = _Paths(options), 1
    columns: dict[str, list[str | None]] = {}
    numbers: list[int] = []
    depths: list[int] = []
    try:
        for number, record in _records(decode(path.read_bytes()), paths):
            if not isinstance(record, dict):
                raise ValueError("not a JSON object")
            for depth, fields in paths.rows({"": record}, {}):
                for name, value in fields.items():
                    column = columns.setdefault(name, [])
                    column += [*[None] * (len(numbers) - len(column)), value]
                numbers.append(number)
                depths.append(depth)
    except json.JSONDecodeError as error:
        raise DyadlabError(
            f"{path}, row {error.lineno}: not a JSON object ({error.msg})."
        ) from None
    except (ValueError, RecursionError) as error:
        cause = _TOO_DEEP if isinstance(error, RecursionError) else error
        raise DyadlabError(f"{path}, row {number}: {cause}.") from None
    padded = {
        name: column + [None] * (len(numbers) - len(column)) for name, column in columns.items()
    }
    cells = pl.DataFrame(padded, dict.fromkeys(padded, pl.String))
    cells = pl.DataFrame([pl.Series(ROW, numbers, pl.UInt32), *cells])
    # A row that stops short of the innermost list is a match without rounds.
    played = cells.filter(pl.Series(depths, dtype=pl.Int64) == max(depths, default=0))
    lists = [name for name in paths.lists if any(a.startswith(name) for a in options.action_names)]
    prefixes = [*sorted(lists, key=len, reverse=True), ""]
    return Table("JSON", played.lazy(), paths.names, prefixes, skipped=len(cells) - len(played))


def _records(text: str, paths: "_Paths") -> Iterator[tuple[int, Any]]:
    """Yield each value with its line, or each item of a lone array or object with its number."""
    decoder, line, counted, end = json.JSONDecoder(), 1, 0, 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        is_first = end == 0
        value, end = decoder.raw_decode(text, start)
        line, counted = line + text.count("\n", counted, start), start
        if is_first and _SPACE.fullmatch(text, end):
            items = value if isinstance(value, list) else paths.keyed("", value) or [value]
            yield from enumerate(items, 1)
        else:
            yield line, value


class _Paths:
    """Flattens records. A list that the user's paths lead through gives a row for each item."""

    def __init__(self, options: Options) -> None:
        self.options, self.nests = options, count()
        self.wanted = {n for role in ROLES for names in options.candidates(role) for n in names}
        self.stems, self.action_stems = _stems(self.wanted), _stems(options.action_names)
        self.has_patterns = any("*" in name for name in self.wanted)
        self.names: dict[str, str] = {}  # every path met
        self.lists: set[str] = set()  # those that gave rows, each with a final dot

    def rows(
        self, nodes: Fields, inherited: Fields, depth: int = 0
    ) -> Iterator[tuple[int, Fields]]:
        fields: Fields = dict(inherited)
        lists: dict[str, list[Any]] = {}
        for path, node in nodes.items():
            self._flatten(path, self._by_position(path, node), fields, lists, is_item=True)
        if not self.action_stems & lists.keys():
            # Lists beside a list of actions are lists too, with an item for each round.
            for path, items in lists.items():
                rows = [row for item in items for _, row in self.rows({path: item}, {})]
                names = {name for row in rows for name in row}
                fields |= {name: json_text([row.get(name) for row in rows]) for name in names}
            yield depth, fields
            return
        if len(set(map(len, lists.values()))) > 1:
            raise ValueError(f"the lists {' and '.join(lists)} differ in length")
        self.lists.update(f"{path}." for path in lists)
        fields[NEST] = str(next(self.nests))
        for together in zip(*lists.values()):
            yield from self.rows(dict(zip(lists, together)), fields, depth + 1)

    def keyed(self, path: str, node: Any) -> list[Fields]:
        """Return the entries of an object with a key for each round or match, as in {"r1": …}."""
        if not isinstance(node, dict) or self._has_actions(path, node):
            return []
        entries = {name: entry for name, entry in node.items() if isinstance(entry, dict)}
        playing = [name for name in entries if self._has_actions(path, entries[name])]
        one_seat = len(self.options.candidates("action")[0]) == 1
        if not playing or (len(playing) == 2 and one_seat):  # then the keys may be the players
            return []
        shared = {name: value for name, value in node.items() if name not in entries}
        matches = {name: m for name in entries if (m := _NUMBERED.fullmatch(name))}
        like = matches[playing[0]].group(1, 3) if playing[0] in matches else None
        numbered = {int(m[2]): name for name, m in matches.items() if m.group(1, 3) == like}
        if not set(numbered.values()) >= set(playing):
            return [shared | entry for entry in entries.values()]
        # By number, since a program that sorts keys puts r10 before r2.
        are_rounds = bool(path) and path in {
            n.rpartition(".")[0] for n in self.options.action_names
        }
        span = range(min(numbered), max(numbered) + 1)
        # A missing round keeps its place, as a gap. Numbers far apart don't count rounds.
        has_gaps = self.options.rounds_in_order and not path and len(span) < 2 * len(numbered)
        return [
            shared | ({"round": n} if are_rounds else {}) | entries.get(numbered.get(n), {})
            for n in (span if has_gaps else sorted(numbered))
        ]

    def _has_actions(self, path: str, node: Fields) -> bool:
        paths = {_join(path, name) for name in node}
        return bool(paths & self.action_stems or paths & self.options.action_names)

    def _by_position(self, path: str, item: Any) -> Any:
        """Give a round that is written ["C", "D"] the fields 0 and 1."""
        if isinstance(item, list) and len(item) != self.options.players:
            raise ValueError(f"an item of '{path}' is a list, but not one move for each player")
        return dict(enumerate(item)) if isinstance(item, list) else item

    def _flatten(
        self, path: str, node: Any, fields: Fields, lists: Fields, is_item: bool = False
    ) -> None:
        if path.count(".") >= MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        is_stem = path in self.stems
        is_wanted = path in self.wanted or path.rpartition(".")[2] in self.wanted
        if is_stem and not is_item:
            node = self.keyed(path, node) or node
        if is_stem and isinstance(node, list):
            by_index = {f"{path}.0", f"{path}.1"} & (self.wanted | self.stems)
            if by_index and not any(isinstance(item, list) for item in node):
                self._flatten(path, dict(enumerate(node)), fields, lists)
            elif node:
                lists[path] = node
        elif isinstance(node, dict) and (is_stem or not is_wanted):
            for name, value in node.items():
                self._flatten(_join(path, name), value, fields, lists)
        elif path and node is not None:
            self.names[path] = path
            if is_wanted or self.options.other_columns or is_telling(path) or self.has_patterns:
                fields[path] = json_text(node)


def _stems(names: set[str]) -> set[str]:
    return {name[:index] for name in names for index, mark in enumerate(name) if mark == "."}


@lru_cache(maxsize=10_000)
def _join(path: str, name: str | int) -> str:
    step = key(json_text(name)) or "unnamed"
    return f"{path}.{step}" if path else step
