"""The options by which a command names its study, as snakemake's do."""

from pathlib import Path
from typing import Annotated

import typer
import yaml

from dyadlab.errors import DyadlabError
from dyadlab.study.study import Study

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
    try:
        values = {key: yaml.safe_load(value) for key, value in assignments(overrides, "--config")}
    except yaml.YAMLError as error:
        raise DyadlabError(f"--config: a value is not YAML: {error}") from None
    return Study.load(configfiles or [], values)
