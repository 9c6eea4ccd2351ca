"""Everything that a config can select by name: resources/ plus the config's `define:`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from dyadlab.files import BUNDLED
from dyadlab.study.definitions import (
    Condition,
    Context,
    Game,
    MessagePair,
    Model,
    Prompts,
    Strategy,
    Treatment,
)
from dyadlab.study.fields import Frozen, Name, Text
from dyadlab.study.sources import Source, Sources, read_yaml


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
    fillers: Annotated[tuple[Text, ...], Field(min_length=1)]

    def titles(self) -> dict[str, str]:
        """The readable names that entries give themselves."""
        entries = self.models | self.games | self.contexts | self.treatments | self.conditions
        titles = {name: entry.title for name, entry in entries.items()}
        titles |= {
            name: variant.get("title") or name.replace("-", " ").replace("_", " ").capitalize()
            for name, variant in self.variants.items()
        }
        titles |= {
            "content": "Content: real against dummy text",
            "framing": "Framing: plain against partner's",
        }
        return {name: str(title) for name, title in titles.items() if title}


def resource_sources(folder: Path) -> Iterator[Source]:
    """The shipped resources, then the study folder's own, as if each stood under `define:`."""
    for root in dict.fromkeys([BUNDLED.resolve(), folder.resolve()]):
        for kind in Catalogue.model_fields:
            path = root / "resources" / f"{kind}.yaml"
            if path.exists() and (entries := read_yaml(path)) is not None:
                name = f"resources/{path.name}" if root == folder.resolve() else str(path)
                yield Source(name, {"define": {kind: entries}}, ("define", kind))


def load_catalogue(sources: Sources) -> Catalogue:
    """A later entry replaces an earlier one of its name whole, so that none is half and half."""
    kinds: dict[str, Any] = {}
    for layer in sources.layers:
        for kind, entries in layer.values.get("define", {}).items():
            both = isinstance(entries, dict) and isinstance(kinds.get(kind), dict)
            kinds[kind] = kinds[kind] | entries if both else entries
    return sources.validate(Catalogue, kinds, ("define",))
