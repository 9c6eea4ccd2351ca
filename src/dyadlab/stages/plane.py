"""A plane of games: a sweep of two parameters. Its cells are the behavioural stage's."""

from dyadlab.analysis.tables.plane import analyze_plane, axes_of
from dyadlab.reporting.section import FigureEntry
from dyadlab.reporting.sections.plane.findings import findings, methods
from dyadlab.stages.behaviour import BEHAVIOUR, played_turns
from dyadlab.stages.stage import Stage

_NO_PLANE = "`plane` needs a `sweep` over two parameters, such as parameters.AB and parameters.BA."

PLANE = Stage(
    name="plane",
    title="The plane of games",
    results=BEHAVIOUR.results,
    skip_reason=lambda study: _NO_PLANE if len(axes_of(study.sweep)) < 2 else None,
    analyze=lambda study, estimator: analyze_plane(
        played_turns(study, every_measure=True), study.sweep, study.games, estimator.settings
    ),
    tables=("plane",),
    latex={},
    figures={
        "plane": FigureEntry(
            "Each arm's {measure} over the plane of games",
            "Each tile is a game, averaged over contexts. In a 2×2 game, lines part the "
            "Prisoner's Dilemma, Snowdrift, the Stag Hunt and Harmony. plane.csv has every "
            "measure, with intervals. This figure makes no test.",
        )
    },
    signs="These describe play. The audit tests each game against the baseline.",
    findings=findings,
    methods=methods,
)
