"""The contrasts that the researcher declares. Their cells are the behavioural stage's."""

from collections.abc import Sequence

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.measures import check_measure, find_measure
from dyadlab.analysis.tables.declared import check_contrasts, compare_levels
from dyadlab.analysis.tables.warnings import warnings_table
from dyadlab.errors import DyadlabError
from dyadlab.importing.joining import all_cells
from dyadlab.registration.departures import statuses
from dyadlab.registration.document import read_plan
from dyadlab.registration.plan import Plan, Test
from dyadlab.reporting.section import FigureEntry, LatexTable
from dyadlab.reporting.sections.contrasts.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, all_turns
from dyadlab.stages.stage import Parts, Stage, Tables
from dyadlab.study.questions import Contrast
from dyadlab.study.study import Study

_NONE = "There is no contrast to report. Declare some under `contrasts`."


def analyze(parts: Parts, contrasts: Sequence[Contrast], estimator: Estimator) -> Tables:
    names = {each.measure or estimator.settings.measure for each in contrasts}
    arms = Arms.of(parts, list(map(find_measure, names)), estimator.settings.failed_dyads)
    table = compare_levels(arms, contrasts, estimator)
    return {"contrasts": table, "contrasts_warnings": warnings_table([])}


def analyze_study(study: Study, estimator: Estimator) -> Tables:
    """Analyse a study's contrasts, and mark each row as planned or not if it has a plan."""
    tables = analyze(all_turns(study), study.config.contrasts, estimator)
    if registered := read_plan(study):
        marks = statuses(registered.plan, Plan.of(study))
        tables["contrasts"] = tables["contrasts"].join(
            marks, Test._fields, "left", maintain_order="left"
        )
    return tables


def check(study: Study) -> None:
    cells = all_cells(study)
    try:
        for question in check_contrasts(study.config.contrasts, cells, study.analysis.measure):
            check_measure(question.measure.name, study.shapes)
    except DyadlabError as error:
        raise study.sources.error(("contrasts",), str(error)) from None


CONTRASTS = Stage(
    name="contrasts",
    title="Contrasts",
    results=BEHAVIOUR.results,
    optional=False,
    skip_reason=lambda study: None if study.config.contrasts else _NONE,
    check=check,
    analyze=analyze_study,
    analyze_turns=lambda parts, estimator, asked: (
        analyze(parts, asked.contrasts, estimator) if asked.contrasts else None
    ),
    tables=("contrasts",),
    latex={
        "contrasts": LatexTable(
            "measure model game context treatment effect q",
            "The first level minus the second, with 95% intervals. Shares are in percentage "
            "points.",
        )
    },
    figures={
        "contrasts": FigureEntry(
            "The declared contrasts",
            "The first level minus the second, pooled over contexts, with 95% intervals. Filled "
            "marks pass the correction within their family. A grey band spans the effects that "
            "are too small to be of interest.",
        )
    },
    signs="A contrast is its first level minus its second.",
    findings=findings,
    methods=methods,
)
