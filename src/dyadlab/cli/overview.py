"""`dyadlab check` before a long run, and `dyadlab status` during one."""

from collections import Counter
from math import ceil

from dyadlab.cli.options import ConfigFiles, Overrides, load_study
from dyadlab.cli.printing import print_table

_STATES = ("done", "running", "failed", "waiting")


def check(configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """Validate a study, say whether the GPU will be used, and estimate hours, memory and disk."""
    from dyadlab.stages import STAGES, stages_of
    from dyadlab.workflow import preflight
    from dyadlab.workflow.devices import devices
    from dyadlab.workflow.workload import workload

    study = load_study(configfile, config)
    for path in configfile or []:
        preflight.check_readable(path)
    stages = stages_of(study)
    preflight.check_study(study, stages)
    unchecked = preflight.check_models(study)
    names = ", ".join(stage.name for stage in stages)
    print(f"The study '{study.name}' is valid: {len(study.grid)} cells; stages: {names}.")
    for stage in (STAGES[name] for name in study.config.stages if STAGES[name] not in stages):
        print(f"Skipped: {stage.skip_reason(study)}")
    print("Not checked:", *(f"- {text}" for text in unchecked), "", sep="\n")
    print_table(
        [
            "Stage",
            "Jobs",
            "To run",
            "Tokens",
            "H100 hours",
            "Cluster hours",
            "GPU GB",
            "Core hours",
            "Peak GB",
        ],
        (
            [
                *w[:4],
                f"{w.gpu_hours:,.2f}",
                f"{w.cluster_hours:,.2f}",
                ceil(w.least_gpu_mb / 1000),
                f"{w.core_hours:,.1f}",
                ceil(w.memory_mb / 1000),
            ]
            for w in workload(study)
        ),
    )
    print("Estimates for local models, without the dyads that are in results/store.")
    print(
        "With a GPU: H100 hours on one machine, and on a cluster, where each job loads its model."
    )
    print("GPU GB is the memory for one dyad at a time. More is faster.")
    print("Without one: core hours, and the memory of the largest job.")
    print("", *preflight.disk(study), *devices(study), sep="\n")


def status(configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """Show how many model jobs are done, running, failed or waiting, and if the report is old."""
    from dyadlab.experiments.status import state
    from dyadlab.workflow.preflight import all_jobs
    from dyadlab.workflow.report_parts import outdated

    study = load_study(configfile, config)
    print(study.heading)
    jobs = [(job, *state(job.result)) for job in all_jobs(study)]
    counts = Counter((job.rule, now) for job, now, _ in jobs)
    rules = dict.fromkeys(job.rule for job, _, _ in jobs)
    print_table(
        ["Rule", *map(str.capitalize, _STATES)],
        ([r, *(counts[r, s] for s in _STATES)] for r in rules),
    )
    for job, now, reason in jobs:
        if now in ("running", "failed"):
            print(f"{now}: {job.result.path}")
            if reason:
                print(f"  {reason}")
    if stale := outdated(study):
        print(
            f"{len(stale)} files in {study.report} don't match this config. Run `snakemake report`."
        )
