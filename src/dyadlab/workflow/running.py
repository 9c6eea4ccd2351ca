"""Running one job in its own process, with its share of the machine."""

import os
from functools import cache

from dyadlab.engines.cgroup import usable_cores
from dyadlab.engines.memory import Machine
from dyadlab.stages.stage import Job
from dyadlab.study.config import Runtime
from dyadlab.workflow.gpus import GpuPlace, usable_gpus

_SPINS = 1000


def run_job(
    job: Job, runtime: Runtime, threads: int, memory_mb: int, gpus: int, local: bool
) -> None:
    """A job for which a scheduler was asked for a GPU insists on using it."""
    # OpenMP reads this when an engine loads. By default an idle thread spins for milliseconds,
    # on a core that a competing job needs.
    os.environ.setdefault("GOMP_SPINCOUNT", str(_SPINS))
    device = "gpu" if gpus and runtime.device == "auto" else runtime.device
    threads = min(threads, usable_cores())  # `--cores all` counts past a container's quota
    # Outside a scheduler the job's memory is only an estimate, not a limit.
    machine = Machine(device, threads, memory_mb if "SLURM_JOB_ID" in os.environ else None)
    if local and shares_gpus(job, runtime):
        place = GpuPlace(usable_gpus(), job.remaining_cost().seconds(job.engine, gpu=True))
        wait = cache(lambda: place.wait_for(job.cost.gpu_bytes(job.holds_sixteen_bits(runtime))))
        machine = machine._replace(wait_for_gpu=wait)
    job.run(runtime, machine)


def shares_gpus(job: Job, runtime: Runtime) -> bool:
    return bool(job.weights and runtime.device != "cpu" and usable_gpus())
