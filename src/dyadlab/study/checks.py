"""Refusals of play settings that are each valid, but not together or not with this catalogue."""

from collections.abc import Collection, Iterable, Iterator

from dyadlab.errors import unknown
from dyadlab.study.catalogue import Catalogue
from dyadlab.study.config import Settings
from dyadlab.study.labels import ambiguity, pairs_in


def problems(settings: Settings, catalogue: Catalogue) -> Iterator[tuple[str, str]]:
    """Yield each problem, after the name of the setting that is at fault."""
    by_game = settings.labels if isinstance(settings.labels, dict) else {}
    named: list[tuple[str, str, Iterable[str], Collection[str]]] = [
        ("opponent", "opponent", filter(None, [settings.opponent]), catalogue.players),
        ("labels", "game", by_game, catalogue.games),
        ("framings", "context", settings.framings, catalogue.contexts),
        ("instructions", "treatment", settings.instructions, catalogue.treatments),
    ]
    for key, kind, names, valid in named:
        yield from ((key, unknown(kind, name, valid)) for name in names if name not in valid)
    pairs = (pair for game in by_game or [""] for pair in pairs_in(settings.labels, game))
    yield from (("labels", problem) for pair in pairs if (problem := ambiguity(pair)))
    if settings.continuation and settings.announce_end:
        yield "continuation", "ends matches at random, so `announce_end` can't be true with it"
