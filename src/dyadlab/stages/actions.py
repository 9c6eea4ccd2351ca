"""What is chosen in games beyond 2×2. Its cells are the behavioural stage's."""

from dyadlab.analysis.tables.actions import analyze_actions
from dyadlab.reporting.section import FigureEntry
from dyadlab.reporting.sections.actions.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, all_turns
from dyadlab.stages.stage import Stage
from dyadlab.study.study import Study


def skip_reason(study: Study) -> str | None:
    if all(study.game(name.variant, name.game).is_two_by_two for name in study.grid):
        return "`actions` is for games with more than two seats or actions."
    return None


ACTIONS = Stage(
    name="actions",
    title="Actions",
    results=BEHAVIOUR.results,
    skip_reason=skip_reason,
    analyze=lambda study, estimator: analyze_actions(all_turns(study), estimator.settings) or {},
    analyze_turns=lambda parts, estimator, _: analyze_actions(parts, estimator.settings),
    tables=("actions", "action_rounds"),
    latex={},
    figures={
        "action_rounds": FigureEntry(
            "Each move over the rounds",
            "The mean number chosen, or the rate of A, with 95% intervals. Dashed lines mark the "
            "equilibria of one round. This figure makes no test.",
        ),
        "spread": FigureEntry(
            "The spread of actions",
            "The share of choices that each action got, over all rounds. Dashed lines mark the "
            "equilibria of one round. actions.csv has the intervals.",
        ),
    },
    signs="These describe play, and make no test. They are averaged over contexts.",
    findings=findings,
    methods=methods,
)
