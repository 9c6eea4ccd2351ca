"""Rebuilding a package's tables from its turns, in a folder that is then removed."""

from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from dyadlab.analysis.tables.warnings import abridged
from dyadlab.errors import DyadlabError, unknown
from dyadlab.old_results import with_old_caps
from dyadlab.replication.archive import (
    Manifest,
    altered_files,
    installed_versions,
    read_manifest,
    unpack,
)
from dyadlab.replication.pack import check_imported_paths
from dyadlab.stages import STAGES
from dyadlab.study.study import Study
from dyadlab.workflow.reports import analyze_stage

# Other processors and libraries round differently in the last digits.
_RELATIVE, _ABSOLUTE = 1e-6, 1e-9


def verify(package: Path, most_bytes: float, run_code: bool = False) -> Iterator[str]:
    """Yield what to tell the user. Raises if a file was altered or a table doesn't match."""
    with TemporaryDirectory(prefix="dyadlab-verify-") as scratch:
        folder, packed = Path(scratch, "study"), Path(scratch, "packed")
        names = unpack(package, folder, most_bytes)
        manifest = read_manifest(package, folder)
        _refuse(f"{package} is not as it was packed", list(altered_files(manifest, folder, names)))
        yield f"All {len(manifest.sha256):,} files match their checksums."
        if not run_code and (code := [name for name in names if name.lower().endswith(".py")]):
            raise DyadlabError(
                f"The tables were not rebuilt, since that would run the package's own code, "
                f"{abridged(code)}. Read it, and if you trust it, verify again with --run-code."
            )
        for name, now in installed_versions().items():
            if (then := manifest.versions.get(name)) != now:
                yield f"It was packed with {name} {then!r}, and this is {now!r}."
        tables = [name for name in names if name.startswith("reports/") and name.endswith(".csv")]
        if not tables or "config/config.yaml" not in names:
            raise DyadlabError(f"{package} lacks its config or its tables. Ask for a new one.")
        packed.mkdir()
        (folder / "reports").rename(packed / "reports")
        with chdir(folder):
            _rebuild(manifest)
        differences = (
            f"{name} {difference}."
            for name in tables
            if (difference := _difference(packed / name, folder / name))
        )
        _refuse(f"The tables of {package} don't follow from its turns", list(differences))
        yield f"All {len(tables)} tables match those rebuilt from the turns."


def _refuse(heading: str, problems: list[str]) -> None:
    if problems:
        raise DyadlabError("\n- ".join([f"{heading}:", *problems]))


def _rebuild(manifest: Manifest) -> None:
    study = with_old_caps(Study.load())
    check_imported_paths(study)
    for name in manifest.stages:
        if name not in STAGES:
            raise DyadlabError(f"The package has an {unknown('stage', name, STAGES)}")
        if reason := STAGES[name].skip_reason(study):
            raise DyadlabError(f"The package's {name} tables can't be rebuilt. {reason}")
        analyze_stage(study, STAGES[name])


def _difference(packed: Path, rebuilt: Path) -> str | None:
    """Say where two tables first differ. Columns that a later release adds don't count."""
    if not rebuilt.is_file():
        return "is not among the rebuilt tables"
    try:
        then, now = (pl.read_csv(p, infer_schema=False, glob=False) for p in (packed, rebuilt))
    except pl.exceptions.PolarsError:
        return "is no CSV table"
    if len(then) != len(now):
        return f"has {len(then):,} rows, and {len(now):,} when rebuilt"
    for column in then.columns:
        if column not in now:
            return f"has no column {column!r} when rebuilt"
        a, b = (table[column].cast(pl.Float64, strict=False) for table in (then, now))
        is_close = a.is_close(b, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE).fill_null(False)
        for row in (then[column].ne_missing(now[column]) & ~is_close).arg_true():
            was, is_now = (repr(table[column][row])[:60] for table in (then, now))
            return f"has {was} as {column!r} in row {row + 1}, and {is_now} when rebuilt"
    return None
