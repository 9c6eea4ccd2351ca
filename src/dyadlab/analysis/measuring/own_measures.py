"""The measures that a researcher defines in measures.py, in the folder where dyadlab runs."""

import re
import traceback
from functools import cache
from pathlib import Path
from typing import Any

from dyadlab.analysis.measuring.measure import Measure
from dyadlab.errors import DyadlabError
from dyadlab.files import read

OWN_MEASURES = Path("measures.py")
_MEANT_FOR_US = re.compile(rb"dyadlab|@(measure|rate)\b")


def own_source() -> bytes:
    """Return the file's code, or none if it is absent, or is some other script of that name."""
    source = read(OWN_MEASURES) if OWN_MEASURES.is_file() else b""
    return source if _MEANT_FOR_US.search(source) else b""


def own_measures() -> list[Measure]:
    """Run the file as it is now, and return its measures."""
    return _measures_in(own_source())


@cache
def _measures_in(source: bytes) -> list[Measure]:
    names: dict[str, Any] = {"__name__": OWN_MEASURES.stem, "__file__": str(OWN_MEASURES)}
    try:
        exec(compile(source, OWN_MEASURES, "exec"), names)
    except Exception as error:
        raise DyadlabError(f"{_place(error)}: {cause(error)}") from None
    return [each for each in names.values() if isinstance(each, Measure) and each.origin]


def _place(error: Exception) -> str:
    """Name the file, and the last of its lines that the error passed through."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == str(OWN_MEASURES)]
    if not lines and isinstance(error, SyntaxError) and error.lineno:
        lines = [error.lineno]
    return f"{OWN_MEASURES}, line {lines[-1]}" if lines else str(OWN_MEASURES)


def cause(error: Exception) -> str:
    """Say in one line what went wrong in the researcher's code."""
    text = (error.msg if isinstance(error, SyntaxError) else str(error)).partition("\n")[0]
    kind = "" if isinstance(error, DyadlabError) else f"{type(error).__name__}: "
    return f"{kind}{text.rstrip('.')}."
