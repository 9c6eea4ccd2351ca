"""Refusals of play settings that are each valid, but not together or not with this catalogue."""

from collections.abc import Collection, Iterable, Iterator
from math import inf

from dyadlab.errors import unknown
from dyadlab.study.catalogue import Catalogue
from dyadlab.study.cell import Cell
from dyadlab.study.config import Settings
from dyadlab.study.games.game import Game
from dyadlab.study.games.profiles import corner
from dyadlab.study.labels import ambiguity, sets_in
from dyadlab.study.strategy import RULES, Strategy

MOST_TURNS = 10_000_000


def problems(settings: Settings, catalogue: Catalogue) -> Iterator[tuple[str, str]]:
    """Yield each problem, after the name of the setting that is at fault."""
    by_game = settings.labels if isinstance(settings.labels, dict) else {}
    named: list[tuple[str, str, Iterable[str], Collection[str]]] = [
        ("opponent", "opponent", filter(None, settings.opponents), catalogue.players),
        ("labels", "game", by_game, catalogue.games),
        ("framings", "context", settings.framings, catalogue.contexts),
        ("instructions", "treatment", settings.instructions, catalogue.treatments),
    ]
    for key, kind, names, valid in named:
        yield from ((key, unknown(kind, name, valid)) for name in names if name not in valid)
    sets = (labels for game in by_game or [""] for labels in sets_in(settings.labels, game))
    yield from (("labels", problem) for labels in sets if (problem := ambiguity(labels)))
    if settings.continuation and settings.announce_end:
        yield "continuation", "ends matches at random, so `announce_end` can't be true with it"


def cell_problems(cell: Cell) -> Iterator[tuple[str, str]]:
    """Yield each way in which the settings don't fit the cell's game, after the setting's name."""
    game, settings, name = cell.game, cell.settings, cell.name.game
    for labels in sets_in(settings.labels, name):
        if len(labels) != len(game.labels):
            has = f"{len(game.labels)} actions" if game.labels else "numbers as its actions"
            cure = "Give labels by game, as in `labels: {stag_hunt: [J, F]}`"
            yield "labels", f"are {len(labels)}, but {name} has {has}. {cure}"
    if settings.payoff_order == ("BA",) and game.rules and not game.table:
        yield "payoff_order", f"would change nothing in {name}, whose rules list no outcomes"
    if len(cell.wording.names) < game.seats:
        yield "names", f"has too few for the {game.seats} seats of {name} in '{cell.name.context}'"
    for setting, most in {"personas": game.seats, "opponent": game.seats - 1}.items():
        if isinstance(entries := getattr(settings, setting), tuple) and len(entries) > most:
            yield setting, f"has {len(entries)} entries, and {name} has room for {most}"
    rounds = min(settings.rounds, 1 / (1 - settings.continuation) if settings.continuation else inf)
    if (turns := round(settings.dyads * rounds * len(game.choices))) > MOST_TURNS:
        yield (
            "dyads",
            f"make {turns:,} turns a cell, of at most {MOST_TURNS:,}. Lower them or `rounds`",
        )
    if settings.continuation and settings.rounds == 1:
        yield "continuation", "needs `rounds` of 2 or more"
    yield from (("treatments", problem) for problem in _treatment_problems(cell))
    for seat in cell.seats:
        if (strategy := cell.strategy_in(seat)) and (why := _why_unfit(strategy, game, seat)):
            yield "opponent" if seat else "models", f"{cell.players[seat]} can't play {name}: {why}"


def _treatment_problems(cell: Cell) -> Iterator[str]:
    treatment, seats, name = cell.treatment, cell.game.seats, cell.name.treatment
    if max(cell.speakers(), default=0) >= seats:
        yield f"'{name}' has a speaker beyond the {seats} seats of {cell.name.game}"
    if seats > 2 and treatment.speakers == (0, 1) and not treatment.group_instructions:
        yield (
            f"'{name}' lets only seats 0 and 1 of {cell.name.game} speak. Give it `speakers: all`, "
            "or else `group_instructions` that say who speaks"
        )


def _why_unfit(strategy: Strategy, game: Game, seat: int) -> str | None:
    if strategy.plays is None:
        return None if game.is_two_by_two else "it knows only 2×2 games. Try match_mean or random"
    for choice in game.choices_by_seat[seat]:
        others = [c for c in game.choices if c.name == choice.name and c.seat != seat]
        if strategy.plays == "others_mean" and not others:
            return f"no other seat makes the move '{choice.name}'"
        options = {a for n in range(4) for a in game.options(choice, corner(game, seat, n))}
        if strategy.plays not in {*RULES, *options}:
            return f"{strategy.plays} is not one of the actions of '{choice.name}'"
    return None
