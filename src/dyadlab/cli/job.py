"""The commands that the rules run. They can be pasted into a shell, but may change."""

import json
from pathlib import Path

import typer

from dyadlab.files import read
from dyadlab.study.sources import Source
from dyadlab.study.study import Study

app = typer.Typer()


def _load(snapshot: Path) -> Study:
    """Load the study from the config and resources as Snakemake read them."""
    from dyadlab.old_results import with_old_caps

    layers = json.loads(read(snapshot))
    return with_old_caps(
        Study([Source(name, values, tuple(root)) for name, values, root in layers])
    )


@app.command()
def run(
    snapshot: Path,
    rule: str,
    names: list[str],
    threads: int = 1,
    memory_mb: int = 0,
    gpus: int = 0,
    local: bool = False,
) -> None:
    """Do a rule's job for the wildcards NAMES.

    GPUS is how many a scheduler was asked for. LOCAL says that it shares this machine's GPUs.
    """
    from dyadlab.stages import JOBS
    from dyadlab.workflow.running import run_job

    study = _load(snapshot)
    run_job(JOBS[rule](study, *names), study.config.engine, threads, memory_mb, gpus, local)


@app.command()
def group(
    snapshot: Path, plan: Path, threads: int = 1, memory_mb: int = 0, keep_going: bool = False
) -> None:
    """Do in one process the jobs that the file PLAN lists, each as a rule and its wildcards."""
    from dyadlab.stages import JOBS
    from dyadlab.workflow.running import run_jobs

    study = _load(snapshot)
    jobs = [JOBS[rule](study, *names) for rule, *names in json.loads(read(plan))]
    run_jobs(jobs, study.config.engine, threads, memory_mb, keep_going)


@app.command()
def devices(snapshot: Path) -> None:
    """Say what the models will run on."""
    from dyadlab.workflow.devices import devices

    print(*devices(_load(snapshot)), sep="\n")


@app.command()
def loadable(snapshot: Path, name: str) -> None:
    """Fail if Experiment 3 won't be able to load a model."""
    from dyadlab.models.locations import ModelFiles
    from dyadlab.models.opening import check_torch_can_load

    check_torch_can_load(ModelFiles(name, _load(snapshot).catalogue.models[name]))


@app.command()
def model(snapshot: Path, output: Path, threads: int = 1) -> None:
    """Make one of a model's files: fetch its source, or prepare its weights."""
    from dyadlab.models.fetch import fetch, fetch_safetensors
    from dyadlab.models.locations import ModelFiles

    models = (ModelFiles(*entry) for entry in _load(snapshot).catalogue.models.items())
    files = next(files for files in models if files.folder.name == output.parent.name)
    if output.name == files.weights.name:
        from dyadlab.models.prepare import prepare

        prepare(files, threads)
    elif output.name == files.source.name:
        fetch(files)
    else:
        fetch_safetensors(files)


@app.command()
def analyze(snapshot: Path, stage: str) -> None:
    """Write a stage's tables."""
    from dyadlab.stages import STAGES
    from dyadlab.workflow.reports import analyze_stage

    analyze_stage(_load(snapshot), STAGES[stage])


@app.command()
def figure(report: Path, name: str) -> None:
    """Draw one figure from a report's tables."""
    from dyadlab.workflow.reports import draw_figure

    draw_figure(report, name)


@app.command()
def page(report: Path, stages: list[str]) -> None:
    """Write a report's page, covering these stages."""
    from dyadlab.stages import STAGES
    from dyadlab.workflow.reports import make_page

    make_page(report, [STAGES[name] for name in stages])
