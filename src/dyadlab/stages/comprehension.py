"""The comprehension check: can a model read the game that it played?"""

from collections.abc import Iterator
from functools import partial

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.tables.comprehension import analyze_comprehension
from dyadlab.engines.server.ledger import ledger_of
from dyadlab.experiments.comprehension import ask_recordings, check_comprehension
from dyadlab.experiments.estimate import Rehearsal
from dyadlab.experiments.result_files import ResultFile
from dyadlab.files import digest
from dyadlab.game.comprehension import ANSWER_TOKENS
from dyadlab.models.locations import ModelFiles
from dyadlab.reporting.sections.comprehension.findings import findings, methods
from dyadlab.stages.behaviour import played
from dyadlab.stages.costs import scoring_cost
from dyadlab.stages.stage import Job, Stage, Tables, not_in_study, playing_engine, playing_group
from dyadlab.study.cell import CellName
from dyadlab.study.study import Study

_NOT_ASKED = "`comprehension` needs a model, and dyads to ask: `comprehension: {dyads: 4}`."


def _is_asked(study: Study, name: CellName) -> bool:
    chosen = study.config.comprehension
    return (
        bool(chosen.dyads)
        and name.variant in chosen.variants
        and name.model in study.catalogue.models
    )


def _cells(study: Study) -> list[CellName]:
    return [name for name in study.grid if _is_asked(study, name)]


def ask_job(study: Study, *names: str) -> Job:
    if not _is_asked(study, name := CellName(*names)):
        raise not_in_study("comprehension", name)
    source, cell = played(study, name), study.cell(name)
    phrases = {key: text for key, text in cell.wording.prompts if key.startswith("question_")}
    result = ResultFile(
        study.results / "comprehension" / f"{name}.parquet",
        digest(
            "comprehension", source.digest, phrases, max(ANSWER_TOKENS, cell.settings.action_tokens)
        ),
        min(study.config.comprehension.dyads, source.dyads),
        (source,),
    )
    cost = scoring_cost([cell], result.dyads, passes=2)
    cost = cost._replace(models=[ModelFiles(name.model, cell.models[name.model])])
    work = partial(check_comprehension, result, cell)
    return Job(
        "ask",
        result,
        work,
        playing_engine(study),
        cost,
        group=playing_group(cell),
        ledger=ledger_of(study),
        rehearsal=Rehearsal(cell, ask_recordings),
    )


def jobs(study: Study) -> Iterator[Job]:
    return (ask_job(study, *name) for name in _cells(study))


def analyze(study: Study, _: Estimator) -> Tables:
    answers = pl.concat((job.result.read()[0] for job in jobs(study)), how="diagonal_relaxed")
    return analyze_comprehension(answers, _cells(study))


COMPREHENSION = Stage(
    name="comprehension",
    title="Comprehension",
    rules={"ask": ask_job},
    jobs=jobs,
    results=lambda study: (job.result for job in jobs(study)),
    optional=False,  # its own key turns it on
    skip_reason=lambda study: None if _cells(study) else _NOT_ASKED,
    analyze=analyze,
    tables=("comprehension", "comprehension_transcripts"),
    latex={},
    figures={},
    signs="The share of questions answered rightly. A blind guess always gives a cell's commonest "
    "right answer.",
    findings=findings,
    methods=methods,
)
