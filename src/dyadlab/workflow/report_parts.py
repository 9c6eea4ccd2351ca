"""The parts of a report (a stage's tables, a figure, the page), and whether each is up to date.

A part is current if its stamp names the config, inputs and code that it would be made from now,
and its files are as they were written. Ages and Snakemake's history play no role.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dyadlab.analysis.measuring.own_measures import own_source
from dyadlab.files import BUNDLED, digest, sha256
from dyadlab.importing.joining import imported_files
from dyadlab.reporting.section import figure_files
from dyadlab.stages import BEHAVIOUR, FIGURES, STAGES
from dyadlab.stages.stage import Stage
from dyadlab.stamps import checksums, read_stamp, stamp_path, write_stamp
from dyadlab.study.study import Study
from dyadlab.workflow.provenance import describe

PAGE_FILES = ["index.html", "methods.md", "tables/scorecard.csv"]
_PACKAGE = Path(__file__).parents[1]
# Any module may bear on the tables, except those that only play and those that only draw.
_PLAYING = ("engines", "game", "models", "cli")
_DRAWING = ("figures.py", "plotting")
_SCORECARD_READS = ("resources/published.csv", "resources/games.yaml", "config/paper.yaml")


class Part(NamedTuple):
    report: Path
    name: str
    files: list[str]
    made_from: dict[str, str]

    def is_current(self) -> bool:
        now = checksums(self.report, self.files)
        return read_stamp(self.report, self.name) == self.made_from | {"files": now}

    @contextmanager
    def writing(self) -> Iterator[None]:
        stamp_path(self.report, self.name).unlink(missing_ok=True)
        yield
        write_stamp(self.report, self.name, self.made_from, self.files)


def _contents(paths: Iterable[Path]) -> str:
    return digest([sha256(path) for path in sorted(paths)])


def _analysis_code() -> str:
    return _our_analysis_code() + hashlib.sha256(own_source()).hexdigest()


@cache
def _our_analysis_code() -> str:
    modules, unrelated = _PACKAGE.rglob("*.py"), {*_PLAYING, *_DRAWING}
    return _contents(m for m in modules if not unrelated & {*m.relative_to(_PACKAGE).parts})


@cache
def _matplotlibrc() -> str:
    import matplotlib  # which is slow to import

    return sha256(Path(matplotlib.matplotlib_fname()))


def tables(study: Study, stage: Stage) -> Part:
    results = [(r.digest, r.dyads, r.metadata()) for r in stage.results(study)]
    inputs = digest(results, *map(sha256, imported_files(study)))
    made_from = {"config": digest(describe(study)), "inputs": inputs}
    return Part(study.report, stage.name, stage.table_files, made_from | {"code": _analysis_code()})


def has_this_config(study: Study, stage: Stage) -> bool:
    return read_stamp(study.report, stage.name).get("config") == digest(describe(study))


def read_by_figure(name: str) -> list[str]:
    return list(dict.fromkeys([*BEHAVIOUR.table_files, *FIGURES[name].table_files]))


def figure(report: Path, name: str) -> Part:
    figures = _PACKAGE / "reporting/sections" / FIGURES[name].name / "figures.py"
    drawing = [*_PACKAGE.glob("reporting/plotting/*.py"), figures]
    made_from = {
        "inputs": digest(checksums(report, read_by_figure(name))),
        "code": _analysis_code() + _contents(drawing),
        "style": _matplotlibrc(),
    }
    return Part(report, f"figure_{name}", figure_files(name), made_from)


def page(report: Path, stages: Sequence[Stage]) -> Part:
    read = [*_PACKAGE.glob("reporting/templates/*"), *(BUNDLED / name for name in _SCORECARD_READS)]
    made_from = {
        "stages": " ".join(stage.name for stage in stages),
        "inputs": digest(checksums(report, [file for stage in stages for file in stage.files])),
        "code": _analysis_code() + _contents(read),
    }
    return Part(report, "page", PAGE_FILES, made_from)


def outdated(study: Study) -> list[str]:
    """List the files in the study's report that a run of its present config would not give."""
    report, stale = study.report, []
    for stage in (s for s in STAGES.values() if any((report / f).exists() for f in s.files)):
        current = not stage.skip_reason(study) and tables(study, stage).is_current()
        if not (current and all(result.is_current() for result in stage.results(study))):
            stale += stage.table_files
    for name in FIGURES:
        if {*stale} & {*read_by_figure(name)} or not figure(report, name).is_current():
            stale += figure_files(name)
    shown = [STAGES[name] for name in read_stamp(report, "page").get("stages", "").split()]
    if {*stale} & {f for stage in shown for f in stage.files} or not page(
        report, shown
    ).is_current():
        stale += PAGE_FILES
    return [file for file in stale if (report / file).exists()]
