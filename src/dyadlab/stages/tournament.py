"""A sweep over the opponent. Its cells are the behavioural stage's."""

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.tables.tournament import analyze_tournament
from dyadlab.reporting.section import FigureEntry
from dyadlab.reporting.sections.tournament.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, played_turns
from dyadlab.stages.stage import Stage, Tables
from dyadlab.study.study import Study

_NO_OPPONENTS = "`tournament` needs a `sweep` over opponent."


def analyze(study: Study, estimator: Estimator) -> Tables:
    return analyze_tournament(played_turns(study), study.sweep, estimator.settings)


TOURNAMENT = Stage(
    name="tournament",
    title="Tournament",
    results=BEHAVIOUR.results,
    skip_reason=lambda study: None if "opponent" in study.config.sweep else _NO_OPPONENTS,
    analyze=analyze,
    tables=("tournament",),
    latex={},
    figures={
        "tournament": FigureEntry(
            "The tournament's payoffs",
            "What the player of each row earns a round against the opponent of each column, "
            "averaged over contexts. Darker is more, within a panel. tournament.csv has the "
            "intervals and the total scores.",
        )
    },
    signs="Players are ranked by their payoff a round. The order is not tested.",
    findings=findings,
    methods=methods,
)
