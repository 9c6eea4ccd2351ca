"""What each part of a report was made from, and the checksums of its files.

A part is a stage's tables, a figure or the page. Its stamp is reports/<study>/.stamps/<part>.json.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from dyadlab.files import sha256, write

Stamp = dict[str, Any]


def stamp_path(report: Path, part: str) -> Path:
    return report / ".stamps" / f"{part}.json"


def checksums(report: Path, files: Iterable[str]) -> dict[str, str | None]:
    """Return the checksums of a report's files. One that is missing has None."""
    return {name: sha256(report / name) if (report / name).is_file() else None for name in files}


def write_stamp(report: Path, part: str, made_from: Mapping[str, str], files: list[str]) -> None:
    write(stamp_path(report, part), json.dumps({**made_from, "files": checksums(report, files)}))


def read_stamp(report: Path, part: str) -> Stamp:
    """Return a part's stamp. One that can't be read is empty, and so out of date."""
    try:
        return dict(json.loads(stamp_path(report, part).read_bytes()))
    except (OSError, ValueError):
        return {}


def recorded_checksums(report: Path) -> dict[str, str]:
    stamps = (read_stamp(report, path.stem) for path in (report / ".stamps").glob("*.json"))
    return {name: checksum for stamp in stamps for name, checksum in stamp.get("files", {}).items()}
