"""An entry under `imported`: turns from elsewhere that stand in a study where a model would."""

from typing import Annotated

from pydantic import BeforeValidator, Field

from dyadlab.study.fields import Entry, Many, SeatCount, Some, Text, listed

_Columns = Annotated[tuple[str, ...], BeforeValidator(lambda v: () if v is None else listed(v))]


class Imported(Entry):
    files: Some[Text]
    # Where in the study they belong, if the files have no such column.
    game: str | None = None
    context: str | None = None
    treatment: str | None = None
    # The options of `dyadlab analyze`.
    columns: dict[str, _Columns] = Field(default_factory=dict)
    actions: Some[str] | None = None
    treatments: dict[str, Some[str]] = Field(default_factory=dict)
    sheet: str | None = None
    rounds_in_order: bool = False
    running_totals: bool | None = None
    both_sides: bool | None = None
    players: SeatCount = 2
    missing: Many[str] = ()
