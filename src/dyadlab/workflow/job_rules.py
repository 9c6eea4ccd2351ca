"""The inputs and resources of the rules that make results."""

import os
from collections.abc import Callable
from functools import cache, cached_property
from pathlib import Path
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
        self._together = cache(self._made_together)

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
            together = self._together(rule, *wildcards)
            if self._follows(rule, wildcards):
                inputs["after"] = [str(together[0].path)]
            elif together:
                inputs["sources"] = sorted({str(s.path) for r in together for s in r.sources})
            return inputs | {"clock": [fresh_clock()]}

        return of

    @property
    def _is_local(self) -> bool:
        return self._run.is_main and self._run.is_local

    def _results_among(self, names: set[str]) -> set[Path]:
        paths = (Path(os.path.relpath(name)) for name in names)
        return {path for path in paths if path.is_relative_to(self._study.results)}

    @cached_property
    def _named(self) -> set[Path]:
        """The results that the user asked for by their files."""
        return self._results_among(self._run.targets)

    @cached_property
    def _may_part_groups(self) -> bool:
        """--until and --omit-from prune jobs after the plan is made, too late to regroup them."""
        return bool(self._run.cut_at & JOBS.keys() or self._results_among(self._run.cut_at))

    def _made_together(self, rule: str, *names: str) -> list[ResultFile]:
        """The siblings that are due, if the job of the first is to do the work of all."""
        if not self._is_local or self._may_part_groups:
            return []
        job, study = self._job(rule, *names), self._study
        # Contexts are joined only if enough jobs remain to keep every GPU busy.
        remaining = len(study.grid) / len(study.config.contexts)
        if self._shares_gpus(job) and remaining >= JOBS_PER_GPU * len(usable_gpus()):
            job = job.across_contexts()
        if self._named and not self._named.issuperset(result.path for result in job.siblings):
            return []  # the rest may not be wanted
        return [result for result in job.siblings if not self._stays_current(result)]

    def _follows(self, rule: str, wildcards: Any) -> bool:
        """Whether another job does this one's work, and leaves it only its file to write."""
        return self._job(rule, *wildcards).result in self._together(rule, *wildcards)[1:]

    def flags(self, rule: str) -> Callable[[Any], str]:
        def of(wildcards: Any) -> str:
            leads = self._together(rule, *wildcards)[:1] == [self._job(rule, *wildcards).result]
            return "--local" * self._is_local + " --joint" * leads

        return of

    def _shares_gpus(self, job: Job) -> bool:
        return self._is_local and shares_gpus(job, self._study.config.engine)

    def threads(self, rule: str) -> Callable[[Any], int]:
        """PyTorch takes seconds to start, so its short jobs leave cores for those next in line."""

        def of(wildcards: Any) -> int:
            job, wanted = self._job(rule, *wildcards), self._study.config.engine.threads
            if self._follows(rule, wildcards):
                return 1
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
            job: Job = self._job(rule, *wildcards)
            return int(self._shares_gpus(job) and not self._follows(rule, wildcards))

        return {"mem_mb": mem_mb, "runtime": runtime, "gpu": 0, "gpu_slots": gpu_slots}
