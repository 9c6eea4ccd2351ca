"""The rule `run_model`, which on one machine does the work of all jobs that need one model."""

import json
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from snakemake.io import ancient

from dyadlab.files import digest, write
from dyadlab.stages import JOBS
from dyadlab.stages.stage import Group, Job
from dyadlab.study.cell import CellName
from dyadlab.study.study import Study
from dyadlab.workflow.adapter import SnakemakeRun
from dyadlab.workflow.clock import STATE, fresh_clock
from dyadlab.workflow.gpus import JOBS_PER_GPU, usable_gpus
from dyadlab.workflow.running import shares_gpus


class _Member(NamedTuple):
    job: Job
    group: Group
    wildcards: tuple[str, ...]
    after: list[str]  # files that must be made before it starts


@dataclass
class _LateText:
    """A parameter whose text is made only when a command is.

    Snakemake evaluates parameters before it has settled which jobs to run.
    """

    make: Callable[[], str]

    def __str__(self) -> str:
        return self.make()


class GroupRules:
    def __init__(self, study: Study, run: SnakemakeRun) -> None:
        self._study, self._run, self._runtime = study, run, study.config.engine
        self._folder = STATE / "groups" / study.name
        self.output = f"{self._folder}/{{model}}/{{work}}"
        self._members: dict[str, dict[Path, _Member]] = {}  # by the output of their group's part
        self._part_of: dict[CellName, int] = {}
        self._dealt: Counter[tuple[str, str, str]] = Counter()

    @cached_property
    def _named_results(self) -> list[Path]:
        """The results that the user asked for by their files."""
        paths = (Path(os.path.relpath(name)) for name in self._run.targets)
        return [path for path in paths if path.is_relative_to(self._study.results)]

    @property
    def is_partial(self) -> bool:
        """Whether the run may want only some of a stage's jobs."""
        return bool(self._named_results or self._run.cut_at)

    def group_of(self, job: Job) -> Group | None:
        """Return the group that does this job's work, or None if it works alone."""
        is_all_that_is_asked = (
            self._named_results == [job.result.path] and len(self._run.targets) == 1
        )
        if not (job.group and self._run.is_main and self._run.is_local) or is_all_that_is_asked:
            return None
        if self.is_partial and job.group.sources and not job.result.sources:
            return None  # or it would bring in sources that nobody has asked for
        return job.group

    def join(self, job: Job, group: Group, wildcards: tuple[str, ...], after: list[str]) -> str:
        """Enter a job that is due in its group, and return the file that it must wait for."""
        work = f"{group.work}-{self._part(job, group) + 1}"
        output = self.output.format(model=group.model, work=work)
        member = _Member(job, group, wildcards, after)
        self._members.setdefault(output, {})[job.result.path] = member
        return output

    def _part(self, job: Job, group: Group) -> int:
        """Deal the cells of each treatment out among the GPUs, or among a CPU's sets of threads."""
        if not group.cell:
            return 0
        if group.cell not in self._part_of:
            cpus = max(1, self._run.cores // self._runtime.threads)
            parts = len(usable_gpus()) if shares_gpus(job, self._runtime) else cpus
            # Each treatment starts where the last left off, so that few cells still spread out.
            pile = group.model, group.work, group.cell.treatment
            if pile not in self._dealt:
                self._dealt[pile] = len(self._part_of)
            self._part_of[group.cell] = self._dealt[pile] % parts
            self._dealt[pile] += 1
        return self._part_of[group.cell]

    def _members_of(self, wildcards: Any) -> list[_Member]:
        return list(self._members[self.output.format(**wildcards)].values())

    def inputs(self, wildcards: Any) -> dict[str, list[Any]]:
        first = self._members_of(wildcards)[0]
        return {
            "sources": [str(source.path) for source in first.group.sources],
            "weights": list(first.group.weights),
            "after": ancient(first.after),
            "clock": [fresh_clock()],
        }

    def plan(self, wildcards: Any) -> _LateText:
        """Return the path of the file that lists the group's jobs."""
        return _LateText(partial(self._write_plan, wildcards))

    def _write_plan(self, wildcards: Any) -> str:
        """Write down the members that are left in the finished DAG, and return the file's path."""
        wanted, rules = set(self._run.scheduled_outputs), list(JOBS)
        jobs = [
            (member.job.rule, *member.wildcards)
            for member in self._members_of(wildcards)
            if member.job.result.path in wanted
        ]
        # By rule, which puts sources first, and then so that like follows like.
        jobs.sort(key=lambda job: (rules.index(job[0]), job[1], job[-1].zfill(8), job))
        path = self._folder / f"{digest(jobs)}.json"
        write(path, json.dumps(jobs))
        return str(path)

    def flags(self, _wildcards: Any) -> str:
        return "--keep-going" if self._run.keeps_going else ""

    def threads(self, wildcards: Any) -> int:
        return threads_of(self._leader(wildcards), self._study, self._run)

    def gpu_slots(self, wildcards: Any) -> int:
        return int(shares_gpus(self._leader(wildcards), self._runtime))

    def mem_mb(self, wildcards: Any, attempt: int) -> int:
        job = self._leader(wildcards)
        return job.cost.memory_mb(job.expected_library(gpu=False), False, attempt)

    def _leader(self, wildcards: Any) -> Job:
        """Return the member with the most tokens, whose needs stand for the group's."""
        return max((m.job for m in self._members_of(wildcards)), key=lambda job: job.cost.tokens)


def threads_of(job: Job, study: Study, run: SnakemakeRun) -> int:
    """Return a job's threads. On a GPU PyTorch leaves cores for the jobs that start beside it."""
    runtime = study.config.engine
    on_gpu = run.is_main and run.is_local and shares_gpus(job, runtime)
    if not on_gpu or job.expected_library(gpu=True) == "llama.cpp":
        return runtime.threads
    return max(1, min(runtime.threads, run.cores // (JOBS_PER_GPU * len(usable_gpus()))))
