"""All that is needed only to open the results of earlier releases."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from dyadlab.files import read, write
from dyadlab.game.parsing import CUT_OFF_ERROR, read_choice
from dyadlab.results import SHOWN_LABELS, DamagedFile, Metadata, read_metadata, read_result
from dyadlab.study.config import Settings
from dyadlab.study.sources import merge
from dyadlab.study.study import Study

_OLD_CAP = 10  # rounds, after which a random ending came at the latest
_CAP_NOTE = "capped-at-10.json"
_LATER_KEYS = {
    "settings": Settings().model_dump(mode="json"),
    "model": {"template_options": {}, "request": {}},
}


def with_later_keys(cell: Metadata) -> Metadata:
    """Fill in what an earlier release didn't record of a cell."""
    return merge(_LATER_KEYS, cell)


def parsing_version(block: Metadata, rule: str) -> int:
    """Return the version of the rule that read a block's replies. Early blocks record none."""
    return int(block.get("parsing_versions", {}).get(rule, 1))


def missed_spaced_answers(engine: Metadata) -> bool:
    """Say whether a served block is from the release that didn't count " A" as the label A."""
    return engine.get("device") == "server" and "providers" not in engine


def read_cell(path: Path) -> tuple[pl.DataFrame, Metadata]:
    """Return a played cell's turns as they count today, and its metadata."""
    turns, metadata = read_result(path)
    return with_cut_off_answers_refused(turns, metadata["cell"]["settings"]), metadata


def with_cut_off_answers_refused(turns: pl.DataFrame, settings: Mapping[str, Any]) -> pl.DataFrame:
    """Give an error to each turn whose cut-off reply was scored, though it makes no such choice."""
    if (settings["decoding"], settings["parsing"]) != ("free", "careful"):
        return turns
    chosen = pl.coalesce(name for name in ("intended_action", "action") if name in turns)
    scored = turns.with_row_index().filter("truncated", pl.col("error").is_null())
    refused = [
        index
        for index, reply, action, *labels in scored.select(
            "index", "reply", chosen, *SHOWN_LABELS
        ).iter_rows()
        if read_choice(reply, True, (labels[0], labels[1]), "careful") != action
    ]
    return turns.with_columns(turns["error"].clone().scatter(refused, CUT_OFF_ERROR))


def with_old_caps(study: Study) -> Study:
    """Return the study with a cap of 10 rounds in each variant that was played with that default.

    Today's default cap would make them other cells, and play them again.
    """
    kept = [variant for variant in study.variants if _played_with_old_cap(study, variant)]
    return Study(study.sources.layers, dict.fromkeys(kept, _OLD_CAP)) if kept else study


def note_old_caps(study: Study) -> None:
    """Record those variants beside their cells, which Snakemake may be about to delete."""
    for variant in study.variants:
        folder = study.results / "cells" / variant
        if variant in study.kept_caps and not (folder / _CAP_NOTE).exists():
            write(folder / _CAP_NOTE, json.dumps(_old_play(folder)))


def _played_with_old_cap(study: Study, variant: str) -> bool:
    if not study.has_default_cap(variant):
        return False
    then = _old_play(study.results / "cells" / variant)
    now = {"seed": study.config.seed} | study.settings(variant).model_dump(mode="json")
    free_to_change = {"dyads": None, "context_tokens": None}
    return then | free_to_change == now | {"rounds": _OLD_CAP} | free_to_change


def _old_play(folder: Path) -> Metadata:
    """Return the seed and settings with which an earlier release played a variant, if one did."""
    if (folder / _CAP_NOTE).exists():
        return _LATER_KEYS["settings"] | dict(json.loads(read(folder / _CAP_NOTE)))
    for path in sorted(folder.rglob("*.parquet")):
        try:
            metadata = read_metadata(path)
        except DamagedFile:
            continue
        # Today every block names the study that played it.
        if metadata and any("study" not in block for block in metadata["blocks"]):
            cell = with_later_keys(metadata["cell"])
            return {"seed": cell["seed"], **cell["settings"]}
    return {}
