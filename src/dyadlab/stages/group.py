"""Doing a group's jobs in one process, so that a model is loaded once and batches are full."""

import logging
from collections.abc import Hashable, Sequence
from contextlib import ExitStack, suppress

from dyadlab.engines.memory import Machine
from dyadlab.errors import DyadlabError
from dyadlab.experiments.runner import Runner, largest_batch
from dyadlab.experiments.status import running
from dyadlab.stages.costs import Cost
from dyadlab.stages.stage import Job
from dyadlab.study.config import Runtime

log = logging.getLogger("dyadlab")


def batches(jobs: Sequence[Job], runtime: Runtime, gpu: bool) -> list[list[Job]]:
    """Return the jobs in their order, but with each in the last batch of its kind, if it fits.

    Cells share only on a GPU. A CPU gains little, and there a cell's rows stay the same to the
    last bit whatever other cells the study holds.
    """
    room = largest_batch(runtime.batch_size, gpu) if gpu else 0
    made: list[list[Job]] = []
    last_of: dict[Hashable, list[Job]] = {}
    for job in jobs:
        batch = last_of.get(job.sharing.kind) if job.sharing else None
        if batch and sum(each.sharing.dyads for each in (*batch, job) if each.sharing) <= room:
            batch.append(job)
            continue
        made.append([job])
        if job.sharing:
            last_of[job.sharing.kind] = made[-1]
    return made


def run_group(
    jobs: Sequence[Job], runtime: Runtime, machine: Machine, gpu: bool, keep_going: bool = False
) -> None:
    """Make the jobs' results in turn. With `keep_going`, a failure holds up only what needs it."""
    if not jobs:
        return
    leader = next((job for job in jobs if job.engine), jobs[0])
    runner = leader.runner(runtime, machine)
    for batch in batches(jobs, runtime, gpu):
        if len(ready := [job for job in batch if _is_ready(job)]) > 1:
            _share(ready, runner)
        for job in filter(_is_ready, ready):
            try:
                with running(job.result):
                    job.work(runner)
            except DyadlabError as error:
                if not keep_going:
                    raise
                log.warning("%s failed: %s", job.result.path, error)


def _is_ready(job: Job) -> bool:
    """Say whether the result is still to be made, and its sources are there."""
    return not job.result.is_current() and all(each.is_current() for each in job.result.sources)


def _share(jobs: Sequence[Job], runner: Runner) -> None:
    """Fill the jobs' stores in shared batches."""
    shares = [job.sharing for job in jobs if job.sharing]
    with ExitStack() as notes:
        for job in jobs:
            notes.enter_context(running(job.result))
        # After a failure each job works alone, so the error is reported for the one that causes it.
        with suppress(DyadlabError):
            shares[0].work([share.item for share in shares], runner)


def joint_cost(batch: Sequence[Job]) -> Cost:
    """Return what is left to do of jobs that share their batches."""
    costs = [job.remaining_cost() for job in batch]
    tokens, left = sum(c.tokens for c in costs), sum(c.tokens_left for c in costs)
    joint = costs[0]._replace(tokens=tokens, left=left / (tokens or 1))
    if batch[0].sharing and not batch[0].sharing.dyads:
        return joint._replace(arms=sum(cost.arms for cost in costs))
    return joint._replace(dyads=sum(cost.dyads for cost in costs))
