"""The one exception that users see, and help with their typos."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches


class DyadlabError(Exception):
    """A problem that the user can mend. Its text names the cause and the remedy."""


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the program with a DyadlabError's message alone, and no traceback."""
    try:
        yield
    except DyadlabError as error:
        sys.exit(f"Error: {error}")


def unknown(
    kind: str,
    name: object,
    valid: Iterable[str],
    listed: bool = False,
    synonyms: Mapping[str, str] = {},
) -> str:
    """Say that `name` is no known `kind`, and which valid one is nearest, or else list them.

    `synonyms` gives the valid name for other words that a user may try.
    """
    names = {each.casefold(): each for each in valid}
    meant = {**synonyms, **names}
    nearest = get_close_matches(str(name).casefold(), meant, n=1, cutoff=0.5)
    hints = [f"Did you mean '{meant[each]}'?" for each in nearest]
    if listed or not nearest:
        hints.append(f"Choose from: {', '.join(names.values())}.")
    return " ".join([f"unknown {kind} '{name}'.", *hints])
