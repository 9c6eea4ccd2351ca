"""A plan's file: prose for a registry, then its record, and last the checksum of all that."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from dyadlab.errors import DyadlabError
from dyadlab.files import read, write
from dyadlab.registration.plan import Plan
from dyadlab.study.study import Study

_RECORD, _END, _CHECKSUM = "\n```json\n", "\n```\n\n", "SHA-256: "


class Registration(NamedTuple):
    plan: Plan
    sha256: str
    date: str


def plan_path(study: Study) -> Path:
    return Path("plans", f"{study.name}.md")


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def write_plan(study: Study, prose: str, plan: Plan) -> str:
    """Write the file, and return its checksum."""
    # Line ends as `read_plan` reads them.
    text = re.sub(r"\r\n?", "\n", f"{prose}{_RECORD}{plan.model_dump_json()}{_END}")
    write(plan_path(study), f"{text}{_CHECKSUM}{_sha256(text)}\n")
    return _sha256(text)


def read_plan(study: Study) -> Registration | None:
    """Return the study's plan, if it has one. Raises if that was edited."""
    if not (path := plan_path(study)).exists():
        return None
    # Git and registries may change line ends, which changes no promise.
    whole = read(path).decode(errors="replace").replace("\r\n", "\n")
    text, _, checksum = whole.rstrip().rpartition(_CHECKSUM)
    if checksum != _sha256(text) or not (date := re.search(r"(?m)^Frozen on (\S+) ", text)):
        raise DyadlabError(
            f"{path} doesn't match its checksum, so it was edited or damaged. Put back the copy "
            "that you registered. To depart from a plan, change the config, and the report says so."
        )
    try:
        plan = Plan.model_validate_json(text.rpartition(_RECORD)[2].removesuffix(_END))
    except ValueError:
        raise DyadlabError(f"{path} is from a later dyadlab. Upgrade it.") from None
    if plan.study != study.name:
        raise DyadlabError(f"{path} is the plan of the study '{plan.study}', not '{study.name}'.")
    return Registration(plan, checksum, date[1])
