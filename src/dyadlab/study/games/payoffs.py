"""The forms in which payoffs are declared: a table of outcomes, or a formula for each seat."""

import math
from collections.abc import Mapping, Sequence
from itertools import islice, product
from typing import Annotated, Any

from pydantic import BeforeValidator

from dyadlab.study.fields import listed
from dyadlab.study.games.formula import Exact, exact, formula
from dyadlab.study.games.moves import Action, Profile

MOST_LISTED = 256  # outcomes, in a table or in a prompt


def _amount(value: Any) -> float | str:
    """Return a number, or else the text of a formula."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError("needs a number or a formula")
    try:
        number = float(value)
    except ValueError:
        return formula(str(value).strip()).text
    if not math.isfinite(number):
        raise ValueError("needs a finite number")
    return number


Amount = Annotated[float | str, BeforeValidator(_amount)]
Table = dict[str, tuple[Amount, ...]]


def _payoffs(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return [_amount(each) for each in listed(value)]
    table = {}
    for outcome, entry in value.items():
        try:
            table[str(outcome)] = [_amount(each) for each in listed(entry)]
        except ValueError as error:
            raise ValueError(f"{outcome} {error}") from None
    return table


Payoffs = Annotated[
    Table | tuple[Amount, ...], BeforeValidator(_payoffs, json_schema_input_type=Any)
]


def worth(amount: Amount, names: Mapping[str, Any]) -> Exact:
    return formula(amount).number(names) if isinstance(amount, str) else exact(amount)


class PayoffTable:
    """An entry has the chooser's payoff, with its own action first, or one for each seat."""

    def __init__(self, table: Table, options: Sequence[Sequence[Action]]) -> None:
        """Check a table against each seat's actions."""
        if math.prod(map(len, options)) > MOST_LISTED:
            raise ValueError(f"a table has at most {MOST_LISTED} outcomes. Give a formula")
        self.is_symmetric = all(len(entry) == 1 for entry in table.values())
        outcomes = ["".join(profile) for profile in product(*options)]
        self._entries: dict[str, tuple[Amount, ...]] = {}
        for outcome, entry in table.items():
            if outcome not in outcomes:
                raise ValueError(f"'{outcome}' is no outcome. Those are {_some(outcomes)}")
            if self._entries.setdefault(self._key(outcome), entry) != entry:
                raise ValueError(
                    f"{outcome} differs from an entry with the others in another order"
                )
        if holes := [outcome for outcome in outcomes if self._key(outcome) not in self._entries]:
            raise ValueError(f"the table has no payoff for {_some(holes)}")
        if not self.is_symmetric and {len(entry) for entry in table.values()} != {len(options)}:
            raise ValueError("give all payoffs as numbers, or all as lists with one for each seat")
        if self.is_symmetric and len(set(map(tuple, options))) > 1:
            raise ValueError("the seats have different actions, so give a payoff for each seat")

    def _key(self, outcome: str) -> str:
        return outcome[0] + "".join(sorted(outcome[1:])) if self.is_symmetric else outcome

    def amount(self, seat: int, by_seat: Profile) -> Amount:
        if not self.is_symmetric:
            return self._entries["".join(by_seat)][seat]
        own_first = "".join([by_seat[seat], *by_seat[:seat], *by_seat[seat + 1 :]])
        return self._entries[self._key(own_first)][0]


def _some(outcomes: Sequence[str]) -> str:
    return ", ".join(islice(outcomes, 9)) + ("…" if len(outcomes) > 9 else "")
