"""The behavioural study: play every cell, and compare each treatment with silent play."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate, groupby

import polars as pl

from dyadlab.analysis.measuring.dyads import agents
from dyadlab.analysis.measuring.games import with_cell_facts
from dyadlab.analysis.measuring.measures import all_measures, check_measure, find_measure
from dyadlab.analysis.measuring.turns import annotate
from dyadlab.analysis.tables.behaviour import analyze_behaviour
from dyadlab.engines.server.ledger import ledger_of
from dyadlab.errors import DyadlabError
from dyadlab.experiments.estimate import Rehearsal
from dyadlab.experiments.identity import cell_digest
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.reuse import first_played_by, refuse_reuse
from dyadlab.experiments.simulate import simulate, simulate_together, turns_frame
from dyadlab.importing.joining import joined
from dyadlab.old_results import with_cut_off_answers_refused
from dyadlab.reporting.section import FigureEntry, LatexTable
from dyadlab.reporting.sections.behaviour.findings import findings
from dyadlab.reporting.sections.behaviour.methods import methods
from dyadlab.stages.costs import play_cost
from dyadlab.stages.play_checks import check_play
from dyadlab.stages.stage import Job, Sharing, Stage, not_in_study, playing_engine, playing_group
from dyadlab.study.cell import Cell, CellName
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
        partial(simulate, result, cell, study.config),
        playing_engine(study),
        play_cost([cell], result.dyads, study.config.engine),
        group=playing_group(cell),
        ledger=ledger_of(study),
        rehearsal=Rehearsal(cell),
        sharing=Sharing(
            (name.variant, name.model, name.treatment, cell.players),
            partial(simulate_together, study.config),
            (result, cell),
            result.dyads,
        ),
    )


def check(study: Study) -> None:
    check_play(study)
    joined(study)  # so that a file that can't be read stops the study before it plays
    if own := [each for each in all_measures().values() if each.origin]:
        # Their mistakes show on a table of no turns, and so before any are played.
        agents(annotate(with_cell_facts(turns_frame([]), study.cells[0])), own)
    try:
        check_measure(study.analysis.measure, study.shapes)
    except DyadlabError as error:
        raise study.sources.error(("analysis", "measure"), str(error)) from None
    for name in study.grid:
        refuse_reuse(study.config, name, first_played_by(study, played(study, name)))


def played_turns(study: Study, every_measure: bool = False) -> Iterator[pl.DataFrame]:
    """Yield every cell's turns, some whole cells at a time.

    Regret is slow to work out in a large game, so it is left out unless some question needs it.
    """
    asked = [study.analysis.measure, *(each.measure for each in study.config.contrasts)]
    needs_regret = every_measure or any("regret" in find_measure(n).columns for n in asked if n)

    def turns_of(cell: Cell) -> pl.DataFrame:
        turns = with_cut_off_answers_refused(
            played(study, cell.name).read()[0], dict(cell.settings)
        )
        return with_cell_facts(turns, cell, needs_regret)

    sizes = (len(c.game.choices) * c.settings.dyads * c.settings.rounds for c in study.cells)
    parts = (total // _TURNS_AT_ONCE for total in accumulate(sizes))
    for _, group in groupby(zip(parts, study.cells), lambda pair: pair[0]):
        yield pl.concat((turns_of(cell) for _, cell in group), how="diagonal_relaxed")


def all_turns(study: Study, every_measure: bool = False) -> Iterator[pl.DataFrame]:
    """Yield the turns that were played, and then those that are imported."""
    yield from played_turns(study, every_measure)
    yield from (entry.turns for entry in joined(study).values())


BEHAVIOUR = Stage(
    name="behaviour",
    title="Behaviour",
    rules={"simulate": simulate_job},
    jobs=lambda study: (simulate_job(study, *name) for name in study.grid),
    results=lambda study: (played(study, name) for name in study.grid),
    check=check,
    analyze=lambda study, estimator: analyze_behaviour(
        all_turns(study, every_measure=True), estimator, study.games
    ),
    analyze_turns=lambda parts, estimator, asked: analyze_behaviour(parts, estimator, asked.games),
    optional=False,
    tables=(
        *("arms", "dyads", "levels", "effects", "outcomes", "cycling"),
        *("errors", "sensitivity", "penalty", "transcripts", "equilibria"),
    ),
    other_files=("about.json",),
    latex={
        "effects": LatexTable(
            "model game context treatment silent treated effect q finding",
            "Treated minus {control} {measure}, with 95% intervals. Shares are in percentage "
            "points.",
            {"silent": "Control", "effect": "Change"},
            rows=lambda report: report.effects(report.measure),
        ),
        "errors": LatexTable("model game context treatment dyad round reply", "Unusable answers."),
    },
    figures={
        "switching": FigureEntry(
            "Each arm's {measure}",
            "Each faint dot is a dyad. Marks are means over the contexts in which every arm has "
            "data, and lines their 95% intervals. Any dashed line is an equilibrium of one round. "
            "This figure makes no test.",
        ),
        "heatmap": FigureEntry(
            "The effect in every cell",
            "Treated minus {control} {measure}. Only effects that pass the correction are coloured "
            "and starred: blue where the treatment lowers it, and red where it raises it.",
        ),
        "raster": FigureEntry(
            "Actions by player and round",
            "Each strip is a dyad and each row in it a player, in one move; rounds run from left "
            "to right. Solid runs are persistence, and stripes or checks are alternation. These "
            "are the first dyads of each context, not a selection.",
        ),
        "outcomes": FigureEntry(
            "Outcomes and payoffs",
            "What is played and earned, averaged over cells, with 95% "
            "intervals. Each faint dot is a dyad, and outcomes.csv has the tests. Excess "
            "switching is what remains beyond the same choices in a random order.",
        ),
    },
    signs="A change is treated minus {control}, so a negative one means that the treatment lowers "
    "{measure}.",
    findings=findings,
    methods=methods,
)
