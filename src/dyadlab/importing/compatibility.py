"""dyadlab's own cell files say how they were made, so unlike ones can be kept apart."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from dyadlab.errors import DyadlabError
from dyadlab.old_results import stored_cell
from dyadlab.results import CELL, Metadata, read_metadata
from dyadlab.study.catalogue import Titles

_ALWAYS_SHOWN = ("payoff_intro", "payoff_line", "ending", "round", "outcome", "ask_action")
_WITH_TALK = ("ask_message", "partner_message")


def own_cells(files: Sequence[Path]) -> dict[Path, Metadata]:
    """Return the metadata of the files that are dyadlab's own cells. Raises if one is damaged."""
    by_path = {path: read_metadata(path) for path in files if path.suffix == ".parquet"}
    return {
        path: metadata | {"cell": stored_cell(metadata).model_dump(mode="json")}
        for path, metadata in by_path.items()
        if metadata and "cell" in metadata
    }


def own_titles(cells: Mapping[Path, Metadata]) -> Titles:
    titles: Titles = {"model": {}, "game": {}, "treatment": {}}
    for cell in (metadata["cell"] for metadata in cells.values()):
        for axis in (axis for axis in titles if cell[axis]["title"]):
            titles[axis][cell["name"][CELL.index(axis)].lower()] = cell[axis]["title"]
    return titles


def check_compatible(cells: Mapping[Path, Metadata]) -> None:
    """Refuse cells in which one name stands for two things."""
    meanings: dict[str, tuple[object, Path]] = {}
    paths: dict[str, Path] = {}
    for path, metadata in cells.items():
        if (twin := paths.setdefault(metadata["digest"], path)) != path:
            raise DyadlabError(f"{twin} and {path} hold the same dyads. Leave one out.")
        cell = metadata["cell"]
        variant, model, game, context, treatment = cell["name"]
        settings = {
            k: v for k, v in cell["settings"].items() if k not in ("dyads", "context_tokens")
        }
        speakers = stored_cell(metadata).speakers()
        speaks = bool(speakers)
        size = f" for {cell['game']['seats']} seats" if cell["game"]["seats"] > 2 else ""
        claims = {
            f"the settings of '{variant}'": settings | {"message_tokens": None},
            f"the options of '{model}'": [
                cell["model"].get(k) for k in ("template_options", "request")
            ],
            f"the payoffs of '{game}' in '{variant}'": cell["game"] | {"title": None},
            f"the wording of '{context}'{size}": [cell["framing"], cell["names"]],
            f"the treatment '{treatment}' in '{context}'{size}": cell["treatment"]
            | {"title": None, "group_instructions": None, "speakers": speakers},
            f"the prompts of {variant}/{game}/{context}/{treatment}": metadata["prompts"],
            **{f"the phrase '{key}' in '{context}'": cell["prompts"][key] for key in _ALWAYS_SHOWN},
            **{
                f"the phrase '{key}' in '{context}'": cell["prompts"][key]
                for key in (_WITH_TALK if speaks else ())
            },
            **(
                {f"the message length of '{variant}'": settings["message_tokens"]} if speaks else {}
            ),
            **{f"the weights of '{m}'": w["sha256"] for m, w in metadata["weights"].items()},
        }
        for what, meaning in claims.items():
            first, source = meanings.setdefault(what, (meaning, path))
            if first != meaning:
                raise DyadlabError(
                    f"{source} and {path} differ in {what}, so they can't be pooled. One may be "
                    "left from an earlier config: delete it (the store keeps its dyads)."
                )
