"""For notebooks: load turns, compute effects, draw a figure."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.dyads import agents, annotate, dyads, split_arms
from dyadlab.analysis.effects import compare
from dyadlab.analysis.resampling import Resampler
from dyadlab.analysis.tables import Report
from dyadlab.errors import DyadlabError
from dyadlab.importing.trajectories import expand, load_trajectories
from dyadlab.reporting.drawing import draw
from dyadlab.results import CELL, DECISION
from dyadlab.study.config import Analysis
from dyadlab.study.sources import Source, Sources

Names = str | int | Sequence[str | int]  # several in one string are split at commas


def load_turns(
    *paths: str | Path,
    columns: Mapping[str, Names] | None = None,
    actions: Names | None = None,
    treatments: Mapping[str, Names] | None = None,
) -> pl.DataFrame:
    """A study's turns, as in `load_turns("results/demo")`, or those of any file that
    `dyadlab analyze` reads, with the same options."""
    if not paths:
        raise DyadlabError("load_turns needs a study's folder, or files.")
    files = expand([Path(path) for path in paths])
    labels = None if actions is None else _list(actions)
    loaded = load_trajectories(files, _lists(columns), labels, _lists(treatments))
    for note in loaded.notes:
        warnings.warn(note, stacklevel=2)
    return loaded.turns


def compute_effects(
    turns: pl.DataFrame,
    *,
    resamples: int = 10_000,
    alpha: float = 0.05,
    test: Literal["permutation", "bootstrap"] = "permutation",
    seed: int = 0,
) -> pl.DataFrame:
    """The table of effects.csv, for turns from `load_turns` or a part of them."""
    if absent := [name for name in [*CELL, *DECISION, "action"] if name not in turns.columns]:
        raise DyadlabError(f"The turns have no column '{absent[0]}'. Get them from load_turns.")
    if not set(turns["action"].unique()) <= {"A", "B"}:
        raise DyadlabError("Every action must be 'A' or 'B'. Get the turns from load_turns.")
    if turns.select(*CELL, *DECISION).is_duplicated().any():
        raise DyadlabError("A round of a dyad and seat is there twice. Give dyads their own ids.")
    given = {"resamples": resamples, "alpha": alpha, "test": test}
    settings = Sources([Source("compute_effects", given)]).validate(Analysis, given)
    return compare(split_arms(dyads(agents(annotate(turns)))), Resampler(settings, seed)).effects


def draw_figure(name: str, report: str | Path) -> Figure:
    """A figure from a report's tables, as in `draw_figure("heatmap", "reports/demo")`."""
    return draw(name, Report(Path(report)))


def _list(names: Names) -> list[str]:
    return str(names).split(",") if isinstance(names, str | int) else list(map(str, names))


def _lists(given: Mapping[str, Names] | None) -> dict[str, list[str]]:
    return {key: _list(names) for key, names in (given or {}).items()}
