"""`dyadlab game`: a game's rules, payoffs and equilibria, before it is played."""

from typing import Annotated

import typer

from dyadlab.cli.options import ConfigFiles, Overrides, load_study


def game(
    name: Annotated[str, typer.Argument(help="A shipped game, or one that the config defines.")],
    configfile: ConfigFiles = None,
    config: Overrides = None,
) -> None:
    """Print a game's rules as agents read them, some of its payoffs, and its equilibria."""
    from dyadlab.workflow.game_sheet import game_sheet

    print("\n".join(game_sheet(load_study(configfile, config), name)))
