"""All that is needed only to open the results of earlier releases."""

import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import polars as pl

from dyadlab.files import BUNDLED, read, write
from dyadlab.game.parsing import CUT_OFF_ERROR, read_answer
from dyadlab.results import SHOWN_LABELS, DamagedFile, Metadata, read_metadata, read_result
from dyadlab.study.cell import Cell
from dyadlab.study.config import Settings
from dyadlab.study.fields import AS_STORED
from dyadlab.study.games.moves import ONLY_MOVE
from dyadlab.study.sources import merge
from dyadlab.study.study import Study
from dyadlab.study.yaml_text import read_yaml

_OLD_CAP = 10  # rounds, after which a random ending came at the latest
_CAP_NOTE = "capped-at-10.json"
_LATER_SETTINGS = Settings().model_dump(mode="json")
_TWO_CHANCES = pl.when(pl.col("p_a").is_not_null()).then(pl.concat_list("p_a", 1 - pl.col("p_a")))
_HAS_TWO_LABELS = pl.col("action").is_in(["A", "B"]) & (pl.col("move") == ONLY_MOVE)
_HAS_TWO_LABELS &= ~pl.col("presentation").str.contains(" C=", literal=True)
_ONE_MOVE = {"move": pl.lit(ONLY_MOVE), "target": pl.lit(None, pl.Int32)}


def migrated(rows: pl.DataFrame, metadata: Metadata) -> pl.DataFrame:
    """Return a result's rows in today's format. Format 1 had only 2×2 games."""
    if metadata["format_version"] > 1:
        return rows
    if "message_seen" in rows:
        sides = [name for name in ("context", "layer", "arm", "dyad", "round") if name in rows]
        return rows.with_columns(
            **_ONE_MOVE,
            value=pl.lit(None, pl.Int32),
            message_sent=pl.col("message_seen").reverse().over(sides),
            policy=_TWO_CHANCES,
        )
    if "p_a_as_played" in rows:
        return rows.with_columns(
            **_ONE_MOVE,
            options=pl.lit(["A", "B"]),
            policy=_TWO_CHANCES,
            gap=(pl.col("p_a_as_played") - pl.col("p_a_recorded")).abs(),
        )
    return rows


def migrated_cell(cell: Metadata) -> Metadata:
    """Return the record of a cell as today's release would write it."""
    if "opponents" in cell:
        return cell
    kept = {key: value for key, value in cell.items() if key not in ("strategy", "rival")}
    opponent = cell["strategy"] or cell["rival"]
    return kept | {
        "settings": _migrated_settings(cell["settings"]),
        "opponents": {cell["settings"]["opponent"]: opponent} if opponent else {},
        "prompts": _shipped_prompts() | {k: text for k, text in cell["prompts"].items() if text},
    }


def _migrated_settings(settings: Metadata) -> Metadata:
    is_plain = settings["labels"] == [["A", "B"]]
    return merge(_LATER_SETTINGS, settings) | ({"labels": []} if is_plain else {})


@cache
def _shipped_prompts() -> dict[str, str]:
    return dict(read_yaml(BUNDLED / "resources/prompts.yaml"))


def stored_cell(metadata: Metadata) -> Cell:
    """Return the cell that played a result."""
    return Cell.model_validate(migrated_cell(metadata["cell"]), context=AS_STORED)


def parsing_version(block: Metadata, rule: str) -> int:
    """Return the version of the rule that read a block's replies. Early blocks record none."""
    return int(block.get("parsing_versions", {}).get(rule, 1))


def missed_spaced_answers(engine: Metadata) -> bool:
    """Say whether a served block is from the release that didn't count " A" as the label A."""
    return engine.get("device") == "server" and "providers" not in engine


def read_cell(path: Path) -> tuple[pl.DataFrame, Metadata]:
    """Return a played cell's turns as they count today, and its metadata."""
    turns, metadata = read_result(path)
    turns = migrated(turns, metadata)
    return with_cut_off_answers_refused(turns, metadata["cell"]["settings"]), metadata


def with_cut_off_answers_refused(turns: pl.DataFrame, settings: Mapping[str, Any]) -> pl.DataFrame:
    """Give an error to each turn whose cut-off reply was scored, though it makes no such choice."""
    if (settings["decoding"], settings["parsing"]) != ("free", "careful"):
        return turns
    chosen = pl.coalesce(name for name in ("intended_action", "action") if name in turns)
    scored = turns.with_row_index().filter("truncated", pl.col("error").is_null(), _HAS_TWO_LABELS)
    refused = [
        index
        for index, reply, action, *labels in scored.select(
            "index", "reply", chosen, *SHOWN_LABELS
        ).iter_rows()
        if read_answer(reply, True, labels, ("A", "B"), "careful")[0] != action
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


def cap_notes(study: Study) -> list[Path]:
    """List those records, without which a copy of the study would get today's cap."""
    notes = (study.results / "cells" / variant / _CAP_NOTE for variant in study.kept_caps)
    return [note for note in notes if note.exists()]


def _played_with_old_cap(study: Study, variant: str) -> bool:
    if not study.has_default_cap(variant):
        return False
    then = _old_play(study.results / "cells" / variant)
    now = {"seed": study.config.seed} | study.settings(variant).model_dump(mode="json")
    free_to_change = {"dyads": None, "context_tokens": None}
    then, now = (_migrated_settings(settings) if settings else {} for settings in (then, now))
    return then | free_to_change == now | {"rounds": _OLD_CAP} | free_to_change


def _old_play(folder: Path) -> Metadata:
    """Return the seed and settings with which an earlier release played a variant, if one did."""
    if (folder / _CAP_NOTE).exists():
        return dict(json.loads(read(folder / _CAP_NOTE)))
    for path in sorted(folder.rglob("*.parquet")):
        try:
            metadata = read_metadata(path)
        except DamagedFile:
            continue
        # Today every block names the study that played it.
        if metadata and any("study" not in block for block in metadata["blocks"]):
            return {"seed": metadata["cell"]["seed"], **metadata["cell"]["settings"]}
    return {}
