"""The jobs of a stage that questions recorded dyads, as comprehension and beliefs do."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import polars as pl

from dyadlab.engines.server.ledger import ledger_of
from dyadlab.experiments.estimate import Rehearsal
from dyadlab.experiments.questioning import Ask, question_dyads
from dyadlab.experiments.result_files import ResultFile
from dyadlab.files import digest
from dyadlab.game.comprehension import ANSWER_TOKENS
from dyadlab.models.locations import ModelFiles
from dyadlab.stages.behaviour import played
from dyadlab.stages.costs import scoring_cost
from dyadlab.stages.stage import Job, not_in_study, playing_engine, playing_group
from dyadlab.study.cell import Cell, CellName
from dyadlab.study.study import Study


class Questioner(NamedTuple):
    name: str  # of its stage, of its key in the config, and of its folder of results
    rule: str
    ask: Ask
    schema: pl.Schema  # of its answers
    phrases: Callable[[Cell], list[str]]  # the keys of those that its questions use

    def is_asked(self, study: Study, name: CellName) -> bool:
        chosen = getattr(study.config, self.name)
        is_chosen = chosen.dyads > 0 and name.variant in chosen.variants
        return is_chosen and name.model in study.catalogue.models

    def cells(self, study: Study) -> list[CellName]:
        return [name for name in study.grid if self.is_asked(study, name)]

    def skip_reason(self, study: Study) -> str | None:
        reason = f"`{self.name}` needs a model, and dyads to ask: `{self.name}: {{dyads: 4}}`."
        return None if self.cells(study) else reason

    def job(self, study: Study, *names: str) -> Job:
        if not self.is_asked(study, name := CellName(*names)):
            raise not_in_study(self.name, name)
        source, cell = played(study, name), study.cell(name)
        phrases = {key: getattr(cell.wording.prompts, key) for key in self.phrases(cell)}
        result = ResultFile(
            study.results / self.name / f"{name}.parquet",
            digest(
                self.name, source.digest, phrases, max(ANSWER_TOKENS, cell.settings.action_tokens)
            ),
            min(getattr(study.config, self.name).dyads, source.dyads),
            (source,),
        )
        cost = scoring_cost([cell], result.dyads, study.config.engine, passes=2)
        cost = cost._replace(models=[ModelFiles(name.model, cell.models[name.model])])
        return Job(
            self.rule,
            result,
            partial(question_dyads, result, cell, self.name, self.ask, self.schema),
            playing_engine(study),
            cost,
            group=playing_group(cell),
            ledger=ledger_of(study),
            rehearsal=Rehearsal(cell, self.ask),
        )

    def jobs(self, study: Study) -> Iterator[Job]:
        return (self.job(study, *name) for name in self.cells(study))

    def results(self, study: Study) -> Iterator[ResultFile]:
        return (job.result for job in self.jobs(study))

    def answers(self, study: Study) -> pl.DataFrame:
        return pl.concat(
            (result.read()[0] for result in self.results(study)), how="diagonal_relaxed"
        )
