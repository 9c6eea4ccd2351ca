"""Running a job, or a group of them, in its own process with its share of the machine."""

import os
from collections.abc import Sequence
from functools import cache

from dyadlab.engines.cgroup import usable_cores
from dyadlab.engines.memory import Machine
from dyadlab.stages.group import batches, joint_cost, run_group
from dyadlab.stages.stage import Job
from dyadlab.study.config import Runtime
from dyadlab.workflow.gpus import usable_gpus
from dyadlab.workflow.placing import GpuPlace

_SPINS = 1000


def run_job(
    job: Job, runtime: Runtime, threads: int, memory_mb: int, gpus: int, local: bool
) -> None:
    """Do one job. If a scheduler was asked for a GPU for it, the job insists on using that."""
    device = "gpu" if gpus and runtime.device == "auto" else runtime.device
    machine = _machine(device, threads, memory_mb)
    if local and shares_gpus(job, runtime):
        machine = _placed(machine, [job], runtime)
    job.run(runtime, machine)


def run_jobs(
    jobs: Sequence[Job], runtime: Runtime, threads: int, memory_mb: int, keep_going: bool
) -> None:
    """Do the work of a group on this machine."""
    machine = _machine(runtime.device, threads, memory_mb)
    gpu = any(shares_gpus(job, runtime) for job in jobs)
    if gpu:
        machine = _placed(machine, [job for job in jobs if job.engine], runtime)
    run_group(jobs, runtime, machine, gpu, keep_going)


def shares_gpus(job: Job, runtime: Runtime) -> bool:
    """Say whether the job runs a local model on one of this machine's GPUs."""
    return bool(job.weights and runtime.device != "cpu" and usable_gpus())


def _machine(device: str, threads: int, memory_mb: int) -> Machine:
    # OpenMP reads this when an engine loads. By default an idle thread spins for milliseconds,
    # on a core that a competing job needs.
    os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))
    threads = min(threads, usable_cores())  # `--cores all` counts past a container's quota
    # Outside a scheduler the job's memory is only an estimate, not a limit.
    return Machine(device, threads, memory_mb if "SLURM_JOB_ID" in os.environ else None)


def _placed(machine: Machine, jobs: Sequence[Job], runtime: Runtime) -> Machine:
    """Take a place on a GPU for these jobs, whose engine then waits for room on it."""
    library, sixteen_bits = jobs[0].expected_library(gpu=True), jobs[0].holds_sixteen_bits(runtime)
    costs = [joint_cost(batch) for batch in batches(jobs, runtime, gpu=True)]
    seconds = sum(cost.work_seconds(library, gpu=True) for cost in costs)
    least = 1e6 * max(cost.least_gpu_mb(sixteen_bits) for cost in costs)
    place = GpuPlace(usable_gpus(), seconds, least)
    largest = max(costs, key=lambda cost: cost.cached_tokens)
    return machine._replace(
        wait_for_gpu=cache(lambda: place.wait_for(largest.gpu_bytes(sixteen_bits)))
    )
