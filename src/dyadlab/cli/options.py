"""The options by which a command names its study, as snakemake's do."""

import re
from pathlib import Path
from typing import Annotated

import typer

from dyadlab.errors import DyadlabError
from dyadlab.study.study import Study
from dyadlab.study.yaml_text import parse_yaml

# What a further value looks like, since `show` takes a file of its own too.
_TAKE_SEVERAL = {
    "--config": re.compile(r"(?s)[\w.]+=.*"),
    "--configfile": re.compile(r".*\.(?:ya?ml|json)"),
}
ConfigFiles = Annotated[
    list[Path] | None,
    typer.Option("--configfile", help="The study's config. Default: config/config.yaml."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="KEY=VALUE", help="Override keys: --config dyads=4 seed=1."),
]


def one_value_each(arguments: list[str]) -> list[str]:
    """Rewrite snakemake's `--config a=1 b=2` as `--config a=1 --config b=2`, which Typer takes.

    The same goes for several files after `--configfile`.
    """
    rewritten: list[str] = []
    option = ""
    for argument in arguments:
        is_further_value = option in _TAKE_SEVERAL and rewritten[-1] != option
        if argument.startswith("-"):
            option = argument
        elif is_further_value and _TAKE_SEVERAL[option].fullmatch(argument):
            rewritten.append(option)
        rewritten.append(argument)
    return rewritten


def assignments(given: list[str] | None, option: str) -> list[tuple[str, str]]:
    for text in given or []:
        if "=" not in text:
            raise DyadlabError(f"{option} takes NAME=VALUE, not '{text}'.")
    return [(name.strip(), value) for text in given or [] for name, value in [text.split("=", 1)]]


def load_study(configfiles: list[Path] | None, overrides: list[str] | None) -> Study:
    from dyadlab.old_results import with_old_caps

    values = {key: parse_yaml(text, "--config") for key, text in assignments(overrides, "--config")}
    return with_old_caps(Study.load(configfiles or [], values))
