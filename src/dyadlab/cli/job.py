"""What the rules call. Not a public interface."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from dyadlab.study.sources import Source
from dyadlab.study.study import Study

if TYPE_CHECKING:
    from dyadlab.workflow.plan import Plan

app = typer.Typer()


@app.callback()
def study(context: typer.Context, snapshot: Path) -> None:
    """SNAPSHOT holds the config and resources as Snakemake read them."""
    context.obj = snapshot


def _plan(context: typer.Context) -> "Plan":
    from dyadlab.workflow.plan import Plan

    layers = json.loads(context.obj.read_text())
    return Plan(Study([Source(name, values, tuple(root)) for name, values, root in layers]))


@app.command()
def model(context: typer.Context, output: Path, threads: int = 1) -> None:
    from dyadlab.models.fetch import fetch, fetch_safetensors
    from dyadlab.models.prepare import prepare

    files = next(f for f in _plan(context).local_models if f.folder.name == output.parent.name)
    if output.name == files.weights.name:
        prepare(files, threads)
    elif output.name == files.source.name:
        fetch(files)
    else:
        fetch_safetensors(files)


@app.command()
def make(
    context: typer.Context, output: Path, threads: int = 1, memory_mb: int = 0, gpus: int = 0
) -> None:
    from dyadlab.workflow.jobs import make

    make(_plan(context), output, threads, memory_mb, gpus)


@app.command()
def analyze(context: typer.Context, stage: str) -> None:
    from dyadlab.workflow.statistics import analyze_stage

    analyze_stage(_plan(context), stage)


@app.command()
def figure(report: Path, name: str) -> None:
    from dyadlab.analysis.tables import Report
    from dyadlab.reporting.drawing import save

    save(name, Report(report))


@app.command()
def page(report: Path, stages: list[str]) -> None:
    from dyadlab.analysis.tables import Report
    from dyadlab.reporting.page import write_page

    write_page(Report(report), stages)
