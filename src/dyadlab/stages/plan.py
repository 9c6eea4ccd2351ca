"""The study beside its registered plan. Its cells are the behavioural stage's."""

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.tables.warnings import warnings_table
from dyadlab.registration.departures import departures, statuses
from dyadlab.registration.document import plan_path, read_plan
from dyadlab.registration.plan import Plan
from dyadlab.reporting.sections.plan.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR
from dyadlab.stages.stage import Stage, Tables
from dyadlab.study.study import Study

_NONE = "The study has no plan. `dyadlab plan` freezes one, before play."


def analyze(study: Study, _estimator: Estimator) -> Tables:
    registered = read_plan(study)
    assert registered  # or the stage is skipped
    now = Plan.of(study)
    rows = list(departures(registered.plan, now))
    return {
        "plan": statuses(registered.plan, now),
        "departures": pl.DataFrame(rows, {"kind": pl.String, "departure": pl.String}, orient="row"),
        "plan_warnings": warnings_table(("departure from the plan", text) for _, text in rows),
    }


def check(study: Study) -> None:
    read_plan(study)


PLAN = Stage(
    name="plan",
    title="Registered plan",
    results=BEHAVIOUR.results,
    optional=False,
    skip_reason=lambda study: None if plan_path(study).exists() else _NONE,
    check=check,
    analyze=analyze,
    tables=("plan", "departures"),
    latex={},
    figures={},
    signs="A result is planned only if its contrast was named before play.",
    findings=findings,
    methods=methods,
)
