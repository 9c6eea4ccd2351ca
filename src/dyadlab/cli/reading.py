"""The options by which `analyze` and `power` name trajectories, and ask about them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dyadlab.cli.options import assignments
from dyadlab.study.questions import Contrast
from dyadlab.study.sources import validated
from dyadlab.study.yaml_text import parse_yaml

if TYPE_CHECKING:
    from dyadlab.importing.trajectories import Trajectories

Files = Annotated[
    list[Path],
    typer.Argument(
        help="CSV, TSV, Excel, JSON, Parquet, oTree, z-Tree, Stata, SPSS or R files, a folder "
        "of them, or a study's folder under results/."
    ),
]
Columns = Annotated[
    list[str] | None,
    typer.Option(
        metavar="OURS=THEIRS",
        help="Name a column: round=period, or action=p1,p2 for both players in one row. "
        "With no name, as in error=, the column is left unused.",
    ),
]
Actions = Annotated[
    str | None,
    typer.Option(
        metavar="A,B", help="The labels, with any cooperative one first, or numbers: 0..20."
    ),
]
Treatments = Annotated[
    list[str] | None, typer.Option(metavar="OURS=THEIRS", help="Rename an arm: silent=control.")
]
Sheet = Annotated[
    str | None,
    typer.Option(help="Which sheet, table, oTree app or R data frame, where there are several."),
]
RoundsInOrder = Annotated[
    bool, typer.Option("--rounds-in-order", help="No column has the round: rows are in order.")
]
RunningTotals = Annotated[
    bool | None, typer.Option(help="Whether payoffs are totals so far.", show_default=False)
]
BothSides = Annotated[
    bool | None,
    typer.Option(
        help="Whether each match is there twice, once from each side.", show_default=False
    ),
]
Players = Annotated[int, typer.Option(help="How many play in a match.")]
Missing = Annotated[
    list[str] | None, typer.Option(metavar="WORD", help="A word that marks a missed choice.")
]
Measure = Annotated[
    str | None,
    typer.Option(help="The one to lead with. Default: switching, or mean_action for numbers."),
]
CONTRAST_HELP = (
    "Two treatments, as in talk,filler, or a contrast as the config has it: "
    "'{factor: model, levels: [One, Other]}'."
)


def read(
    files: list[Path],
    columns: list[str] | None,
    actions: str | None,
    treatments: list[str] | None,
    sheet: str | None,
    rounds_in_order: bool,
    running_totals: bool | None,
    both_sides: bool | None,
    players: int,
    missing: list[str] | None,
) -> "Trajectories":
    from dyadlab.importing.formats.files import expand
    from dyadlab.importing.options import Options
    from dyadlab.importing.trajectories import load_trajectories

    labels = None if actions is None else actions.split(",")
    roles, arms = _lists(columns, "--column"), _lists(treatments, "--treatment")
    options = Options(
        roles,
        labels,
        arms,
        sheet,
        rounds_in_order,
        running_totals,
        both_sides,
        players,
        missing or (),
    )
    return load_trajectories(expand(files), options)


def parse_contrast(text: str) -> Contrast:
    entry = parse_yaml(text, "--contrast") if "{" in text else None
    given = entry if isinstance(entry, dict) else {"levels": text.split(",")}
    return validated("--contrast", Contrast, **{str(key): value for key, value in given.items()})


def _lists(given: list[str] | None, option: str) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {}
    for ours, theirs in assignments(given, option):
        lists.setdefault(ours.lower(), []).extend(theirs.split(","))
    return lists
