"""The rule `check_model`, which refuses before any play a model that Experiment 3 can't load."""

from pathlib import Path
from typing import Any

from snakemake.io import ancient

from dyadlab.files import digest
from dyadlab.stages import ACTIVATIONS
from dyadlab.stages.activation_jobs import ActivationJobs
from dyadlab.stages.stage import Job
from dyadlab.study.study import Study
from dyadlab.workflow.adapter import SnakemakeRun
from dyadlab.workflow.clock import STATE
from dyadlab.workflow.group_rules import GroupRules
from dyadlab.workflow.report_rules import ReportRules

_REACH_EXPERIMENT_3 = {"all", "report", "figures", ACTIVATIONS.name}


class ModelChecks:
    output = f"{Path(STATE, 'loadable')}/{{model}}/{{source}}"

    def __init__(
        self, study: Study, run: SnakemakeRun, groups: GroupRules, reports: ReportRules
    ) -> None:
        self._study, self._run, self._groups, self._reports = study, run, groups, reports

    def _captures(self) -> dict[str, Job]:
        """Return for each model the first job of Experiment 3, where that is still to do."""
        captures = {jobs.name[1]: jobs.capture for jobs in ActivationJobs.of(self._study)}
        return {model: job for model, job in captures.items() if not job.result.is_current()}

    def files(self) -> list[str]:
        """Return the checks that this run must pass before it plays."""
        targets = self._run.targets or {"all"}
        is_reached = ACTIVATIONS in self._reports.stages and targets & _REACH_EXPERIMENT_3
        if not is_reached or self._groups.is_partial:
            return []
        return [
            self.output.format(model=model, source=digest(job.weights))
            for model, job in self._captures().items()
        ]

    def inputs(self, wildcards: Any) -> Any:
        return ancient(self._captures()[wildcards.model].weights)
