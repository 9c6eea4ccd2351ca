"""Strategy estimation. Its cells are the behavioural stage's."""

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.tables.strategies import analyze_strategies
from dyadlab.reporting.section import FigureEntry
from dyadlab.reporting.sections.strategies.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, all_turns
from dyadlab.stages.stage import Parts, Questions, Stage, Tables, lacks_two_by_two


def analyze_turns(parts: Parts, estimator: Estimator, asked: Questions) -> Tables | None:
    tables = analyze_strategies(parts, asked.strategies, estimator)
    return tables if len(tables["strategies"]) else None


STRATEGIES = Stage(
    name="strategies",
    title="Strategies",
    results=BEHAVIOUR.results,
    analyze=lambda study, estimator: analyze_strategies(
        all_turns(study), study.catalogue.strategies, estimator
    ),
    analyze_turns=analyze_turns,
    skip_reason=lambda study: lacks_two_by_two("strategies", study),
    tables=("strategies",),
    latex={},
    figures={
        "strategies": FigureEntry(
            "Estimated shares of strategies",
            "In percent of subjects, averaged over contexts; strategies.csv has the intervals. "
            "Where the histories can't tell strategies apart, each shows ≤ their joint share. The "
            "tremble is the percentage of choices that go against the strategy.",
        )
    },
    signs="Shares are estimated among the candidate strategies alone. A high tremble means that "
    "none of them fits well.",
    findings=findings,
    methods=methods,
)
