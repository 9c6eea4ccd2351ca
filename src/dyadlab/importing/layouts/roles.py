"""Which of a table's columns has which role."""

from pathlib import Path

from dyadlab.errors import DyadlabError
from dyadlab.importing.options import NAMING, NUMBERS, PER_SEAT, ROLES, TEXTS, Options
from dyadlab.importing.table import NoActions, NoRounds, Table, some

Roles = dict[str, list[str]]
FILE = "file"  # stands for the file's name, where no column is called so


def find_roles(path: Path, table: Table, options: Options) -> Roles:
    """Find each role's columns: as the user names them, as the format has them, or by name."""
    roles = {role: names for role in ROLES if (names := _find(table, options, role))}
    for role in ("action", *options.mapped):
        if role not in roles and options.candidates(role):
            names = options.candidates(role)[0]
            error = missing(path, table, role, next(n for n in names if not _column(table, n)))
            has_actions = any(_column(table, name) for name in options.action_names)
            is_one_record = table.kind == "JSON" and table.cells.collect().height <= 1
            if has_actions:
                raise error
            raise NoRounds(error) if is_one_record else NoActions(str(error), table.names.keys())
    for name in (name for names in roles.values() for name in names):
        if f"{name}#2" in table.names:
            raise DyadlabError(f"{path} has two columns named '{name}'. Rename one.")
    seats = len(roles["action"])
    if seats not in (1, options.players):
        raise DyadlabError(
            f"{path}: the actions come from {seats} columns, and a match has {options.players} "
            f"players. If each column is a player's, add --players {seats}."
        )
    if "seat" not in roles | options.mapped and "subject" not in roles and seats == 1:
        roles |= {"seat": roles["player"]} if "player" in roles else {}
    for role, names in list(roles.items()):
        most = seats if role in PER_SEAT else 2 if role == "labels" else 1
        too_many = role not in NAMING and len(names) > most
        if too_many and role in options.mapped:
            raise DyadlabError(f"{path}: '{role}' can't come from {len(names)} columns here.")
        # One payoff column beside two action columns belongs to neither player for sure.
        too_few = role in PER_SEAT and role not in ("error", "player") and len(names) < seats
        if too_many or too_few or (role == "seat" and seats > 1):
            del roles[role]
    if "partner" in roles:
        roles.pop("group", None)
    _check_people(path, roles)
    for role, within in table.within.items():
        if role in roles or role == "dyad":
            scope = [n for n in within if n in table.names and n not in roles.get(role, ())]
            roles |= {role: [*scope, *roles.get(role, ())]} if scope else {}
    return roles


def missing(path: Path, table: Table, role: str, name: str, otherwise: str = "") -> DyadlabError:
    if table.kind == "JSON" and role == "action":
        otherwise = ", or with a path into the rounds, as in action=history.left,history.right"
    return DyadlabError(
        f"{path} has no column '{name}'. It has: {some(table.names.values())}. Name the right one "
        f"with --column {role}=NAME{otherwise}."
    )


def _find(table: Table, options: Options, role: str) -> list[str]:
    if role in options.mapped:
        columns = [
            _column(table, name) or (FILE if name == FILE and role in NAMING else "")
            for name in options.mapped[role]
        ]
        return columns if all(columns) else []
    default = list(table.defaults.get(role, ()))
    if default and table.names.keys() >= set(default):
        return default
    # What a whole match or participant has, such as a total payoff, is not a turn's.
    of_a_turn = role in ("round", *NUMBERS, *TEXTS)
    for prefix in table.prefixes[: 1 if of_a_turn else None]:
        for names in options.candidates(role):
            columns = [prefix + name for name in names]
            if table.names.keys() >= set(columns):
                return columns
    return []


def _column(table: Table, name: str) -> str:
    spellings = [name, *(prefix + name for prefix in table.prefixes)]
    return next((each for each in spellings if each in table.names), "")


def _check_people(path: Path, roles: Roles) -> None:
    subject = roles.get("subject", [])
    if len(roles["action"]) > 1:
        if len(subject) not in (0, len(roles["action"])) or roles.keys() & {
            "partner",
            "group",
            "partner_action",
        }:
            raise DyadlabError(
                f"{path}: where a row is one subject's, give its own move as --column action=NAME "
                "and the other as --column partner_action=NAME. Where a row is a pair's, name "
                "both people: --column subject=FIRST,SECOND."
            )
    elif roles.keys() & {"partner", "group"} and not subject:
        raise DyadlabError(f"{path}: partners need each row's own id. Add --column subject=NAME.")
    elif len(roles.get("partner", subject)) != len(subject):
        raise DyadlabError(
            f"{path}: name subject and partner by as many columns, as in --column "
            "subject=session,id --column partner=session,other_id."
        )
