"""How oTree names the columns of its wide export: `app.round.player.field`."""

import re

FIELD = re.compile(
    r"(?P<app>\w+)\.(?P<round>\d{1,6})\.(?P<name>(?:player|group|subsession)\.(?P<short>\w+))"
)


def names_of_field(column: str) -> set[str]:
    """Return a column's names. `pd.1.player.choice` also goes by `player.choice` and `choice`."""
    field = FIELD.fullmatch(column)
    return {column, field["name"], field["short"]} if field else {column}
