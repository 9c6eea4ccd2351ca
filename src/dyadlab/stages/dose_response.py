"""Play along a numeric sweep. Its cells are the behavioural stage's."""

from dyadlab.analysis.tables.dose_response import analyze_dose_response, doses
from dyadlab.reporting.section import FigureEntry
from dyadlab.reporting.sections.dose_response.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, played_turns
from dyadlab.stages.stage import Stage
from dyadlab.study.study import Study
from dyadlab.study.sweep import Point, value_at

_NO_NUMBERS = "`dose_response` needs a `sweep` over numbers, such as sampler.temperature."


def points(study: Study) -> dict[str, Point]:
    """The sweep's, and the baseline's own values of the swept keys."""
    settings = study.settings("baseline").model_dump(mode="json")
    return {"baseline": {key: value_at(settings, key) for key in study.config.sweep}} | study.sweep


DOSE_RESPONSE = Stage(
    name="dose_response",
    title="Dose–response",
    results=BEHAVIOUR.results,
    skip_reason=lambda study: _NO_NUMBERS if doses(points(study)).is_empty() else None,
    analyze=lambda study, estimator: analyze_dose_response(
        played_turns(study), points(study), estimator.settings
    ),
    tables=("dose_response",),
    latex={},
    figures={
        "dose_response": FigureEntry(
            "Each arm's {measure} along the sweep",
            "Averaged over contexts, with 95% intervals. Each faint dot is a dyad, and the dotted "
            "line marks the baseline's value. Lines only join the values that were played, and "
            "this figure makes no test.",
        )
    },
    signs="These describe play. The audit tests each value against the baseline.",
    findings=findings,
    methods=methods,
)
