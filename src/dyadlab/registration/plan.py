"""The record of what a study promises: its design, size, contrasts and analysis."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from pydantic import BaseModel, JsonValue

from dyadlab.analysis.measuring.own_measures import OWN_MEASURES, own_source
from dyadlab.analysis.tables.declared import Question, check_contrasts
from dyadlab.experiments.identity import cell_digest
from dyadlab.files import digest, sha256
from dyadlab.importing.joining import all_cells, files_of, imported_files
from dyadlab.study.config import Config
from dyadlab.study.study import Study

# These decide no result, or have a place of their own in the record.
_NOT_DESIGN = {"study", "define", "engine", "budget", "contrasts", "analysis", "dyads"}


class PlannedCell(NamedTuple):
    digest: str  # of all that decides its play, as in the store
    dyads: int


class PlannedContrast(BaseModel):
    family: str | None
    smallest_effect: float | None


class Test(NamedTuple):
    """A contrast's rows in one variant and treatment, as contrasts.csv names them."""

    contrast: str
    variant: str
    treatment: str


class Plan(BaseModel):
    plan_format: Literal[1] = 1
    study: str
    design: dict[str, JsonValue]
    analysis: dict[str, JsonValue]
    files: dict[str, str]  # the SHA-256 of each of the researcher's own
    contrasts: dict[str, PlannedContrast]
    cells: dict[str, PlannedCell]
    tests: list[tuple[Test, str]]  # each with a digest of the family that it is corrected in

    @classmethod
    def of(cls, study: Study) -> "Plan":
        """Record a study as it stands."""
        questions = check_contrasts(
            study.config.contrasts, all_cells(study), study.analysis.measure
        )
        cells = {str(c.name): PlannedCell(cell_digest(c), c.settings.dyads) for c in study.cells}
        own_files = imported_files(study)
        if own_source():
            own_files.append(OWN_MEASURES)
        return cls(
            study=study.name,
            design=dict(_design(study.config)),
            analysis=study.analysis.model_dump(mode="json", exclude={"figure_width", "strategies"}),
            files={path.as_posix(): sha256(path) for path in own_files},
            contrasts={
                question.name: PlannedContrast(
                    family=question.contrast.family,
                    smallest_effect=question.contrast.smallest_effect,
                )
                for question in questions
            },
            cells=cells,
            tests=_tests(questions, cells, _imported(study)),
        )


def _design(config: Config) -> Iterator[tuple[str, JsonValue]]:
    """Yield the config's keys as the manual writes them, such as `sampler.top_k`, with values."""
    values = config.model_dump(mode="json", exclude=_NOT_DESIGN)
    if config.stages == Config().stages:
        values["stages"] = "all"  # so that a stage of a later release is no departure
    for key, value in values.items():
        if isinstance(Config.model_fields[key].default, BaseModel):
            yield from ((f"{key}.{inner}", each) for inner, each in value.items())
        else:
            yield key, value


def _imported(study: Study) -> dict[str, str]:
    """Digest each imported arm's files, and how they are read."""
    return {
        name: digest(
            entry.model_dump(mode="json", exclude={"title"}, exclude_defaults=True),
            [sha256(path) for path in files_of(study, name)],
        )
        for name, entry in study.config.imported.items()
    }


def _tests(
    questions: list[Question], cells: dict[str, PlannedCell], imported: dict[str, str]
) -> list[tuple[Test, str]]:
    """Digest what each test's q rests on: every contrast and cell of its family."""
    family_of: dict[Test, str | Test] = {}
    members: dict[str | Test, set[str]] = {}
    for question in questions:
        contrast = question.contrast
        for stratum, rows in question.design.items():
            for treatment, corners in rows.items():
                test = Test(question.name, stratum.variant, treatment)
                family = family_of[test] = contrast.family or test
                compared = [
                    cells.get(str(name)) or imported.get(name.model) for name in corners.values()
                ]
                member = digest(question.name, contrast.smallest_effect, compared)
                members.setdefault(family, set()).add(member)
    digests = {family: digest(sorted(each)) for family, each in members.items()}
    return [(test, digests[family]) for test, family in family_of.items()]
