"""oTree's exports: the wide one, with columns named `app.round.player.field`, and an app's."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from dyadlab.importing.formats.otree_columns import FIELD, names_of_field
from dyadlab.importing.options import Options
from dyadlab.importing.table import ROW, Table, as_text, choose

_ROUND = "subsession.round_number"


def is_wide_export(table: Table, options: Options) -> bool:
    return any(options.action_names & (names_of_field(name) - {name}) for name in table.names)


def unstacked(path: Path, table: Table, options: Options) -> Table:
    """Make a row for each participant and round of the app that has the actions."""
    apps: dict[str, dict[int, dict[str, str]]] = {}
    for field in filter(None, map(FIELD.fullmatch, table.names)):
        rounds = apps.setdefault(field["app"], {})
        rounds.setdefault(int(field["round"]), {})[field["name"]] = field[0]
    playing = {n.split(".")[0] for n in table.names if options.action_names & names_of_field(n)}
    fitting = {name: rounds for name, rounds in apps.items() if name in playing}
    rounds = choose(path, "app", fitting, fitting, options.sheet if len(fitting) > 1 else None)
    wide = table.cells.collect()
    shared = [name for name in table.names if not FIELD.fullmatch(name)]
    # An app of one round, such as the instructions or a survey, may hold the treatment.
    once = (app for name, app in apps.items() if name not in playing and len(app) == 1)
    shared += [column for app in once for fields in app.values() for column in fields.values()]
    cells = pl.concat(
        (
            wide.select(ROW, *shared, **fields)
            .filter(pl.any_horizontal(as_text(name).str.contains(r"\S") for name in fields))
            .with_columns(pl.lit(str(number)).alias(_ROUND))
            for number, fields in sorted(rounds.items())
        ),
        how="diagonal",
    )
    return _as_one_app(table, cells, "oTree's wide export")


def is_app_export(table: Table) -> bool:
    return {"participant.code", _ROUND} <= table.names.keys()


def of_one_app(table: Table) -> Table:
    return _as_one_app(table, table.cells.collect(), "oTree's export of one app")


def _as_one_app(table: Table, cells: pl.DataFrame, kind: str) -> Table:
    # oTree fills in a payoff of 0 where an app sets none.
    payoffs = cells.get_column("player.payoff", default=pl.Series([""])).cast(pl.String)
    if not payoffs.str.contains("[1-9]").any():
        cells = cells.drop("player.payoff", strict=False)
    return replace(
        table,
        kind=kind,
        cells=cells.lazy(),
        names={name: table.names.get(name, name) for name in cells.columns[1:]},
        prefixes=("player.", "group.", "subsession.", "participant.", "session.config.", ""),
        defaults={
            "round": [_ROUND],
            "subject": ["participant.code"],
            "group": ["group.id_in_subsession"],
        },
        within={role: ["session.code"] for role in ("subject", "partner", "dyad")},
    )
