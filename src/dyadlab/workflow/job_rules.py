"""The inputs and resources of the rules that make results."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

from snakemake.io import ancient

from dyadlab.errors import exit_on_error
from dyadlab.experiments.result_files import ResultFile
from dyadlab.stages import JOBS
from dyadlab.stages.stage import Job
from dyadlab.study.study import Study
from dyadlab.workflow.adapter import SnakemakeRun
from dyadlab.workflow.clock import fresh_clock
from dyadlab.workflow.gpus import JOBS_PER_GPU, usable_gpus
from dyadlab.workflow.running import shares_gpus


class JobRules:
    def __init__(self, study: Study, run: SnakemakeRun) -> None:
        self._study, self._run = study, run
        self._job = cache(lambda rule, *names: JOBS[rule](study, *names))
        self._stays_current = cache(self._will_stay_current)

    def _will_stay_current(self, result: ResultFile) -> bool:
        return result.is_current() and all(map(self._stays_current, result.sources))

    def inputs(self, rule: str) -> Callable[[Any], dict[str, list[Any]]]:
        """A result's own stamp decides whether its job reruns, since copying changes ages."""

        @exit_on_error()
        def of(wildcards: Any) -> dict[str, list[Any]]:
            job: Job = self._job(rule, *wildcards)
            inputs = {"sources": [str(s.path) for s in job.result.sources], "weights": job.weights}
            if not self._run.is_main:
                return inputs
            self._run.leave_reruns_to_stamps()
            if self._stays_current(job.result):
                # Were absent weights listed, fetching them for another job would rerun this one.
                inputs["weights"] = [path for path in job.weights if os.path.exists(path)]
                return {name: ancient(paths) for name, paths in inputs.items()}
            # The first sibling that is due does the work of all, so the others wait for it.
            due = [r for r in job.siblings if self._is_joint(job) and not self._stays_current(r)]
            first = [str(result.path) for result in due[:1] if result != job.result]
            return inputs | {"after": first, "clock": [fresh_clock()]}

        return of

    @property
    def _is_local(self) -> bool:
        return self._run.is_main and self._run.is_local

    def _is_joint(self, job: Job) -> bool:
        """Not if the user asked for just some of the siblings' files."""
        asked = {str(result.path) in self._run.targets for result in job.siblings}
        return self._is_local and len(asked) == 1

    def flags(self, rule: str) -> Callable[[Any], str]:
        def of(wildcards: Any) -> str:
            is_joint = self._is_joint(self._job(rule, *wildcards))
            return "--local" * self._is_local + " --joint" * is_joint

        return of

    def _shares_gpus(self, job: Job) -> bool:
        return self._is_local and shares_gpus(job, self._study.config.engine)

    def threads(self, rule: str) -> Callable[[Any], int]:
        """PyTorch takes seconds to start, so its short jobs leave cores for those next in line."""

        def of(wildcards: Any) -> int:
            job, wanted = self._job(rule, *wildcards), self._study.config.engine.threads
            if job.engine == "llama.cpp" or job.siblings or not self._shares_gpus(job):
                return wanted
            return max(1, min(wanted, self._run.cores // (JOBS_PER_GPU * len(usable_gpus()))))

        return of

    def resources(self, rule: str) -> dict[str, int | Callable[..., int]]:
        """A profile sets `gpu`, and memory and time follow from whether it has."""
        device = self._study.config.engine.device

        def on_gpu() -> bool:
            return self._run.asks_for_gpu(rule) and device != "cpu"

        def mem_mb(wildcards: Any, attempt: int) -> int:
            job: Job = self._job(rule, *wildcards)
            return job.cost.memory_mb(job.engine, on_gpu(), attempt)

        def runtime(wildcards: Any, threads: int, attempt: int) -> int:
            job: Job = self._job(rule, *wildcards)
            return job.cost.minutes(on_gpu(), threads, attempt)

        def gpu_slots(wildcards: Any) -> int:
            return int(self._shares_gpus(self._job(rule, *wildcards)))

        return {"mem_mb": mem_mb, "runtime": runtime, "gpu": 0, "gpu_slots": gpu_slots}
