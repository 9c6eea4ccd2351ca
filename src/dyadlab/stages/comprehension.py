"""The comprehension check: can a model read the game that it played?"""

from dyadlab.analysis.tables.comprehension import analyze_comprehension
from dyadlab.experiments.comprehension import ANSWERS, ask_recordings
from dyadlab.reporting.sections.comprehension.findings import findings, methods
from dyadlab.stages.questioning import Questioner
from dyadlab.stages.stage import Stage
from dyadlab.study.cell import Cell


def _phrases(cell: Cell) -> list[str]:
    is_pair = cell.game.seats == 2 and cell.game.has_one_move
    return [
        "question_payoff" if is_pair else "question_outcome",
        "question_history",
        "question_score",
    ]


_ASKING = Questioner("comprehension", "ask", ask_recordings, ANSWERS, _phrases)
COMPREHENSION = Stage(
    name="comprehension",
    title="Comprehension",
    rules={"ask": _ASKING.job},
    jobs=_ASKING.jobs,
    results=_ASKING.results,
    optional=False,  # its own key turns it on
    skip_reason=_ASKING.skip_reason,
    analyze=lambda study, _: analyze_comprehension(_ASKING.answers(study), _ASKING.cells(study)),
    tables=("comprehension", "comprehension_transcripts"),
    latex={},
    figures={},
    signs="The share of questions answered rightly. A blind guess always gives a cell's commonest "
    "right answer.",
    findings=findings,
    methods=methods,
)
