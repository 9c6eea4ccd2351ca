"""What goes into a study's replication package. Files are chosen by name, never by folder."""

import json
from collections.abc import Iterable, Iterator
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from dyadlab.analysis.measuring.own_measures import OWN_MEASURES, own_source
from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import ResultFile
from dyadlab.files import sha256, write
from dyadlab.importing.joining import imported_files
from dyadlab.models.depth import declared_depth
from dyadlab.old_results import cap_notes
from dyadlab.registration.document import plan_path
from dyadlab.replication.archive import MANIFEST, Manifest, installed_versions, write_archive
from dyadlab.stages import STAGES, stages_of
from dyadlab.stages.stage import Stage
from dyadlab.study.catalogue import merged_definitions
from dyadlab.study.study import Study
from dyadlab.workflow import report_parts

_README = """# Replication package of the study '{study}'

To rebuild its tables from its turns, with no model, install dyadlab {version} and run:

```sh
dyadlab verify THIS-FILE.zip
```

| Path | Holds |
|---|---|
| `config/config.yaml`, `resources/` | The design, with every game, prompt and model that it names |
| `results/{study}/` | Every turn and model output that the tables rest on, as Parquet |
| `reports/{study}/tables/` | The tables, as the authors had them |
| `manifest.json` | The versions that made the tables, and each file's SHA-256 |
"""


def pack(study: Study, out: Path) -> Manifest:
    """Write the package of a study whose tables are up to date."""
    if out.suffix.lower() != ".zip":
        raise DyadlabError(f"--out needs a name that ends in .zip, not '{out}'.")
    stages = _analysed_stages(study)
    paths = [
        *_result_paths(result for stage in stages for result in stage.results(study)),
        *cap_notes(study),
        *(study.report / file for stage in stages for file in stage.table_files),
        *_own_files(study),
    ]
    files = {path.as_posix(): path for path in paths}
    versions = installed_versions()
    texts = dict(_design(study))
    texts["README.md"] = _README.format(study=study.name, version=versions["dyadlab"])
    with TemporaryDirectory() as scratch:
        for name, text in texts.items():
            files[name] = Path(scratch, name)
            write(files[name], text)
        manifest = Manifest(
            study=study.name,
            stages=[stage.name for stage in stages],
            versions=versions,
            sha256={name: sha256(files[name]) for name in sorted(files)},
        )
        write(Path(scratch, MANIFEST), manifest.model_dump_json(indent=1))
        write_archive(out, files | {MANIFEST: Path(scratch, MANIFEST)})
    return manifest


def _analysed_stages(study: Study) -> list[Stage]:
    """Return the stages that have tables. Raises if those are incomplete or out of date."""
    chosen, stages = stages_of(study), []
    for stage in STAGES.values():
        if stage in chosen:
            is_packed = not stage.optional or (study.report / stage.table_files[0]).exists()
        else:
            is_packed = report_parts.has_this_config(study, stage)
        if not is_packed:
            continue
        has_results = all(result.is_current() for result in stage.results(study))
        if not (has_results and report_parts.tables(study, stage).is_current()):
            raise DyadlabError(
                f"The {stage.name} tables of the study '{study.name}' are missing or out of date. "
                "Run snakemake with this config, then pack again."
            )
        stages.append(stage)
    return stages


def _own_files(study: Study) -> Iterator[Path]:
    """Yield the researcher's files that the tables rest on."""
    if plan_path(study).exists():
        yield plan_path(study)
    if own_source():
        yield OWN_MEASURES
    check_imported_paths(study)
    yield from imported_files(study)


def check_imported_paths(study: Study) -> None:
    """Refuse imported files that have no place in a package, and so couldn't be read from one."""
    for name, entry in study.config.imported.items():
        for path in map(Path, entry.files):
            if path.is_absolute() or ".." in path.parts or path.is_relative_to("reports"):
                raise study.sources.error(
                    ("imported", name, "files"),
                    f"a package can't hold {path}. Copy it into the study's folder, outside "
                    "reports/, and name it from there, as in data/people.csv",
                )


def _result_paths(results: Iterable[ResultFile]) -> Iterator[Path]:
    for result in results:
        yield result.path
        yield from _result_paths(result.sources)


def _design(study: Study) -> Iterator[tuple[str, str]]:
    """Yield the files of the config with its overrides, and of all resources, shipped or not."""
    config = {key: value for key, value in study.sources.merged.items() if key != "define"}
    kinds = merged_definitions(study.sources)
    # Other models' entries may hold private addresses. A config can name one in many places.
    named = json.dumps([config, kinds["variants"], study.config.models], default=str)
    kinds["models"] = {
        name: _with_depth(entry, declared_depth(study.catalogue.models[name]))
        for name, entry in kinds["models"].items()
        if json.dumps(name) in named
    }
    yield "config/config.yaml", _as_yaml(config | {"study": study.name})
    for kind, entries in kinds.items():
        yield f"resources/{kind}.yaml", _as_yaml(entries)


def _with_depth(entry: dict[str, Any], depth: int | None) -> dict[str, Any]:
    """Declare a model's depth, which would otherwise be read from weights that stay behind."""
    return entry | {"depth": depth} if depth else entry


def _as_yaml(values: object) -> str:
    plain = json.loads(json.dumps(values, default=str))  # as the jobs saw them
    return yaml.safe_dump(plain, allow_unicode=True, sort_keys=False, width=inf)
