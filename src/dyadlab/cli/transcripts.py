"""`dyadlab prompt` and `dyadlab show`: what agents see, and what they did."""

from pathlib import Path
from typing import Annotated

import typer

from dyadlab.cli.options import ConfigFiles, Overrides, load_study
from dyadlab.errors import DyadlabError, unknown
from dyadlab.study.cell import CellName
from dyadlab.study.study import Study

Axis = Annotated[str | None, typer.Option(help="Default: the study's first.")]


def _cell(study: Study, *given: str | None) -> CellName:
    """Find the first cell that has the given names; of treatments, talk if there is a choice."""
    cells = sorted(study.grid, key=lambda name: name.treatment != "talk")
    for axis, wanted in zip(CellName._fields, given):
        names = list(dict.fromkeys(getattr(cell, axis) for cell in cells))
        if wanted is not None and wanted not in names:
            raise DyadlabError(
                f"{unknown(f'{axis} of this study', wanted, names)} Another can be added with "
                f"--config '{axis}s=[{wanted}]'."
            )
        cells = [cell for cell in cells if wanted in (None, getattr(cell, axis))]
    return cells[0]


def prompt(
    variant: Axis = None,
    model: Axis = None,
    game: Axis = None,
    context: Axis = None,
    treatment: Annotated[str | None, typer.Option(help="Default: talk.")] = None,
    dyad: Annotated[int, typer.Option(min=0)] = 0,
    seat: Annotated[int, typer.Option(min=0)] = 0,
    round: Annotated[int | None, typer.Option(min=1, help="Default: 2.")] = None,
    condition: Annotated[
        str | None,
        typer.Option(help="A replay condition, such as dummy_plain or after_b_mutual_benefit."),
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Through the model's chat template. Needs its weights.")
    ] = False,
    configfile: ConfigFiles = None,
    config: Overrides = None,
) -> None:
    """Print what an agent sees when it acts: as played, or before that with a made-up history."""
    from dyadlab.workflow.transcripts import prompt_text

    study = load_study(configfile, config)
    name = _cell(study, variant, model, game, context, treatment)
    heading, text = prompt_text(study, name, dyad, seat, round, condition, raw)
    typer.echo(heading, err=True)
    print(text, end="" if raw else "\n")


def show(
    file: Annotated[
        Path | None,
        typer.Argument(help="A cell's Parquet file. Or name the cell with the options."),
    ] = None,
    variant: Axis = None,
    model: Axis = None,
    game: Axis = None,
    context: Axis = None,
    treatment: Annotated[str | None, typer.Option(help="Default: talk.")] = None,
    dyad: Annotated[int, typer.Option(min=0)] = 0,
    configfile: ConfigFiles = None,
    config: Overrides = None,
) -> None:
    """Print a played dyad as a dialogue."""
    from dyadlab.stages.behaviour import played
    from dyadlab.workflow.transcripts import dialogue

    if file is None:
        study = load_study(configfile, config)
        result = played(study, _cell(study, variant, model, game, context, treatment))
        result.current_metadata()
        file = result.path
    print("\n".join(dialogue(file, dyad)))
