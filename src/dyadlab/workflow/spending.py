"""What a study has still to ask of servers, in tokens and money."""

from collections import defaultdict
from dataclasses import astuple

from dyadlab.engines.server.kept import KeptReplies
from dyadlab.engines.server.ledger import Usage
from dyadlab.experiments.store import Store
from dyadlab.stages import stages_of
from dyadlab.stages.stage import Job
from dyadlab.study.study import Study


def still_to_buy(study: Study) -> dict[tuple[str, str], Usage]:
    """Estimate the usage of each stage and served model, without what is stored or kept."""
    totals: dict[tuple[str, str], Usage] = defaultdict(Usage)
    for stage in stages_of(study):
        for job in stage.jobs(study):
            for name, usage in _left_of(job).items():
                totals[stage.name, name] += usage
    for (_, name), usage in totals.items():
        if price := study.catalogue.models[name].price:
            usage.cost = price.of(usage.prompt_tokens, usage.generated_tokens)
    return totals


def _left_of(job: Job) -> dict[str, Usage]:
    if not job.rehearsal or job.result.is_current():
        return {}
    store = Store(job.result.digest)
    if (dyads := job.result.dyads - len(store.units)) <= 0:
        return {}
    usages = job.rehearsal.usage(dyads)
    for name, completion in KeptReplies([store.folder]):
        if name in usages:
            usages[name].add(completion.tokens, times=-1)
    return {name: Usage(*(max(0, n) for n in astuple(usage))) for name, usage in usages.items()}
