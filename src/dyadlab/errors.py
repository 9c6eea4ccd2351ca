"""The one exception that users see, and help with their typos."""

from collections.abc import Iterable
from difflib import get_close_matches


class DyadlabError(Exception):
    """A problem that the user can mend. Its text names the cause and the remedy."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Say that `name` is no known `kind`, and which valid one is nearest."""
    names = list(valid)
    nearest = get_close_matches(str(name).lower(), names, n=1, cutoff=0.5)
    hint = f"Did you mean '{nearest[0]}'?" if nearest else f"Choose from: {', '.join(names)}."
    return f"unknown {kind} '{name}'. {hint}"
