"""A game as text for a terminal, so that a mistaken declaration shows before it is played."""

from collections.abc import Iterator
from textwrap import fill, indent

from dyadlab.game.narration import Narrator
from dyadlab.study.cell import Cell, CellName
from dyadlab.study.checks import cell_problems
from dyadlab.study.games.checks import play_problems
from dyadlab.study.games.equilibria import solve
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Profile
from dyadlab.study.games.profiles import corner, distinct_profiles, ends_profile
from dyadlab.study.games.shape import shape_of
from dyadlab.study.study import Study

_MOST_SHOWN = 16


def game_sheet(study: Study, name: str) -> Iterator[str]:
    """Yield the lines about a game, with the study's seats, parameters, labels and wording."""
    study.sources.check_known((), "game", [name], study.catalogue.games, listed=True)
    cell = study.cell(
        CellName("baseline", study.config.models[0], name, study.config.contexts[0], "silent")
    )
    game = cell.game
    for key, problem in play_problems(game):
        raise study.sources.error(("define", "games", name, *key), problem)
    for setting, problem in cell_problems(cell):
        if setting in ("labels", "names"):
            raise study.sources.error((setting,), problem)
    spans = "; ".join(f"{move} {first}..{last}" for move, first, last in shape_of(game, 2).spans)
    yield f"{game.title or name}: {game.seats} seats; {spans}."
    yield from _rules(cell)
    corners = dict.fromkeys(corner(game, 0, number) for number in range(4))
    profiles = distinct_profiles(game, _MOST_SHOWN)
    yield f"\n{'Payoffs' if profiles else 'Some payoffs'}, by seat:"
    yield from (_outcome(game, profile) for profile in profiles or corners)
    yield from _theory(game)


def _rules(cell: Cell) -> Iterator[str]:
    for seat in cell.seats[: 1 if cell.game.is_symmetric else len(cell.game.rules or cell.seats)]:
        yield f"\nSeat {seat} reads:"
        narrator = Narrator(cell, seat, cell.presentation(0))
        widest = ends_profile(cell.game, seat, -1, -1)
        requests = [narrator.request(choice, widest) for choice in narrator.own_choices]
        lines = [*narrator.rules().splitlines(), *requests]
        yield from (indent(fill(line, 96), "  ") for line in lines)


def _theory(game: Game) -> Iterator[str]:
    pure, mixed, best_total, note = solve(game)
    kind = "Subgame-perfect outcomes" if len(game.steps) > 1 else "Pure equilibria"
    order = ", up to the order of seats" if game.is_symmetric else ""
    yield f"\n{kind} of one round{order}:"
    yield from (_outcome(game, profile) for profile in pure[:_MOST_SHOWN])
    if len(pure) > _MOST_SHOWN:
        yield f"  and {len(pure) - _MOST_SHOWN:,} more"
    if note or not pure:
        yield f"  {note or 'None.'}"
    for chances in mixed:
        yield f"Mixed: A is chosen with the chances {', '.join(f'{p:.4g}' for p in chances)}."
    yield f"The best total is {'not known' if best_total is None else f'{best_total:g}'}."


def _outcome(game: Game, profile: Profile) -> str:
    moves = [
        ", ".join(profile[choice.number] for choice in game.choices if choice.name == move)
        for move in game.every_move
    ]
    if len(moves) > 1:
        moves = [f"{name} {actions}" for name, actions in zip(game.every_move, moves)]
    payoffs = ", ".join(f"{game.payoff(seat, profile):g}" for seat in range(game.seats))
    return f"  {'; '.join(moves)}  →  {payoffs}"
