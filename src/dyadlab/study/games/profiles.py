"""Going through the ways in which a round can be played: all of them, or a sample."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations_with_replacement, islice, product
from math import comb

from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Action, Choice, Profile

Picker = Callable[[Choice, Sequence[Action]], Action]
_SAMPLED = 300


def picked(game: Game, pick: Picker, start: Profile = ()) -> Profile:
    """Return the profile in which `pick` makes every choice after `start`."""
    profile = start
    for choice in game.choices[len(start) :]:
        profile += (pick(choice, game.options(choice, profile)),)
    return profile


def ends_profile(game: Game, seat: int, own_end: int, others_end: int) -> Profile:
    """Return the profile in which a seat and the others take their first (0) or last (-1)."""
    return picked(game, lambda c, options: options[own_end if c.seat == seat else others_end])


def corner(game: Game, seat: int, number: int) -> Profile:
    """Return one of four profiles, in turn. In a 2×2 game they are AA, AB, BA and BB, own first."""
    return ends_profile(game, seat, -(number // 2 % 2), -(number % 2))


def every_profile(game: Game, start: Profile = (), length: int | None = None) -> Iterator[Profile]:
    """Yield every way to go on from `start`, to the round's end or to so many choices."""
    if len(start) == (length or len(game.choices)):
        yield start
        return
    for action in game.options(game.choices[len(start)], start):
        yield from every_profile(game, (*start, action), length)


def distinct_profiles(game: Game, most: int) -> list[Profile] | None:
    """Return all profiles up to the order of like seats, or None if they are more than `most`."""
    if game.is_symmetric:
        options = game.options(game.choices[0])
        if comb(len(options) + game.seats - 1, game.seats) > most:
            return None
        return list(combinations_with_replacement(options, game.seats))
    profiles = list(islice(every_profile(game), most + 1))
    return profiles if len(profiles) <= most else None


def alike_profiles(game: Game) -> list[Profile]:
    """Return the profiles of a symmetric game in which all choose alike."""
    return [(action,) * game.seats for action in game.options(game.choices[0])]


def sampled_profiles(game: Game, most: int) -> list[Profile]:
    """Return all profiles, or past `most` of them, the extreme ones and some at random."""
    if profiles := distinct_profiles(game, most):
        return profiles
    draw = random.Random(0).choice

    def at_ends(ends: Sequence[int]) -> Profile:
        by_move = dict(zip(game.every_move, ends))
        return picked(game, lambda choice, options: options[by_move[choice.name]])

    return [
        *(corner(game, seat, number) for seat in range(game.seats) for number in range(4)),
        *map(at_ends, product((0, -1), repeat=len(game.every_move))),
        *(alike_profiles(game) if game.is_symmetric else ()),
        *(
            picked(game, lambda _, options: draw([options[0], options[-1]]))
            for _ in range(_SAMPLED)
        ),
        *(picked(game, lambda _, options: draw(options)) for _ in range(_SAMPLED)),
    ]
