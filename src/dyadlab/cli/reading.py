"""The options by which `analyze` and `power` name trajectories, and ask about them."""

from collections.abc import Callable
from functools import partial, wraps
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from dyadlab.cli.options import assignments
from dyadlab.study.questions import Contrast
from dyadlab.study.sources import validated
from dyadlab.study.yaml_text import parse_yaml

if TYPE_CHECKING:
    from dyadlab.importing.trajectories import Trajectories

Read = Callable[[], "Trajectories"]
Measure = Annotated[
    str | None,
    typer.Option(help="The one to lead with. Default: switching, or mean_action for numbers."),
]
CONTRAST_HELP = (
    "Two treatments, as in talk,filler, or a contrast as the config has it: "
    "'{factor: model, levels: [One, Other]}'."
)


def read(
    files: Annotated[
        list[Path],
        typer.Argument(
            help="CSV, TSV, Excel, JSON, Parquet, oTree, z-Tree, Stata, SPSS or R files, a folder "
            "of them, or a study's folder under results/."
        ),
    ],
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OURS=THEIRS",
            help="Name a column: round=period, or action=p1,p2 for both players in one row. "
            "With no name, as in error=, the column is left unused.",
        ),
    ] = None,
    actions: Annotated[
        str | None,
        typer.Option(
            metavar="A,B", help="The labels, with any cooperative one first, or numbers: 0..20."
        ),
    ] = None,
    treatment: Annotated[
        list[str] | None, typer.Option(metavar="OURS=THEIRS", help="Rename an arm: silent=control.")
    ] = None,
    sheet: Annotated[
        str | None,
        typer.Option(
            help="Which sheet, table, oTree app or R data frame, where there are several."
        ),
    ] = None,
    rounds_in_order: Annotated[
        bool, typer.Option("--rounds-in-order", help="No column has the round: rows are in order.")
    ] = False,
    running_totals: Annotated[
        bool | None, typer.Option(help="Whether payoffs are totals so far.", show_default=False)
    ] = None,
    both_sides: Annotated[
        bool | None,
        typer.Option(
            help="Whether each match is there twice, once from each side.", show_default=False
        ),
    ] = None,
    players: Annotated[int, typer.Option(help="How many play in a match.")] = 2,
    missing: Annotated[
        list[str] | None, typer.Option(metavar="WORD", help="A word that marks a missed choice.")
    ] = None,
) -> "Trajectories":
    from dyadlab.importing.formats.files import expand
    from dyadlab.importing.options import Options
    from dyadlab.importing.trajectories import load_trajectories

    options = Options(
        columns=_lists(column, "--column"),
        actions=None if actions is None else actions.split(","),
        treatments=_lists(treatment, "--treatment"),
        sheet=sheet,
        rounds_in_order=rounds_in_order,
        running_totals=running_totals,
        both_sides=both_sides,
        players=players,
        missing=missing or (),
    )
    return load_trajectories(expand(files), options)


def reads_trajectories(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `read`. Its first argument is `read` with their values."""
    of_reading = signature(read).parameters
    _, *of_command = signature(command).parameters.values()

    @wraps(command)
    def run(**values: Any) -> None:
        command(partial(read, **{name: values.pop(name) for name in of_reading}), **values)

    options = [p.replace(kind=p.KEYWORD_ONLY) for p in [*of_reading.values(), *of_command]]
    run.__signature__ = Signature(options)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in options}
    return run


def parse_contrast(text: str) -> Contrast:
    entry = parse_yaml(text, "--contrast") if "{" in text else None
    given = entry if isinstance(entry, dict) else {"levels": text.split(",")}
    return validated("--contrast", Contrast, **{str(key): value for key, value in given.items()})


def _lists(given: list[str] | None, option: str) -> dict[str, list[str]]:
    lists: dict[str, list[str]] = {}
    for ours, theirs in assignments(given, option):
        lists.setdefault(ours.lower(), []).extend(theirs.split(","))
    return lists
