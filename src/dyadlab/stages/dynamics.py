"""How play unfolds within a match. Its cells are the behavioural stage's."""

from dyadlab.analysis.tables.dynamics import analyze_dynamics
from dyadlab.reporting.section import FigureEntry
from dyadlab.reporting.sections.dynamics.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, all_turns
from dyadlab.stages.stage import Stage

_DESCRIPTIVE = "Averaged over contexts, with 95% intervals. This figure makes no test."

DYNAMICS = Stage(
    name="dynamics",
    title="Dynamics",
    results=BEHAVIOUR.results,
    analyze=lambda study, estimator: analyze_dynamics(all_turns(study), estimator.settings),
    analyze_turns=lambda parts, estimator, _: analyze_dynamics(parts, estimator.settings),
    tables=("rounds", "seats", "responses"),
    latex={},
    figures={
        "rounds": FigureEntry(
            "Each arm's {measure} by round",
            "Where matches differ in length, late rounds rest on few dyads; rounds.csv has the "
            f"counts. {_DESCRIPTIVE}",
        ),
        "seats": FigureEntry("Each arm's {measure} by seat", _DESCRIPTIVE),
        "responses": FigureEntry(
            "The rate of A after each outcome",
            "An outcome has the agent's own action first, and no mark if it arose in fewer than "
            f"two dyads. {_DESCRIPTIVE}",
        ),
    },
    signs="These describe play, and make no test. They are averaged over the cells that have "
    "every treatment.",
    findings=findings,
    methods=methods,
)
