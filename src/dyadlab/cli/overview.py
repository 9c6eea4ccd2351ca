"""`dyadlab check` before a long run, and `dyadlab status` during one."""

from collections import Counter
from math import ceil
from typing import TYPE_CHECKING

from dyadlab.cli.options import ConfigFiles, Overrides, load_study
from dyadlab.cli.printing import print_table
from dyadlab.money import money
from dyadlab.study.study import Study

if TYPE_CHECKING:
    from dyadlab.engines.server.ledger import Usage

_USAGE = ("Requests", "Tokens in", "Tokens out", "Cost")
_STATES = ("done", "running", "failed", "waiting")


def check(configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """Validate a study, say whether the GPU will be used, and estimate hours, money and memory."""
    from dyadlab.importing.joining import joined
    from dyadlab.models.locations import local_models
    from dyadlab.stages import STAGES, stages_of
    from dyadlab.workflow import preflight
    from dyadlab.workflow.devices import devices

    study = load_study(configfile, config)
    for path in configfile or []:
        preflight.check_readable(path)
    stages = stages_of(study)
    preflight.check_study(study, stages)
    unchecked = preflight.check_models(study)
    names = ", ".join(stage.name for stage in stages)
    print(f"The study '{study.name}' is valid: {len(study.grid)} cells; stages: {names}.")
    for name, entry in joined(study).items():
        print(f"Imported as {name}:", *entry.summary, *entry.notes, sep="\n  ")
    for stage in (STAGES[name] for name in study.config.stages if STAGES[name] not in stages):
        print(f"Skipped: {stage.skip_reason(study)}")
    _print_departures(study)
    print("Not checked:", *(f"- {text}" for text in unchecked), "", sep="\n")
    is_served = any(model.url for cell in study.cells for model in cell.models.values())
    if local_models(study) or not is_served:
        _print_workload(study)
    if is_served:
        _print_estimate(study)
    print("", *preflight.disk(study), *devices(study), sep="\n")


def _print_departures(study: Study) -> None:
    from dyadlab.registration.departures import departures
    from dyadlab.registration.document import plan_path, read_plan
    from dyadlab.registration.plan import Plan

    if registered := read_plan(study):
        lines = [f"- {text}" for _, text in departures(registered.plan, Plan.of(study))]
        state = f"departs from {plan_path(study)}:" if lines else f"follows {plan_path(study)}."
        print(f"It {state}", *lines, sep="\n")


def _print_workload(study: Study) -> None:
    from dyadlab.workflow.workload import workload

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
                f"{w.core_hours:,.2f}",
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


def _print_estimate(study: Study) -> None:
    from dyadlab.engines.server.ledger import ledger_of
    from dyadlab.workflow.spending import still_to_buy

    usages = still_to_buy(study)
    print_table(
        ["Stage", "Model", *_USAGE],
        ([stage, name, *_usage_row(study, name, usage)] for (stage, name), usage in usages.items()),
    )
    print("Estimates for served models, without the replies that are in results/store.")
    cost = sum(usage.cost for usage in usages.values())
    if cost:
        print(f"What is left to do will cost about {money(cost)}.")
    if budget := study.config.budget:
        left = budget - ledger_of(study).spent()
        outlook = ", so expect the study to stop early" if cost > left else ""
        print(f"Of the budget of {money(budget)}, {money(max(0, left))} is left{outlook}.")


def _print_spending(study: Study) -> None:
    from dyadlab.engines.server.ledger import ledger_of

    ledger = ledger_of(study)
    if counted := ledger.counted():
        rows = ([name, *_usage_row(study, name, usage)] for name, usage in counted.items())
        print_table(["Model", *_USAGE], rows)
    if (lost := ledger.uncounted()).requests:
        cost = f" They cost at most {money(lost.cost)}." if lost.cost else ""
        print(f"Requests that were sent and brought no count of tokens: {lost.requests:,}.{cost}")
    if ledger.budget:
        print(f"Spent: {money(ledger.spent())} of the budget of {money(ledger.budget)}.")


def _usage_row(study: Study, name: str, usage: "Usage") -> list[object]:
    model = study.catalogue.models.get(name)
    is_priced = usage.cost or (model and model.price)
    counts = usage.requests, usage.prompt_tokens, usage.generated_tokens
    return [*map(round, counts), money(usage.cost) if is_priced else "no price"]


def status(configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """Show how far the model jobs have come, what servers have used, and if the report is old."""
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
    _print_spending(study)
    if stale := outdated(study):
        print(
            f"{len(stale)} files in {study.report} don't match this config. Run `snakemake report`."
        )
