"""A whole report in one go, for trajectories that no workflow made."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.measures import check_measure, measures_of
from dyadlab.analysis.measuring.own_measures import own_measures
from dyadlab.analysis.report import Report, write_tables
from dyadlab.analysis.tables.declared import check_contrasts
from dyadlab.analysis.tables.strategies import candidates
from dyadlab.analysis.tables.warnings import warnings_table
from dyadlab.errors import DyadlabError
from dyadlab.files import sha256
from dyadlab.importing.arm_names import Renamed, in_their_words, our_name
from dyadlab.importing.trajectories import Trajectories
from dyadlab.reporting.latex import write_latex
from dyadlab.results import CELL, FORMAT_VERSION
from dyadlab.stages import BEHAVIOUR, STAGES
from dyadlab.stages.stage import Questions, Stage
from dyadlab.study.catalogue import load_catalogue, resource_sources
from dyadlab.study.cell import CellName
from dyadlab.study.games.shape import usual_measure
from dyadlab.study.questions import Contrast
from dyadlab.study.sources import Sources
from dyadlab.workflow.design import design_of_turns
from dyadlab.workflow.provenance import about_provenance, provenance
from dyadlab.workflow.report_parts import Part
from dyadlab.workflow.reports import draw_figure, make_page


def report_on(
    loaded: Trajectories,
    out: Path,
    estimator: Estimator,
    contrasts: Sequence[Contrast] = (),
    synthetic: bool = False,
) -> Iterator[str]:
    """Write the report into `out`, and yield what to tell the user."""
    about_file = out / "tables/about.json"
    if out.is_file():
        raise DyadlabError(f"{out} is a file. Give --out a folder.")
    if about_file.exists() and b'"config": {' in about_file.read_bytes():
        raise DyadlabError(f"{out} is the report of a study, and was kept. Give another --out.")
    yield from (*loaded.summary, "")
    contrasts = [_with_our_names(each, loaded.renamed) for each in contrasts]
    asked = Questions.defined_here(contrasts)._replace(games=loaded.games)
    settings = estimator.settings.leading_with(usual_measure(loaded.shapes))
    estimator = estimator._replace(settings=settings)
    # Now, so that a misspelt question spoils no earlier report.
    cells = loaded.rows.select(CELL).unique(maintain_order=True).rows()
    questions = check_contrasts(contrasts, list(map(CellName._make, cells)), settings.measure)
    for measure in (settings.measure, *(question.measure.name for question in questions)):
        check_measure(measure, loaded.shapes)
    candidates(settings.strategies, asked.strategies)
    if own := own_measures():
        Arms.of(loaded.parts(), measures_of(loaded.shapes, own), settings.failed_dyads)

    stages, drawn = [], []
    # A stage's figures are drawn while the next is analysed. Polars can't be forked.
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        for stage in STAGES.values():
            if (tables := stage.analyze_turns(loaded.parts(), estimator, asked)) is None:
                continue
            with Part(out, stage.name, stage.table_files, {}).writing():
                tables = {name: in_their_words(t, loaded.renamed) for name, t in tables.items()}
                if stage is BEHAVIOUR:
                    notes = warnings_table(("input", note) for note in _notes(loaded))
                    ran = tables["behaviour_provenance"] = provenance(loaded.cells)
                    mixed = warnings_table(about_provenance(ran, loaded.cells))
                    tables["behaviour_warnings"].extend(notes).extend(mixed)
                    Report(out).write_about(_describe(loaded, out, estimator, synthetic))
                write_tables(out, {name: _with_own_ids(t, loaded) for name, t in tables.items()})
                write_latex(Report(out), stage)
            drawn += [pool.submit(draw_figure, out, name) for name in stage.figures]
            stages.append(stage)
        for figure in drawn:
            figure.result()
    make_page(out, stages)
    yield from _results(Report(out), stages, loaded.renamed)


def _with_our_names(contrast: Contrast, renamed: Renamed) -> Contrast:
    """Let a contrast call arms as their files do."""

    def ours(factor: str, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(our_name(name, renamed) if factor == "treatment" else name for name in names)

    where = {f"{axis}s": ours(axis, names) for axis, names in contrast.where.given.items()}
    return contrast.model_copy(
        update={
            "levels": ours(contrast.factor, contrast.levels),
            "across": {factor: ours(factor, names) for factor, names in contrast.across.items()},
            "where": contrast.where.model_copy(update=where),
        }
    )


def _with_own_ids(table: pl.DataFrame, loaded: Trajectories) -> pl.DataFrame:
    """Call each dyad in a table as its file does."""
    if "dyad" not in table or "dyad_id" not in loaded.rows:
        return table
    ids = loaded.rows.select(*CELL, "dyad", "dyad_id").unique().cast({pl.Categorical: pl.String})
    named = table.join(ids, [*CELL, "dyad"], "left", maintain_order="left")
    return named.with_columns(dyad="dyad_id").drop("dyad_id")


def _results(report: Report, stages: Sequence[Stage], renamed: Renamed) -> Iterator[str]:
    arms = report["arms"].filter(pl.col("dyads") > 0).drop_nulls("switching")
    mean = (pl.col("switching") * pl.col("dyads")).sum() / pl.col("dyads").sum()
    pooled = arms.group_by("variant", "treatment", maintain_order=True).agg(mean, pl.sum("dyads"))
    for variant, treatment, switching, dyads in pooled.iter_rows():
        arm = report.title("treatment", treatment) if treatment in renamed else treatment
        yield f"Switching over all {dyads:,} dyads ({variant}, {arm}): {switching:.6f}"
    if len(arms) > len(pooled):
        yield "Those are plain means. The findings weigh cells equally, and compare like cells."
    yield from (finding for stage in stages for finding in stage.findings(report))
    for stage in stages:
        yield from (f"Warning: {text}" for text in report[f"{stage.name}_warnings"]["warning"])
    yield f"Open {report.folder / 'index.html'}. Tables and figures are beside it."


def _names(files: Sequence[Path]) -> dict[Path, str]:
    """Name files from the folder that holds them all, so that a report shows no machine's paths."""
    folder = os.path.commonpath([file.absolute().parent for file in files])
    return {file: file.absolute().relative_to(folder).as_posix() for file in files}


def _notes(loaded: Trajectories) -> Iterator[str]:
    names = _names(loaded.files)
    for note in loaded.notes:
        for file, name in names.items():
            note = note.replace(str(file), name)
        yield note


def _describe(
    loaded: Trajectories, out: Path, estimator: Estimator, synthetic: bool
) -> dict[str, object]:
    ours = load_catalogue(Sources(list(resource_sources(Path())))).titles()
    return {
        "format_version": FORMAT_VERSION,
        "study": out.resolve().name,
        "analysis": estimator.settings.model_dump(),
        "variants": loaded.variants,
        "titles_by_axis": {axis: ours[axis] | loaded.titles.get(axis, {}) for axis in ours},
        "files": {name: sha256(file) for file, name in _names(loaded.files).items()},
        "labels": loaded.labels,
        "design": design_of_turns(loaded),
        "synthetic": synthetic,
    }
