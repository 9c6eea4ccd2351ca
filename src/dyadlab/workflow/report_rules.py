"""The inputs of the rules that make a report, and which stages it covers."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

from dyadlab.errors import DyadlabError, exit_on_error
from dyadlab.stages import BEHAVIOUR, FIGURES, STAGES, stages_of
from dyadlab.stages.stage import Stage
from dyadlab.study.study import Study
from dyadlab.workflow import report_parts
from dyadlab.workflow.adapter import SnakemakeRun
from dyadlab.workflow.clock import fresh_clock
from dyadlab.workflow.report_parts import Part

Inputs = Callable[[Any], list[str]]


class ReportRules:
    def __init__(self, study: Study, run: SnakemakeRun) -> None:
        self._study, self._run = study, run

    @cached_property
    def stages(self) -> list[Stage]:
        """Those that the command asks for, and those that have run.

        So asking for figures never starts an experiment, except in a study with no results at all.
        """
        targets, chosen = self._run.targets, stages_of(self._study)
        figures = {f"figure_{name}": stage.name for name, stage in FIGURES.items()}
        asked = {BEHAVIOUR.name, *(figures.get(target, target) for target in targets)}
        begun = any((self._study.results / "cells").rglob("*.parquet"))
        if not targets or "all" in targets or (not begun and asked & {"figures", "report"}):
            asked |= {stage.name for stage in chosen}
        return [s for s in STAGES.values() if s.name in asked or self._has_run(s, s in chosen)]

    def _has_run(self, stage: Stage, is_chosen: bool) -> bool:
        if not is_chosen:  # it was asked for by name, and counts until the config changes
            return report_parts.has_this_config(self._study, stage)
        # Its tables show that it ran even when the study has grown since.
        analysed = (self._study.report / stage.table_files[0]).exists()
        return analysed or all(result.path.exists() for result in stage.results(self._study))

    def paths(self, files: Iterable[str]) -> list[str]:
        return [str(self._study.report / file) for file in files]

    def _inputs(self, files: list[str], part: Callable[[], Part]) -> list[str]:
        if not self._run.is_main:
            return files
        self._run.leave_reruns_to_stamps()
        return files if part().is_current() else [*files, fresh_clock()]

    def analysis_inputs(self, stage: Stage) -> Inputs:
        @exit_on_error()
        def of(_wildcards: Any) -> list[str]:
            if reason := stage.skip_reason(self._study):
                raise DyadlabError(reason)
            if stage is not BEHAVIOUR:  # which is checked whatever the target
                stage.check(self._study)
            results = [str(result.path) for result in stage.results(self._study)]
            return self._inputs(results, lambda: report_parts.tables(self._study, stage))

        return of

    def figure_inputs(self, name: str) -> Inputs:
        tables, folder = self.paths(report_parts.read_by_figure(name)), self._study.report
        return lambda _: self._inputs(tables, lambda: report_parts.figure(folder, name))

    def files(self, _wildcards: Any) -> list[str]:
        """List the tables and figures of every stage that is covered."""
        return self.paths(file for stage in self.stages for file in stage.files)

    def page_inputs(self, wildcards: Any) -> list[str]:
        return self._inputs(
            self.files(wildcards), lambda: report_parts.page(self._study.report, self.stages)
        )

    def figures(self, _wildcards: Any) -> list[str]:
        return self.paths(
            f for stage in self.stages for f in stage.files if f.startswith("figures")
        )

    def analysis_resources(self) -> dict[str, Callable[..., int]]:
        def turns() -> int:
            return sum(
                len(c.game.choices) * c.settings.dyads * c.settings.rounds
                for c in self._study.cells
            )

        return {
            "mem_mb": lambda _, attempt: (2000 + turns() // 10_000) * attempt,
            "runtime": lambda _, attempt: (15 + turns() // 200_000) * attempt,
        }
