"""Everything that a config can select by name: resources/ plus the config's `define:`."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from dyadlab.files import BUNDLED
from dyadlab.study.definitions import Condition, Context, MessagePair, Prompts, Treatment
from dyadlab.study.fields import Entry, Frozen, Name, Verbatim
from dyadlab.study.games.game import Game
from dyadlab.study.models import Model
from dyadlab.study.sources import Source, Sources
from dyadlab.study.strategy import Strategy
from dyadlab.study.yaml_text import read_yaml

Titles = dict[str, dict[str, str]]  # by axis, then by name


class Catalogue(Frozen):
    models: dict[Name, Model]
    games: dict[Name, Game]
    contexts: dict[Name, Context]
    treatments: dict[Name, Treatment]
    variants: dict[Name, dict[str, Any]]
    strategies: dict[Name, Strategy]
    conditions: dict[Name, Condition]
    message_pairs: dict[Name, MessagePair]
    prompts: Prompts
    fillers: Annotated[tuple[Verbatim, ...], Field(min_length=1)]

    @property
    def players(self) -> dict[str, Model | Strategy]:
        return {**self.strategies, **self.models}

    def entries(self, axis: str) -> Collection[str]:
        """Return the names that an axis may hold. A strategy can stand where a model does."""
        return self.players if axis == "models" else getattr(self, axis)

    def titles(self) -> Titles:
        """Return the readable names that entries give themselves."""
        axes: dict[str, Mapping[str, Entry]] = {
            "model": self.players,
            "game": self.games,
            "context": self.contexts,
            "treatment": self.treatments,
            "condition": self.conditions,
        }
        titles = {
            axis: {n: e.title for n, e in entries.items() if e.title}
            for axis, entries in axes.items()
        }
        titles["variant"] = {
            name: str(variant.get("title") or name.replace("-", " ").replace("_", " ").capitalize())
            for name, variant in self.variants.items()
        }
        titles["condition"] |= {
            "content": "Content: real against dummy text",
            "framing": "Framing: plain against partner's",
        }
        return titles


def resource_sources(folder: Path) -> Iterator[Source]:
    """Yield the shipped resources, then the study folder's, as if each stood under `define:`."""
    for root in dict.fromkeys([BUNDLED.resolve(), folder.resolve()]):
        for kind in Catalogue.model_fields:
            path = root / "resources" / f"{kind}.yaml"
            if path.exists() and (entries := read_yaml(path)) is not None:
                name = f"resources/{path.name}" if root == folder.resolve() else str(path)
                yield Source(name, {"define": {kind: entries}}, ("define", kind))


def merged_definitions(sources: Sources) -> dict[str, Any]:
    """Merge the sources' definitions. A later entry replaces an earlier one of its name whole."""
    kinds: dict[str, Any] = {}
    for layer in sources.layers:
        for kind, entries in layer.values.get("define", {}).items():
            both = isinstance(entries, dict) and isinstance(kinds.get(kind), dict)
            kinds[kind] = kinds[kind] | entries if both else entries
    return kinds


def load_catalogue(sources: Sources) -> Catalogue:
    return sources.validate(Catalogue, merged_definitions(sources), ("define",))
