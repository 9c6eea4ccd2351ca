"""What is left to do of a study, in tokens, hours and memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dyadlab.engines.libraries import Library
from dyadlab.stages import stages_of
from dyadlab.stages.costs import Cost
from dyadlab.stages.group import batches, joint_cost
from dyadlab.stages.stage import Job
from dyadlab.study.config import Runtime
from dyadlab.study.study import Study


class Workload(NamedTuple):
    """A stage's jobs, and what is left of them."""

    stage: str
    jobs: int
    to_run: int
    tokens: int
    gpu_hours: float  # on one machine with an H100
    cluster_hours: float  # of H100s, summed over jobs
    least_gpu_mb: int  # in which the largest job runs
    core_hours: float
    memory_mb: int  # of the largest job, without a GPU


def workload(study: Study) -> Iterator[Workload]:
    """Yield the workload of each stage that has jobs."""
    runtime, loaded = study.config.engine, set[tuple[str, str]]()
    for stage in stages_of(study):
        if not (jobs := list(stage.jobs(study))):
            continue
        due = [job for job in jobs if not job.result.is_current()]
        costs = [(job, job.remaining_cost()) for job in due]
        gpu_mb = (cost.least_gpu_mb(job.holds_sixteen_bits(runtime)) for job, cost in costs)
        host_mb = (cost.memory_mb(job.expected_library(False), False) for job, cost in costs)
        on_cores = (cost.work_seconds(job.expected_library(False), False) for job, cost in costs)
        alone = (_seconds_alone(cost, job.expected_library(gpu=True)) for job, cost in costs)
        yield Workload(
            stage.name,
            len(jobs),
            len(due),
            tokens=round(sum(cost.tokens_left for _, cost in costs if cost.local_models), -2),
            gpu_hours=_seconds_in_groups(due, runtime, loaded) / 3600,
            cluster_hours=sum(alone) / 3600,
            least_gpu_mb=max(gpu_mb, default=0),
            core_hours=sum(on_cores) / 3600,
            memory_mb=max(host_mb, default=0),
        )


def _seconds_alone(cost: Cost, library: Library | None) -> float:
    """Return a job's time on a cluster's H100, where it loads its model for itself."""
    return cost.start_seconds(library, on_cluster=True) + cost.work_seconds(library, gpu=True)


def _seconds_in_groups(
    jobs: Sequence[Job], runtime: Runtime, loaded: set[tuple[str, str]]
) -> float:
    """Return the time on one H100. `loaded` holds the groups whose start has been counted."""
    seconds = 0.0
    for batch in batches(jobs, runtime, gpu=True):
        group, library = batch[0].group, batch[0].expected_library(gpu=True)
        cost = joint_cost(batch)
        seconds += cost.work_seconds(library, gpu=True)
        if group and (group.model, group.work) not in loaded and cost.start_seconds(library):
            seconds += cost.start_seconds(library)
            loaded.add((group.model, group.work))
    return seconds
