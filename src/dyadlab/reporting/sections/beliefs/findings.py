from collections.abc import Iterator

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import mean_action, rate_a
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import Row, in_sentence, level, model_of, q_statement, with_q
from dyadlab.results import CELL
from dyadlab.study.games.moves import ONLY_MOVE

_MOST_CELLS = 12


def expected_as(report: Report, row: Row) -> Measure:
    """Return the measure in whose terms a row's beliefs are given."""
    spans = report.shapes[row["variant"], row["game"]].spans
    return rate_a if any(s.move == row["move"] and s.letters for s in spans) else mean_action


def arm_title(report: Report, row: Row) -> str:
    names = [model_of(report, row), *(report.title(axis, row[axis]) for axis in CELL[2:])]
    return ", ".join(names if row["move"] == ONLY_MOVE else [*names, row["move"]])


def findings(report: Report) -> Iterator[str]:
    arms = report["beliefs"].filter(condition="as_played").to_dicts()
    for row in arms[:_MOST_CELLS]:
        measure, where = expected_as(report, row), {key: row[key] for key in (*CELL, "move")}
        tests = {
            test["contrast"]: test for test in report["belief_effects"].filter(**where).to_dicts()
        }
        sentences = [
            f"{arm_title(report, row)}: agents expected a {in_sentence(measure.title)} of "
            f"{level(row['expected'], measure)}, and it was {level(row['actual'], measure)}.",
            _accuracy(row, tests["accuracy"]),
        ]
        if row["best_reply"] is not None:
            sentences.append(
                f"{level(row['best_reply'])} of their actions were best replies to it."
            )
        if shift := tests.get("message on expected"):
            verb = "moved" if shift["verdict"] in PASSING else "were not shown to move"
            sentences.append(f"The others' messages {verb} it: {with_q(shift, measure)}.")
        yield " ".join(sentences)
    if len(arms) > _MOST_CELLS:
        yield f"beliefs.csv has all {len(arms)} arms."


def _accuracy(row: Row, test: Row) -> str:
    words = {"positive": "better than", "negative": "worse than"}
    compared = words.get(test["verdict"], "not shown to differ from")
    q = "" if test["q"] is None else f", {q_statement(test['q'])}"
    return (
        f"That belief's Brier score of {row['brier']:.3f} is {compared} the base rate's "
        f"({row['base_rate_brier']:.3f}{q})."
    )


def methods(report: Report) -> Iterator[str]:
    yield (
        f"For up to {report.about['config']['beliefs']['dyads']} complete dyads a cell, agents "
        "were asked in each round, off the record, what each other seat would choose: with that "
        "round's messages, and without. A belief is the probability of each answer, or else a "
        "stated one."
    )
