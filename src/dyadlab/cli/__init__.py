"""The `dyadlab` command. Each subcommand imports what it needs when it runs."""

import io
import logging
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from dyadlab.cli import (
    analyze,
    game,
    init,
    job,
    options,
    overview,
    plan,
    power,
    replication,
    transcripts,
)
from dyadlab.errors import DyadlabError, exit_on_error

app = typer.Typer(
    help="Repeated games between language models. `snakemake` runs a study; these commands go "
    "with it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dyadlab {version('dyadlab')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


for command in (
    init.init,
    overview.check,
    overview.status,
    game.game,
    transcripts.prompt,
    transcripts.show,
    analyze.analyze,
    power.power,
    plan.plan,
    replication.pack,
    replication.verify,
):
    app.command()(command)
app.add_typer(job.app, name="job", hidden=True)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that has only ASCII
    handler = logging.StreamHandler()
    logging.getLogger("dyadlab").addHandler(handler)
    logging.getLogger("dyadlab").setLevel(logging.INFO)
    with exit_on_error():
        try:
            app(options.one_value_each(sys.argv[1:]), prog_name="dyadlab")
        except OSError as error:
            if not error.filename:
                raise
            raise DyadlabError(f"Can't use {error.filename}: {error.strerror}.") from None
