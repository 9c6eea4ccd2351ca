from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.measuring.measures import payoff
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import POOLED, Row, baseline, level, listing


def findings(report: Report) -> Iterator[str]:
    yield from _by_seat(report)
    rounds = baseline(report["rounds"]).filter(measure="rate_a", model="all", **POOLED)
    responses = baseline(report["responses"]).filter(model="all", **POOLED)
    for (treatment,), by_round in rounds.group_by("treatment", maintain_order=True):
        text = f"{report.title('treatment', treatment)}: the rate of A was {_by_round(by_round)}."
        after, cells = responses.filter(treatment=treatment).to_dicts(), by_round["cells"][0]
        if after:
            text += f" It was {listing(_after(row, cells) for row in after)}, own action first."
        yield text


def _by_seat(report: Report) -> Iterator[str]:
    """Give each seat's payoff in the games of several moves, where roles differ."""
    seats = baseline(report["seats"]).filter(
        pl.col("model") != "all", context="all", measure="payoff"
    )
    for rows in seats.filter(pl.col("game") != "all").partition_by("model", "game", "treatment"):
        first = rows.row(0, named=True)
        if not report.shapes[first["variant"], first["game"]].has_one_move:
            where = report.titles(first, ("model", "game", "treatment"))
            paid = (
                f"{level(row['value'], payoff)} in seat {row['seat']}" for row in rows.to_dicts()
            )
            yield f"{where}: the payoff a round was {listing(paid)}."


def _after(row: Row, cells: int) -> str:
    text = f"{level(row['value'])} after {row['after']}"
    return f"{text} (in {row['cells']} of {cells} cells)" if row["cells"] < cells else text


def _by_round(rounds: pl.DataFrame) -> str:
    """Give the rate in the first round, and in the last that half of the dyads reached."""
    first = rounds.row(0, named=True)
    last = rounds.filter(2 * pl.col("n") >= first["n"], cells=first["cells"]).row(-1, named=True)
    text = f"{level(first['value'])} in round {first['round']}"
    if last != first:
        text += f" and {level(last['value'])} in round {last['round']}"
    if last["n"] < first["n"]:
        text += f", which {last['n']:,} of {first['n']:,} dyads reached"
    return text


def methods(report: Report) -> Iterator[str]:
    yield "Rates by round, by seat and after an outcome are taken over the turns that have them."
