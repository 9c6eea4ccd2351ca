"""What the report's rules do: write a stage's tables, a figure, or the page."""

from collections.abc import Sequence
from pathlib import Path

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.report import Report, write_tables
from dyadlab.analysis.tables.warnings import warnings_table
from dyadlab.experiments.result_files import one_set_of_weights
from dyadlab.files import write
from dyadlab.reporting.latex import write_latex
from dyadlab.reporting.page import mark_outdated, write_page
from dyadlab.stages import BEHAVIOUR, FIGURES, STAGES
from dyadlab.stages.stage import Stage
from dyadlab.stamps import stamp_path
from dyadlab.study.study import Study
from dyadlab.workflow import report_parts
from dyadlab.workflow.design import design_of
from dyadlab.workflow.joined import about_imported, describe_imported, with_own_ids
from dyadlab.workflow.provenance import about_provenance, describe, left_to_server, provenance

NOTICE = "OUT-OF-DATE.txt"


def analyze_stage(study: Study, stage: Stage) -> None:
    made = [result.current_metadata() for result in stage.results(study)]
    played = made if stage is BEHAVIOUR else [r.metadata() for r in BEHAVIOUR.results(study)]
    weights = one_set_of_weights([metadata["weights"] for metadata in [*made, *played] if metadata])
    with report_parts.tables(study, stage).writing():
        tables = stage.analyze(study, Estimator(study.analysis, study.config.seed))
        ran = tables[f"{stage.name}_provenance"] = provenance(made, study.catalogue.models)
        if stage.rules:  # otherwise the stage that made its results has said this
            tables[f"{stage.name}_warnings"].extend(warnings_table(about_provenance(ran, made)))
        if stage is BEHAVIOUR:
            tables["behaviour_warnings"].extend(warnings_table(about_imported(study)))
        write_tables(study.report, {name: with_own_ids(t, study) for name, t in tables.items()})
        report = Report(
            study.report,
            **describe(study),
            **describe_imported(study),
            weights=weights,
            left_to_server=left_to_server(made),
        )
        if stage is BEHAVIOUR:
            report.write_about(report.about | {"design": design_of(study.grid, study.cell)})
        write_latex(report, stage)


def draw_figure(folder: Path, name: str) -> None:
    from dyadlab.reporting.plotting.drawing import save  # seaborn is slow to import

    with report_parts.figure(folder, name).writing():
        save(FIGURES[name], name, Report(folder))


def make_page(folder: Path, stages: Sequence[Stage]) -> None:
    """Write the page, and remove what is left of stages that it no longer covers."""
    absent = [stage for stage in STAGES.values() if stage not in stages]
    with report_parts.page(folder, stages).writing():
        write_page(Report(folder), stages, absent)
    for stage in absent:
        parts = [stage.name, *(f"figure_{name}" for name in stage.figures)]
        for path in [*(folder / f for f in stage.files), *(stamp_path(folder, p) for p in parts)]:
            path.unlink(missing_ok=True)


def note_outdated(study: Study) -> str | None:
    """Say in the report's folder, and on its page, if some of it doesn't match the config."""
    notice = study.report / NOTICE
    if not (stale := report_parts.outdated(study)):
        notice.unlink(missing_ok=True)
        return None
    cure = "`snakemake report` with this config brings them up to date."
    write(notice, "\n".join([f"These files don't match the config. {cure}", "", *stale, ""]))
    if "index.html" in stale:
        mark_outdated(study.report)
    return f"{len(stale)} files of the report don't match the config; {notice} lists them. {cure}"
