"""What `engine: {backend: auto}` takes for a job that has dyads to do."""

import logging
from collections.abc import Iterable, Sequence

from dyadlab.engines import libraries
from dyadlab.engines.libraries import TITLES, Library
from dyadlab.errors import DyadlabError
from dyadlab.experiments.store import Store
from dyadlab.models.locations import ModelFiles

log = logging.getLogger("dyadlab")


def begun_on(stores: Iterable[Store]) -> set[Library]:
    """Return the libraries that made these stores' blocks."""
    recorded = {
        engine.get("engine")
        for store in stores
        for block in store.blocks
        for made in block.provenance
        for engine in made["engines"].values()
    }
    return {library for library in TITLES if library in recorded}


def choose_library(
    title: str, models: Sequence[ModelFiles], stores: Iterable[Store], device: str
) -> Library:
    """Return the library on which the work was begun if it can go on, and else the machine's."""
    preferred, begun = libraries.preferred_library(device), begun_on(stores)
    if begun and preferred not in begun:
        (library,) = begun
        obstacle = _obstacle(library, models, device)
        outcome = f"but {obstacle}" if obstacle else "and is finished on it."
        log.warning("%s was begun on %s, %s", title, TITLES[library], outcome)
        return preferred if obstacle else library
    if preferred == "transformers" and (obstacle := _obstacle(preferred, models, device)):
        log.warning("%s goes to llama.cpp, which has no GPU here, since %s", title, obstacle)
        return "llama.cpp"
    return preferred


def _obstacle(library: Library, models: Sequence[ModelFiles], device: str) -> str | None:
    """Say why the library can't run these models here, if it can't."""
    if device == "gpu" and not libraries.uses_gpu(library):
        return f"{TITLES[library]} can't use the GPU that was asked for."
    if library == "transformers":
        from dyadlab.engines.pytorch.loading import check_loadable

        try:
            for files in models:
                check_loadable(files.weights.absolute())
        except DyadlabError as error:
            return str(error)
    return None
