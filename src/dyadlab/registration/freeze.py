"""Freezing a plan, which is only possible before play."""

from collections.abc import Sequence

from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.store import Store
from dyadlab.registration.document import plan_path, write_plan
from dyadlab.registration.plan import Plan
from dyadlab.registration.prose import prose
from dyadlab.study.study import Study


def freeze(study: Study, cells: Sequence[ResultFile], hypotheses: Sequence[str] = ()) -> str:
    """Write the plan, and return its checksum. `cells` are the files that its turns will go to."""
    if plan_path(study).exists():
        raise DyadlabError(
            f"{plan_path(study)} exists, and was kept. If you have neither registered it nor "
            "begun to play, delete it and plan again."
        )
    if not study.config.contrasts:
        raise DyadlabError(
            "A plan needs a question. Declare at least one in the config, as in "
            "`contrasts: [{measure: rate_a, levels: [talk, silent]}]`."
        )
    for name, cell in zip(study.grid, cells):
        if Store(cell.digest).units or (cell.metadata() or {}).get("digest") == cell.digest:
            raise DyadlabError(
                f"Dyads of {name} have been played, so it is too late for a plan. Treat them as a "
                "pilot, and give the study a new `study` name and `seed`."
            )
    plan = Plan.of(study)
    return write_plan(study, prose(study, plan, hypotheses), plan)
