from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import Row, baseline, in_sentence, level, listing
from dyadlab.study.games.moves import ONLY_MOVE


def by_model_and_game(table: pl.DataFrame) -> pl.DataFrame:
    return baseline(table).filter(pl.col("model") != ALL, pl.col("game") != ALL, context=ALL)


def findings(report: Report) -> Iterator[str]:
    rounds = by_model_and_game(report["action_rounds"])
    for rows in by_model_and_game(report["actions"]).partition_by(
        "model", "game", "move", "treatment"
    ):
        first = rows.row(0, named=True)
        where = [report.titles(first, ("model", "game", "treatment"))]
        if first["move"] != ONLY_MOVE:
            where.append(f"the move “{first['move']}”")
        top = rows.filter(pl.col("value") > 0).sort("value", descending=True, maintain_order=True)
        shares = (f"{row['action']} ({level(row['value'])})" for row in top.head(3).to_dicts())
        course = rounds.filter(**{axis: first[axis] for axis in ("model", "game", "treatment")})
        of_move = [row for row in course.to_dicts() if _move(row) == first["move"]]
        yield f"{', '.join(where)}: the commonest choices were {listing(shares)}.{_course(of_move)}"


def _move(row: Row) -> str:
    return find_measure(row["measure"]).move or ONLY_MOVE


def _course(rounds: list[dict[str, object]]) -> str:
    """Give the move's measure in the first round, and in the last."""
    if not rounds:
        return ""
    measure = find_measure(str(rounds[0]["measure"]).partition(".")[0])
    ends: dict[object, Row] = {row["round"]: row for row in (rounds[0], rounds[-1])}
    values = (f"{level(row['value'], measure)} in round {number}" for number, row in ends.items())
    return f" The {in_sentence(measure.title)} was {listing(values)}."


def methods(report: Report) -> Iterator[str]:
    yield "Each action's rate is its share of all choices in its move."
