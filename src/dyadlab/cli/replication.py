"""`dyadlab pack` for a study's author, and `dyadlab verify` for its referee."""

from pathlib import Path
from typing import Annotated

import typer

from dyadlab.cli.options import ConfigFiles, Overrides, load_study
from dyadlab.files import sha256


def pack(
    out: Annotated[Path, typer.Option(metavar="FILE.zip", help="The package to write.")],
    configfile: ConfigFiles = None,
    config: Overrides = None,
) -> None:
    """Write a replication package: config, resources, turns and tables, with no weights or keys."""
    from dyadlab.replication.pack import pack

    study = load_study(configfile, config)
    print(study.heading)
    manifest = pack(study, out)
    print(f"Wrote {out}, {out.stat().st_size / 1e6:,.1f} MB, with {', '.join(manifest.stages)}.")
    print(f"Its SHA-256 is {sha256(out)}. Check it with `dyadlab verify {out}`.")


def verify(
    package: Annotated[Path, typer.Argument(metavar="FILE.zip")],
    run_code: Annotated[
        bool, typer.Option("--run-code", help="Run the package's own measures.py, if it has one.")
    ] = False,
    max_gb: Annotated[float, typer.Option(min=0, help="The most that it may unpack to.")] = 4,
) -> None:
    """Rebuild a package's tables from its turns, with no model, and say whether they match."""
    from dyadlab.replication.verify import verify

    print(f"The SHA-256 of {package} is {sha256(package)}.")
    for line in verify(package, max_gb * 1e9, run_code):
        print(line, flush=True)
