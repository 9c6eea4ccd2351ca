from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.inference.pooling import ALL
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import Row, in_sentence, level, listing

REGIONS = ("Prisoner's Dilemma", "Snowdrift", "Stag Hunt", "Harmony")
MOST_PLANES = 12


def planes(report: Report) -> list[pl.DataFrame]:
    """Return the leading measure over each plane: one for each setting, model, game and arm."""
    table = report["plane"].filter(pl.col("model") != ALL, context=ALL, measure=report.measure.name)
    return table.partition_by("setting", "model", "game", "treatment")


def plane_title(report: Report, row: Row) -> str:
    names = [report.title(axis, row[axis]) for axis in ("model", "treatment")]
    if row["region"] is None:  # otherwise the payoffs have made it another game
        names.insert(1, report.title("game", row["game"]))
    return ", ".join(filter(None, [*names, row["setting"]]))


def findings(report: Report) -> Iterator[str]:
    measure = report.measure
    for tiles in planes(report)[:MOST_PLANES]:
        lowest, highest = (level(value, measure) for value in tiles["value"].sort()[[0, -1]])
        means = dict(tiles.group_by("region").agg(pl.mean("value")).iter_rows())
        text = f"{in_sentence(measure.title)} ran from {lowest} to {highest}"
        if regions := [
            f"{level(means[name], measure)} in {name}" for name in REGIONS if name in means
        ]:
            text += f". Its mean over the games was {listing(regions)}"
        yield f"{plane_title(report, tiles.row(0, named=True))}: {text}."


def methods(report: Report) -> Iterator[str]:
    yield "Each game of the plane was played by its own dyads."
