from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import with_interval

TOURNAMENT = ["setting", "game", "treatment"]
_MOST_TOURNAMENTS = 12


def pooled(report: Report) -> pl.DataFrame:
    """Return the rows pooled over contexts. An opponent's name stays text, even a number."""
    return report["tournament"].cast({"opponent": pl.String}).filter(context="all")


def tournament_title(report: Report, rows: pl.DataFrame) -> str:
    return report.titles(rows.row(0, named=True), ("game", "treatment"), rows["setting"][0])


def findings(report: Report) -> Iterator[str]:
    tournaments = (
        pooled(report).filter(opponent="all").drop_nulls("payoff").partition_by(TOURNAMENT)
    )
    for rows in tournaments[:_MOST_TOURNAMENTS]:
        ranked = (
            f"{report.title('model', row['model'])} {with_interval(row, 'payoff', 1, 2, False)}"
            for row in rows.sort("payoff", descending=True, maintain_order=True).to_dicts()
        )
        yield f"{tournament_title(report, rows)}, over all opponents: {'; '.join(ranked)}."
    if len(tournaments) > _MOST_TOURNAMENTS:
        yield f"tournament.csv has all {len(tournaments)} tournaments."


def methods(report: Report) -> Iterator[str]:
    yield (
        "In the tournament a player's payoff is its total in seat 0, divided by the rounds that it "
        "played, with contexts and opponents each weighing equally."
    )
