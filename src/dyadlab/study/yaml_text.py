"""YAML that means what it looks like."""

import logging
import re
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from dyadlab.errors import DyadlabError
from dyadlab.files import decode, read

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000  # with every alias written out
log = logging.getLogger("dyadlab")


class _Loader(yaml.SafeLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._lines = text.split("\n")

    def construct_document(self, node: yaml.Node) -> Any:
        _count_values(node, {})
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        # YAML would keep the last of two equal keys without a word.
        seen = set()
        for key, value in node.value:
            if str(key.value) in seen:
                raise _problem(f"'{key.value}' is set twice", key)
            seen.add(str(key.value))
            self._check_not_cut(value)
        return super().construct_mapping(node, deep)

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        for item in node.value:
            self._check_not_cut(item)
        return super().construct_sequence(node, deep)

    def _check_not_cut(self, node: yaml.Node) -> None:
        """Refuse `player #1`, and warn of `ticket # 7`, since YAML ends unquoted text at a #."""
        if not isinstance(node, yaml.ScalarNode) or node.style or not node.tag.endswith(":str"):
            return
        rest = self._lines[min(node.end_mark.line, len(self._lines) - 1)][node.end_mark.column :]
        cure = "Put the text in quotes, or, if that is a comment, two spaces before it"
        if re.match(r" #\S", rest) and (
            " " in node.value or (node.value.istitle() and rest[2].isdigit())
        ):
            raise _problem(f"YAML would end the text at '{rest.strip()[:20]}'. {cure}", node)
        if rest.startswith(" # ") and " " in node.value:
            line = node.start_mark.line + 1
            log.warning(
                "The text in line %d is read as '%s', up to its #. %s.", line, node.value, cure
            )

    def construct_number(self, node: yaml.ScalarNode) -> int | float | str:
        """Read a plain number, and leave other text to its key.

        YAML itself would read 012 as 10, 4:4 as 244 and 1.10 as 1.1.
        """
        for kind, pattern in ((int, r"-?\d+"), (float, r"-?\d+\.\d+")):
            if re.fullmatch(pattern, node.value):
                number: int | float = kind(node.value)
                return number if str(number) == node.value else node.value
        return str(node.value)


for _tag in ("int", "float", "timestamp"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_number)


def _count_values(node: yaml.Node, counts: dict[yaml.Node, int | None]) -> int:
    """Count the values in a node with its aliases written out. Raises if they are too many."""
    if isinstance(node, yaml.ScalarNode):
        return 1 + len(node.value) // 100
    if node not in counts:
        counts[node] = None
        inner = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        counts[node] = 1 + sum(_count_values(each, counts) for each in inner)
    if (count := counts[node]) is None:
        raise _problem("this value holds an alias of itself", node)
    if count > MAX_VALUES:
        raise _problem(f"with its aliases, this is over {MAX_VALUES:,} values, the limit", node)
    return count


def _problem(text: str, node: yaml.Node) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=node.start_mark)


def parse_yaml(text: str, source: object) -> Any:
    """Parse YAML text. `source` names the text in an error."""
    text = re.sub(
        r"(?m)^[ \t\xa0]+|(?<=:)\xa0|[ \t\xa0]+$",
        lambda blank: blank[0].expandtabs(4).replace("\xa0", " "),
        re.sub(r"\r\n?", "\n", text),
    )
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = ""
        if re.search("block end|not allowed here", str(error.problem)):
            hint = " Text that starts with { or holds ': ' needs quotes."
        raise DyadlabError(f"{source}{line}: {error.problem}.{hint}") from None
    except RecursionError:
        raise DyadlabError(f"{source} is nested too deeply to be read.") from None
    except (yaml.YAMLError, ValueError) as error:
        raise DyadlabError(f"{source} is not YAML: {error}") from None


def read_yaml(path: Path) -> Any:
    if not path.is_file():
        raise DyadlabError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise DyadlabError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config file.")
    return parse_yaml(decode(read(path)), path)
