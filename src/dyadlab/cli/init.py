"""`dyadlab init`: a study folder outside any checkout."""

from pathlib import Path
from typing import Annotated

import typer

from dyadlab.errors import DyadlabError
from dyadlab.files import BUNDLED, write

_SNAKEFILE = """from dyadlab.files import BUNDLED


include: str(BUNDLED / "workflow" / "Snakefile")


# An included file can't set the default target.
workflow.default_target = "all"
"""


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")]) -> None:
    """Write a study folder: a Snakefile, configs, resources and profiles to edit."""
    files = {
        Path("Snakefile"): _SNAKEFILE.encode(),
        Path(".gitignore"): b".snakemake/\nmodels/\nresults/\n",
    }
    for pattern in ("config/*.*", "resources/*.yaml", "workflow/profiles/*/*.yaml"):
        files |= {path.relative_to(BUNDLED): path.read_bytes() for path in BUNDLED.glob(pattern)}
    for name, content in files.items():
        if (folder / name).exists() and (folder / name).read_bytes() != content:
            raise DyadlabError(
                f"{folder / name} exists, and nothing was written. Choose an empty folder."
            )
    for name, content in files.items():
        write(folder / name, content)
    print(
        f"Wrote {folder}. There, edit config/config.yaml, then run `dyadlab check` and `snakemake "
        "--cores all`."
    )
