"""A package as a ZIP file: its manifest, and unpacking one that a stranger made."""

import platform
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path, PurePosixPath
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from dyadlab.errors import DyadlabError
from dyadlab.files import atomic, read, sha256

MANIFEST = "manifest.json"
MOST_FILES = 200_000
_LIBRARIES = ("dyadlab", "numpy", "polars", "scipy")  # that the tables depend on
_UNREADABLE = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)


class Manifest(BaseModel):
    package_format: Literal[1] = 1
    study: str
    stages: list[str] = Field(min_length=1)
    versions: dict[str, str]
    sha256: dict[str, str]  # of every other file, by its name


def installed_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}


def write_archive(out: Path, files: Mapping[str, Path]) -> None:
    """Write the files under these names, with no dates, so that a study packs to the same bytes."""
    with atomic(out) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name in sorted(files):
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, read(files[name]), zipfile.ZIP_DEFLATED)


def is_inside(name: str) -> bool:
    """Say whether a name is a plain path below the folder that it is read from."""
    path = PurePosixPath(name)
    is_plain = name.isprintable() and "\\" not in name and path.as_posix() == name
    return is_plain and bool(path.parts) and not path.is_absolute() and ".." not in path.parts


def unpack(package: Path, folder: Path, most_bytes: float) -> list[str]:
    """Unpack into an empty folder, as plain files and never as links, and return their names."""
    try:
        with zipfile.ZipFile(package) as archive:
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
            _check_entries(package, entries, most_bytes)
            for entry in entries:
                path = folder / entry.filename
                path.parent.mkdir(parents=True, exist_ok=True)
                # zipfile stops at the size that an entry declares.
                with archive.open(entry) as source, path.open("xb") as target:
                    shutil.copyfileobj(source, target)
    except _UNREADABLE as error:
        raise DyadlabError(f"{package} is damaged, or is no ZIP file: {error}.") from None
    except OSError as error:
        raise DyadlabError(f"Can't unpack {package}: {error.strerror or error}.") from None
    return [entry.filename for entry in entries]


def _check_entries(package: Path, entries: list[zipfile.ZipInfo], most_bytes: float) -> None:
    if len(entries) > MOST_FILES:
        raise DyadlabError(f"{package} holds over {MOST_FILES:,} files, the limit.")
    if (size := sum(entry.file_size for entry in entries)) > most_bytes:
        raise DyadlabError(
            f"{package} would unpack to {size / 1e9:.3g} GB, and the limit is "
            f"{most_bytes / 1e9:g} GB. If you trust it, raise --max-gb."
        )
    for entry in entries:
        if not is_inside(entry.filename):
            raise DyadlabError(
                f"{package} holds {entry.filename!r}, which is no plain path inside the package. "
                "Nothing was unpacked."
            )
        # The other methods can expand a single read far beyond the declared size.
        if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise DyadlabError(
                f"{package} compresses {entry.filename} by other means than deflate."
            )


def read_manifest(package: Path, folder: Path) -> Manifest:
    if not (folder / MANIFEST).is_file():
        raise DyadlabError(f"{package} has no {MANIFEST}, so `dyadlab pack` didn't write it.")
    try:
        return Manifest.model_validate_json(read(folder / MANIFEST))
    except ValidationError:
        raise DyadlabError(
            f"The {MANIFEST} of {package} is damaged, or is from a later dyadlab."
        ) from None


def altered_files(manifest: Manifest, folder: Path, names: list[str]) -> Iterator[str]:
    """Say of each file that isn't as the manifest has it what is wrong."""
    present = set(names) - {MANIFEST}
    for name in sorted(present | manifest.sha256.keys()):
        if name not in present:
            yield f"{name!r} is missing."
        elif name not in manifest.sha256:
            yield f"{name!r} was added after packing."
        elif sha256(folder / name) != manifest.sha256[name]:
            yield f"{name!r} was changed after packing."
