"""The behavioural study: play every cell, and compare each treatment with silent play."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate, groupby

import polars as pl

from dyadlab.analysis.behaviour import analyze_behaviour
from dyadlab.analysis.payoffs import best_total
from dyadlab.analysis.resampling import Resampler
from dyadlab.analysis.thoughts import about_thoughts
from dyadlab.analysis.warnings import Warnings, abridged, warnings_table
from dyadlab.experiments.identity import cell_digest
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.simulate import simulate
from dyadlab.reporting.findings.behaviour import findings, methods
from dyadlab.reporting.section import FigureEntry, LatexTable
from dyadlab.stages.costs import play_cost
from dyadlab.stages.play_checks import check_play
from dyadlab.stages.stage import Job, Stage, Tables, not_in_study, playing_engine
from dyadlab.study.cell import CellName
from dyadlab.study.study import Study

_TURNS_AT_ONCE = 200_000


@cache  # every stage asks, and a digest takes milliseconds
def played(study: Study, name: CellName) -> ResultFile:
    if name not in study:
        raise not_in_study(name)
    cell = study.cell(name)
    path = study.results / "cells" / f"{name}.parquet"
    return ResultFile(path, cell_digest(cell), cell.settings.dyads)


def simulate_job(study: Study, *names: str) -> Job:
    name = CellName(*names)
    result, cell = played(study, name), study.cell(name)
    return Job(
        "simulate",
        result,
        partial(simulate, result, cell, checks_labels=not study.config.synthetic),
        playing_engine(study),
        play_cost([cell], result.dyads),
        in_every_context=lambda: (simulate_job(study, *n) for n in study.in_every_context(name)),
    )


def played_turns(study: Study) -> Iterator[pl.DataFrame]:
    """Every cell's turns, some whole cells at a time."""
    sizes = (2 * cell.settings.dyads * cell.settings.rounds for cell in study.cells)
    parts = (total // _TURNS_AT_ONCE for total in accumulate(sizes))
    games = study.catalogue.games
    for _, group in groupby(zip(parts, study.grid), lambda pair: pair[0]):
        cells = (
            played(study, name).read()[0].with_columns(best_total(games[name.game]))
            for _, name in group
        )
        yield pl.concat(cells, how="diagonal_relaxed")


def analyze(study: Study, resampler: Resampler) -> Tables:
    tables = analyze_behaviour(played_turns(study), resampler)
    if any(study.settings(variant).reasoning != "none" for variant in study.variants):
        tables["behaviour_warnings"].extend(warnings_table(about_thoughts(played_turns(study))))
    tables["behaviour_warnings"].extend(warnings_table(_about_design(study)))
    return tables


def _about_design(study: Study) -> Warnings:
    """What the settings, which the turns don't show, mean for the numbers."""
    settings = {variant: study.settings(variant) for variant in study.variants}
    scripted = [name for name in study.config.models if name in study.catalogue.strategies]
    if 0 < len(scripted) < len(study.config.models):
        yield (
            "strategies",
            f"Whatever is pooled over models includes scripted play ({abridged(scripted)}), which "
            "no message or context can change. Quote the rows by model.",
        )
    if noisy := abridged(variant for variant, own in settings.items() if own.noise):
        yield (
            "noise",
            f"Actions were flipped at random in {noisy}. Measures use the action that was played, "
            "so noise by itself adds switching and trembles, and breaks promises.",
        )
    pools = len({name[1:4] for name in study.grid}) > 1
    if pools and any(own.continuation for own in settings.values()):
        yield (
            "random endings",
            "Every cell has the same match lengths, so a pooled interval holds for these lengths. "
            "If play depends on a match's length, another seed may fall outside it.",
        )


BEHAVIOUR = Stage(
    name="behaviour",
    title="Behaviour",
    rules={"simulate": simulate_job},
    jobs=lambda study: (simulate_job(study, *name) for name in study.grid),
    results=lambda study: (played(study, name) for name in study.grid),
    check=check_play,
    analyze=analyze,
    analyze_turns=lambda parts, resampler, _: analyze_behaviour(parts, resampler),
    optional=False,
    tables=(
        *("arms", "levels", "effects", "outcomes", "cycling"),
        *("errors", "sensitivity", "penalty", "transcripts"),
    ),
    other_files=("about.json",),
    latex={
        "effects": LatexTable(
            "model game context treatment silent treated effect q verdict",
            "Silent minus treated switching, in percentage points with 95% intervals.",
        ),
        "errors": LatexTable("model game context treatment dyad round reply", "Unusable answers."),
    },
    figures={
        "switching": FigureEntry(
            "Each arm's {measure} by game and model",
            "Averaged over the contexts in which every arm has data. Lines are 95% bootstrap "
            "intervals; a narrow one hides behind its mark. This figure makes no test.",
        ),
        "heatmap": FigureEntry(
            "The effect in every cell",
            "Silent minus treated {measure}. Only effects that pass the correction are coloured "
            "and starred: blue where the treatment lowers it, and red where it raises it.",
        ),
        "raster": FigureEntry(
            "Actions by agent and round",
            "Each strip is a dyad and each row in it an agent; rounds run from left to right. "
            "Solid runs are persistence, and stripes or checks are alternation. These are the "
            "first dyads of each context, not a selection.",
        ),
        "outcomes": FigureEntry(
            "Outcomes and payoffs",
            "What agents play and earn, averaged over models and contexts, with 95% bootstrap "
            "intervals; outcomes.csv has the tests. Excess switching is what remains beyond "
            "independent draws at the same rate of A.",
        ),
    },
    signs="An effect is silent minus treated, so a positive one means that the treatment lowers "
    "{measure}.",
    findings=findings,
    methods=methods,
)
