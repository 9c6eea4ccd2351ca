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
_README = """# A dyadlab study

```sh
dyadlab check            # is config/config.yaml valid, and how much work is it?
snakemake --cores all    # play it, then open reports/<study>/index.html
dyadlab status           # how far it has come
```

Add `--configfile config/paper.yaml` to each for another study.

| Folder | Holds |
|---|---|
| `config/` | A file for each study. `config/README.md` lists every key |
| `resources/` | Models, games, prompts and strategies, to read or edit |
| `plans/` | The plans that `dyadlab plan` has frozen |
| `workflow/profiles/` | Settings for SLURM: `snakemake --profile workflow/profiles/slurm` |
| `results/` | Every turn that was played. Keep it: it is the costly part |
| `reports/` | Tables, figures and the page, which are made from the results |
| `models/` | Downloaded weights, unless `DYADLAB_MODELS` names another folder |

A run that was stopped goes on where it left off. To give the figures your own style, put a
`matplotlibrc` here.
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
    if not (folder / "README.md").exists():  # a new repository often has one
        files[Path("README.md")] = _README.encode()
    for name, content in files.items():
        write(folder / name, content)
    print(
        f"Wrote {folder.absolute()}. There, edit config/config.yaml, then run `dyadlab check` and "
        "`snakemake --cores all`."
    )
