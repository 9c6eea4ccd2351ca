"""For notebooks: load turns, ask questions of them, draw a figure."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.measures import find_measure, switching
from dyadlab.analysis.report import Report
from dyadlab.analysis.tables.declared import compare_levels
from dyadlab.analysis.tables.effects import effects_on_switching
from dyadlab.analysis.tables.strategies import RESAMPLES, analyze_strategies
from dyadlab.errors import DyadlabError
from dyadlab.importing.formats.files import expand
from dyadlab.importing.options import Options
from dyadlab.importing.trajectories import load_trajectories
from dyadlab.reporting.plotting.drawing import draw
from dyadlab.results import CELL, DECISION, MOVE
from dyadlab.stages import stage_of_figure
from dyadlab.stages.stage import Questions
from dyadlab.study.fields import listed
from dyadlab.study.questions import Analysis, Contrast, FailedDyads, Test
from dyadlab.study.sources import validated
from dyadlab.study.strategy import Strategy

Names = str | int | Sequence[str | int]  # several in one string are split at commas


def load_turns(
    *paths: str | Path,
    columns: Mapping[str, Names | None] | None = None,
    actions: Names | None = None,
    treatments: Mapping[str, Names] | None = None,
    sheet: str | None = None,
    rounds_in_order: bool = False,
    running_totals: bool | None = None,
    both_sides: bool | None = None,
    players: int = 2,
    missing: Names = (),
) -> pl.DataFrame:
    """Read trajectories into one table of turns, as in `load_turns("results/demo")`.

    Args:
        paths: A study's folder under results/, or any files that `dyadlab analyze` reads.
        columns: For each of our columns, the files' name or names for it. None leaves a
            column unused, as in `{"error": None}`.
        actions: The files' labels, with any cooperative one first. For numbers, a range such as
            `"0..20"`, or three numbers or more.
        treatments: For each of our treatments, the files' name or names for it.
        sheet: Which sheet, table, oTree app or R data frame, where a file has several.
        rounds_in_order: The files have no column of rounds, and their rows are in playing order.
        running_totals: Whether payoffs are totals so far. Needed only where they look so.
        both_sides: Whether each match is there twice, once from each side. The same.
        players: How many play in a match.
        missing: The words that mark a missed choice, such as `timeout`.

    Returns:
        A row for each dyad, seat and round, with the columns of docs/formats.md that the files
        have, and then the other columns of files that aren't dyadlab's own. Whatever had to be
        guessed is a Python warning.

    Raises:
        DyadlabError: A file can't be read. The text names the file, the row and the cure.
    """
    if not paths:
        raise DyadlabError("load_turns needs a study's folder, or files.")
    files = expand([Path(path) for path in paths])
    labels = None if actions is None else _list(actions)
    options = Options(
        _lists(columns),
        labels,
        _lists(treatments),
        sheet,
        rounds_in_order,
        running_totals,
        both_sides,
        players,
        _list(missing),
        other_columns=True,
    )
    loaded = load_trajectories(files, options)
    for note in loaded.notes:
        warnings.warn(note, stacklevel=2)
    return loaded.turns


def compute_effects(
    turns: pl.DataFrame,
    *,
    resamples: int = 10_000,
    alpha: float = 0.05,
    test: Test = "welch",
    failed_dyads: FailedDyads = "keep",
    seed: int = 0,
) -> pl.DataFrame:
    """Compare switching in each treatment with silent play, by cell and pooled.

    Args:
        turns: From `load_turns`, or a part of them.
        resamples: How many the bootstrap and the permutation test draw.
        alpha: The false discovery rate of the Benjamini–Hochberg correction.
        test: Welch's t with pseudo-dyads, a permutation test, or the paper's bootstrap.
        failed_dyads: Keep a dyad's rounds before an unusable answer, or drop all of it.
        seed: Of the resampling.

    Returns:
        The table of effects.csv: silent minus treated, as a fraction, with its interval, p, q and
        verdict. A pooled row has `all` as its model, game or context.
    """
    settings = validated(
        "compute_effects",
        Analysis,
        resamples=resamples,
        alpha=alpha,
        test=test,
        failed_dyads=failed_dyads,
    )
    arms = Arms.of([_checked(turns)], [switching], failed_dyads)
    return effects_on_switching(arms, Estimator(settings, seed))


def compare(
    turns: pl.DataFrame,
    *,
    levels: Sequence[str],
    measure: str = "switching",
    factor: str = "treatment",
    across: Mapping[str, Sequence[str]] | None = None,
    smallest_effect: float | None = None,
    resamples: int = 10_000,
    alpha: float = 0.05,
    test: Test = "welch",
    failed_dyads: FailedDyads = "keep",
    seed: int = 0,
) -> pl.DataFrame:
    """Compare two levels of a factor, as in `compare(turns, levels=("talk", "filler"))`.

    Args:
        turns: From `load_turns`, or a part of them.
        levels: The effect is the first minus the second.
        measure: One of those in docs/methods.md, such as `rate_a`.
        factor: `treatment`, `model`, `game`, `context` or `variant`.
        across: A second factor with two levels, as in `{"game": ("harmony", "stag_hunt")}`, for
            the effect at the first of them minus the effect at the second.
        smallest_effect: The smallest effect of interest; for a share, 0.1 is 10 points. A row
            whose effect is shown to be smaller has the verdict `equivalent`.
        resamples, alpha, test, failed_dyads, seed: As in `compute_effects`.

    Returns:
        The table of contrasts.csv: a row for each cell of the other factors, and pooled rows,
        which have `all` as their model, game or context. A row that the turns can't give has the
        verdict `no_data` and a reason.
    """
    contrast = validated(
        "compare",
        Contrast,
        levels=levels,
        measure=measure,
        factor=factor,
        across=dict(across or {}),
        smallest_effect=smallest_effect,
    )
    settings = validated(
        "compare", Analysis, resamples=resamples, alpha=alpha, test=test, failed_dyads=failed_dyads
    )
    arms = Arms.of([_checked(turns)], [find_measure(measure)], failed_dyads)
    return compare_levels(arms, [contrast], Estimator(settings, seed))


def estimate_strategies(
    turns: pl.DataFrame,
    strategies: Sequence[str] | Mapping[str, Mapping[str, Any] | None] | None = None,
    *,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> pl.DataFrame:
    """Estimate the share of each strategy in each arm, by maximum likelihood.

    Args:
        turns: From `load_turns`, or a part of them.
        strategies: Names from resources/strategies.yaml; by default the shipped ones but `random`.
            Or a mapping from names to entries of that form, with None for one defined there.
        resamples: For the intervals. Each is a fit of its own.
        seed: Of the resampling.

    Returns:
        The table of strategies.csv: for each arm and strategy, its `share` with an interval, the
        arm's `tremble` and `log_likelihood`, and in `same_as` any strategies that the histories
        can't tell from it. That, and a poor fit, are also reported as Python warnings.
    """
    name, defined = "estimate_strategies", dict(Questions.defined_here().strategies)
    given: dict[str, Any] = {"resamples": resamples}
    if isinstance(strategies, Mapping):
        defined |= {k: validated(k, Strategy, **v) for k, v in strategies.items() if v is not None}
        strategies = list(strategies)
    if strategies is not None:
        given["strategies"] = listed(strategies)
    estimator = Estimator(validated(name, Analysis, **given), seed)
    tables = analyze_strategies([_checked(turns)], defined, estimator, resamples)
    for warning in tables["strategies_warnings"]["warning"]:
        warnings.warn(warning, stacklevel=2)
    return tables["strategies"]


def draw_figure(name: str, report: str | Path, width: str | None = None) -> Figure:
    """Draw one figure from a report's tables, as in `draw_figure("heatmap", "reports/demo")`.

    Args:
        name: One of the figures in docs/report.md.
        report: A folder that holds tables/, from a study or from `dyadlab analyze`.
        width: `natural`, `one-column` or `two-column`; by default, the report's own.

    Returns:
        A Matplotlib figure, to change or save. Nothing is written.
    """
    return draw(stage_of_figure(name), name, Report(Path(report)), width)


def _checked(turns: pl.DataFrame) -> pl.DataFrame:
    if absent := [name for name in [*CELL, *DECISION, "action"] if name not in turns.columns]:
        raise DyadlabError(f"The turns have no column '{absent[0]}'. Get them from load_turns.")
    if "shape" not in turns and not set(turns["action"].unique()) <= {"A", "B"}:
        raise DyadlabError("Every action must be 'A' or 'B'. Get the turns from load_turns.")
    if (
        turns.select(*CELL, *DECISION, *(name for name in MOVE if name in turns))
        .is_duplicated()
        .any()
    ):
        raise DyadlabError("A round of a dyad and seat is there twice. Give dyads their own ids.")
    return turns


def _list(names: Names) -> list[str]:
    return str(names).split(",") if isinstance(names, str | int) else list(map(str, names))


def _lists(given: Mapping[str, Names | None] | None) -> dict[str, list[str]]:
    return {key: [] if names is None else _list(names) for key, names in (given or {}).items()}
