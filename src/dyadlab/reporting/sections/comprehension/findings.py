from collections.abc import Iterator

from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import level, model_of, with_interval

TOPICS = {"payoffs": "its payoffs", "history": "the history", "score": "its score"}


def findings(report: Report) -> Iterator[str]:
    for of_model in report["comprehension"].filter(game="all").partition_by("variant", "model"):
        parts = (
            f"{with_interval(row, 'accuracy', signed=False)}% on {TOPICS[row['topic']]} (a blind "
            f"guess gets {level(row['guessing'])}; {level(row['unreadable'])} gave no one answer)"
            for row in of_model.iter_rows(named=True)
        )
        yield f"{model_of(report, of_model.row(0, named=True))} scored {'; '.join(parts)}."


def methods(report: Report) -> Iterator[str]:
    yield (
        "For the comprehension check, recorded agents were asked, as their last round opened, "
        "for up to four payoffs, up to two past choices of another seat, and their total score. "
        "Each question was put by itself and answered greedily, and none entered play."
    )
