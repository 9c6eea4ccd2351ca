"""The roles that a file's columns can have, and what the user says about reading it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from dyadlab.errors import DyadlabError, unknown
from dyadlab.importing.table import Columns, key
from dyadlab.results import CELL, MOVE
from dyadlab.study.fields import MOST_SEATS

NUMBERS = ["payoff", "p_a", "label_mass", "p_a_sampled", "p_a_unpenalized"]
TEXTS = ["message", "message_seen", "reply", "presentation"]
FLAGS = ["in_penalty_window", "message_truncated", "thought_truncated"]
PER_SEAT = ["action", "intended_action", *NUMBERS, *TEXTS, "error", "player", *FLAGS]
PEOPLE = ["subject", "partner", "group", "cluster"]
NAMING = [*CELL, "dyad", *PEOPLE]  # several columns are joined into one name
GUESSED = [*CELL, "dyad", "seat", "round", *PER_SEAT]  # a column of that name needs no option
ROLES = [*GUESSED, *PEOPLE, "partner_action", "labels", *MOVE]
_NUMBERED = [("", 1), ("_", 1), ("_", 0), ("", 0)]  # as action1, action2 and so on are
TELLING = {"subject", "partner", "partner_action", "cluster"}  # roles that are never guessed
_ID = r"(?:.*\.)?(?:{})(?:_?(?:id|name|number|num|no|nr|index|idx))?"
LOOKS_LIKE = {  # other people's names for two of our columns
    "dyad": re.compile(_ID.format("match|pair|group|game|supergame|episode|run|session")),
    "seat": re.compile(_ID.format("agent|player|role|side|subject|participant")),
}


def is_telling(name: str) -> bool:
    """Say whether an unused column of this name may show that a guess is wrong."""
    return name in TELLING or any(pattern.fullmatch(name) for pattern in LOOKS_LIKE.values())


def _key_or_pattern(name: str) -> str:
    """Return a column's key, in which a * that stands for the round's number is kept."""
    return key(name.replace("*", "0star0")).replace("0star0", "*")


@dataclass(frozen=True)
class Options:
    columns: Columns = field(default_factory=dict)  # a role with no names is left unused
    actions: Sequence[str] | None = None
    treatments: Mapping[str, Sequence[str]] = field(default_factory=dict)
    sheet: str | None = None
    rounds_in_order: bool = False
    running_totals: bool | None = None  # None where the user hasn't said
    both_sides: bool | None = None
    players: int = 2
    missing: Sequence[str] = ()  # words that mark a missed choice
    other_columns: bool = False

    def __post_init__(self) -> None:
        for role in self.columns:
            if role not in ROLES:
                raise DyadlabError(f"--column: {unknown('column', role, ROLES)}")
        if not 2 <= self.players <= MOST_SEATS:
            raise DyadlabError(f"--players takes a number from 2 to {MOST_SEATS}.")
        if not self.candidates("action"):
            raise DyadlabError("--column action= needs the name of a column.")
        if self.mapped.get("labels") and (self.actions or len(self.mapped["labels"]) != 2):
            raise DyadlabError(
                "--column labels= takes two columns, the cooperative one first, in place of "
                "--actions."
            )

    @cached_property
    def mapped(self) -> dict[str, list[str]]:
        return {
            role: list(filter(None, map(_key_or_pattern, names)))
            for role, names in self.columns.items()
        }

    @cached_property
    def action_names(self) -> set[str]:
        return {name for names in self.candidates("action") for name in names}

    def holds_actions(self, column: str) -> bool:
        """Say whether a column has actions: its own, a field's as in `history.me`, or a round's."""
        return column in self.action_names or bool(self._within.fullmatch(column))

    @cached_property
    def _within(self) -> re.Pattern[str]:
        columns = (re.escape(name.partition(".")[0]) for name in self.action_names)
        return re.compile("|".join(columns).replace(r"\*", r"\d+") or "(?!)")

    def candidates(self, role: str) -> list[list[str]]:
        """List the sets of columns that could have this role, the likeliest first."""
        if role in self.mapped:
            return [self.mapped[role]] if self.mapped[role] else []
        if role in ("action", "payoff", "message", "error"):
            seats = range(self.players)
            return [
                [role],
                *([f"{role}{mark}{n + first}" for n in seats] for mark, first in _NUMBERED),
            ]
        return [[role]] if role in GUESSED else []
