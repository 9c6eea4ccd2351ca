"""Beliefs: what agents expect of each other, with and without the others' messages."""

from dyadlab.analysis.tables.beliefs import analyze_beliefs
from dyadlab.experiments.beliefs import ANSWERS, ask_beliefs
from dyadlab.reporting.section import FigureEntry
from dyadlab.reporting.sections.beliefs.findings import findings, methods
from dyadlab.stages.questioning import Questioner
from dyadlab.stages.stage import Stage

_ASKING = Questioner("beliefs", "elicit", ask_beliefs, ANSWERS, lambda _: ["question_belief"])
BELIEFS = Stage(
    name="beliefs",
    title="Beliefs",
    rules={"elicit": _ASKING.job},
    jobs=_ASKING.jobs,
    results=_ASKING.results,
    optional=False,  # its own key turns it on
    skip_reason=_ASKING.skip_reason,
    analyze=lambda study, estimator: analyze_beliefs(
        _ASKING.answers(study), _ASKING.cells(study), estimator
    ),
    tables=("beliefs", "belief_effects"),
    latex={},
    figures={
        "beliefs": FigureEntry(
            "What agents expect, and how right they are",
            "Left: what agents expect another seat to choose, beside what it chose. Middle: their "
            "Brier score, beside that of always expecting the arm's base rate; lower is better. "
            "Right: how often their own action is a best reply to their belief. Lines are 95% "
            "intervals.",
        )
    },
    signs="A Brier score is 0 for a certain and right belief, and 1 for a certain and wrong one.",
    findings=findings,
    methods=methods,
)
