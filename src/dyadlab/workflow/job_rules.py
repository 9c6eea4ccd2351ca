"""The inputs and resources of the rules that make results."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from snakemake.io import ancient

from dyadlab.errors import exit_on_error
from dyadlab.experiments.result_files import ResultFile
from dyadlab.stages import JOBS
from dyadlab.stages.costs import Cost
from dyadlab.stages.stage import Group, Job
from dyadlab.study.study import Study
from dyadlab.workflow.adapter import SnakemakeRun
from dyadlab.workflow.clock import fresh_clock
from dyadlab.workflow.group_rules import GroupRules, threads_of
from dyadlab.workflow.running import shares_gpus


class JobRules:
    def __init__(
        self, study: Study, run: SnakemakeRun, groups: GroupRules, checks: Callable[[], list[str]]
    ) -> None:
        """Wire up a study's jobs. `checks` gives the files to be made before any model plays."""
        self._study, self._run, self._groups, self._checks = study, run, groups, cache(checks)
        self._job = cache(lambda rule, *names: JOBS[rule](study, *names))
        self._stays_current = cache(self._will_stay_current)

    def _will_stay_current(self, result: ResultFile) -> bool:
        return result.is_current() and all(map(self._stays_current, result.sources))

    def inputs(self, rule: str) -> Callable[[Any], dict[str, list[Any]]]:
        """Return a rule's input function, which has a job rerun by its stamp and not its age."""

        @exit_on_error()
        def inputs_of_job(wildcards: Any) -> dict[str, list[Any]]:
            job: Job = self._job(rule, *wildcards)
            inputs = {"sources": [str(s.path) for s in job.result.sources], "weights": job.weights}
            if not self._run.is_main:
                return inputs
            self._run.leave_reruns_to_stamps()
            if self._stays_current(job.result):
                # Were absent weights listed, fetching them for another job would rerun this one.
                inputs["weights"] = [path for path in job.weights if os.path.exists(path)]
                return {name: ancient(paths) for name, paths in inputs.items()}
            checks = self._checks() if job.engine else []
            if group := self._group_of(job):
                inputs["after"] = [self._groups.join(job, group, tuple(wildcards), checks)]
            elif checks:
                inputs["after"] = ancient(checks)
            return inputs | {"clock": [fresh_clock()]}

        return inputs_of_job

    def _group_of(self, job: Job) -> Group | None:
        """Return the group that does this job's work, and leaves it only its file to write."""
        group = self._groups.group_of(job)
        return group if group and not self._stays_current(job.result) else None

    def _needs_place(self, job: Job) -> bool:
        """Say whether the job itself may run a model beside this machine's other jobs."""
        return self._run.is_main and self._run.is_local and not self._group_of(job)

    def flags(self, rule: str) -> Callable[[Any], str]:
        return lambda wildcards: "--local" if self._needs_place(self._job(rule, *wildcards)) else ""

    def threads(self, rule: str) -> Callable[[Any], int]:
        def threads_of_job(wildcards: Any) -> int:
            job = self._job(rule, *wildcards)
            return 1 if self._group_of(job) else threads_of(job, self._study, self._run)

        return threads_of_job

    def resources(self, rule: str) -> dict[str, int | Callable[..., int]]:
        """Return a rule's resources. Memory and time follow from whether a profile sets `gpu`."""
        engine = self._study.config.engine

        def on_gpu() -> bool:
            return self._run.asks_for_gpu(rule) and engine.device != "cpu"

        def mem_mb(wildcards: Any, attempt: int) -> int:
            job: Job = self._job(rule, *wildcards)
            cost = Cost() if self._group_of(job) else job.cost
            return cost.memory_mb(job.expected_library(on_gpu()), on_gpu(), attempt)

        def runtime(wildcards: Any, threads: int, attempt: int) -> int:
            job: Job = self._job(rule, *wildcards)
            return job.cost.minutes(on_gpu(), threads, attempt)

        def gpu_slots(wildcards: Any) -> int:
            job: Job = self._job(rule, *wildcards)
            return int(self._needs_place(job) and shares_gpus(job, engine))

        return {"mem_mb": mem_mb, "runtime": runtime, "gpu": 0, "gpu_slots": gpu_slots}
