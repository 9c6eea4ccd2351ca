"""The options by which a command names its study, as snakemake's do."""

from pathlib import Path
from typing import Annotated

import typer

from dyadlab.errors import DyadlabError
from dyadlab.study.study import Study
from dyadlab.study.yaml_text import parse_yaml

ConfigFiles = Annotated[
    list[Path] | None,
    typer.Option("--configfile", help="The study's config. Default: config/config.yaml."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="KEY=VALUE", help="Override a key. Repeat it for several."),
]


def assignments(given: list[str] | None, option: str) -> list[tuple[str, str]]:
    for text in given or []:
        if "=" not in text:
            raise DyadlabError(f"{option} takes NAME=VALUE, not '{text}'.")
    return [(name.strip(), value) for text in given or [] for name, value in [text.split("=", 1)]]


def load_study(configfiles: list[Path] | None, overrides: list[str] | None) -> Study:
    from dyadlab.old_results import with_old_caps

    values = {key: parse_yaml(text, "--config") for key, text in assignments(overrides, "--config")}
    return with_old_caps(Study.load(configfiles or [], values))
