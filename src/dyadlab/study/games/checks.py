"""What is wrong with a declared game: in its names, in its rules, or once it is tried out."""

import re
from collections.abc import Collection, Iterable, Iterator

from dyadlab.errors import unknown
from dyadlab.study.fields import IN_EVERY_PHRASE, PLACEHOLDER, misplaced
from dyadlab.study.games.formula import FUNCTIONS, Formula, formula
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import LETTERS, Profile
from dyadlab.study.games.payoffs import MOST_LISTED, worth
from dyadlab.study.games.profiles import distinct_profiles, every_profile, sampled_profiles

Problem = tuple[tuple[str, ...], str]  # the key at fault within the game, and what is wrong
_TRIED_IN_FULL = 2000  # profiles. Of a game with more, a sample of this size is tried
_IF_IT_MAY_FAIL = 20_000  # the same, where a formula fails for some numbers, as a division can
_OF_ONE_MOVE = ("own", "others", "everyone")
_TAKEN = {"seat", "seats", "target", *_OF_ONE_MOVE, *LETTERS, *FUNCTIONS, *IN_EVERY_PHRASE}


def declaration_problems(game: Game) -> Iterator[Problem]:
    """Yield what shows without playing the game."""
    yield from _name_problems(game)
    yield from _wording_problems(game)


def _formulas(amounts: Iterable[object]) -> list[Formula]:
    return [formula(amount) for amount in amounts if isinstance(amount, str)]


def _payoff_formulas(game: Game) -> list[Formula]:
    entries = game.payoffs.values() if isinstance(game.payoffs, dict) else [game.payoffs]
    return _formulas(amount for entry in entries for amount in entry)


def _unknown(
    key: tuple[str, ...], used: list[Formula], known: Collection[str]
) -> Iterator[Problem]:
    for each in used:
        for name in sorted(each.names.difference(known)):
            yield key, f"in '{each.text}': {unknown('name', name, known, listed=True)}"


def _name_problems(game: Game) -> Iterator[Problem]:
    """Go through the declaration in the order in which its names get their values."""
    letters = max(len(move.labels) for move in game.every_move.values())
    known = ["seats", *LETTERS[:letters]]
    for name, amount in game.parameters.items():
        yield from _unknown(("parameters", name), _formulas([amount]), known)
        if name in _TAKEN:
            yield ("parameters", name), "that name is taken. Choose another"
        known.append(name)
    yield from _unknown(("best_total",), _formulas([game.best_total]), known)
    known.append("seat")
    for name, move in game.every_move.items():
        key = ("moves", name) if game.moves else ()
        try:
            yield from _unknown((*key, "actions"), move.ends, known)
        except ValueError as error:
            yield (*key, "actions"), str(error)
        if name in {*known, "seats", *_OF_ONE_MOVE, *FUNCTIONS}:
            yield key, "that name is taken. Choose another"
        known.append(name)
    if game.has_one_move:
        known += _OF_ONE_MOVE
    for name, text in game.where.items():
        try:
            yield from _unknown(("where", name), [formula(text)], known)
        except ValueError as error:
            yield ("where", name), str(error)
        if name in {*known, *FUNCTIONS}:
            yield ("where", name), "that name is taken. Choose another"
        known.append(name)
    yield from _unknown(("payoffs",), _payoff_formulas(game), known)


def _wording_problems(game: Game) -> Iterator[Problem]:
    """Make sure that agents are told all that decides their payoffs."""
    valid = [*IN_EVERY_PHRASE, "seats", *game.parameters, *LETTERS[: len(game.labels)]]
    for name, move in game.every_move.items():
        if problem := misplaced(move.ask or "", [*valid, "target"]):
            yield ("moves", name, "ask") if game.moves else ("ask",), problem
    rules = " ".join(game.rules or ())
    if problem := misplaced(rules, valid):
        yield ("rules",), problem
    if game.table or not rules:
        return
    named = set(PLACEHOLDER.findall(rules))
    formulas = [*_payoff_formulas(game), *_formulas(game.where.values())]
    used = {name for each in formulas for name in each.names}
    for name in sorted(used.intersection(game.parameters) - named):
        yield ("rules",), f"must tell agents {{{name}}}, since the payoffs depend on it"
    written = set(map(float, re.findall(r"\d+(?:\.\d+)?", rules)))
    for number in sorted({c for each in formulas for c in each.constants} - {0, 1} - written):
        yield ("rules",), f"must tell agents the formula's {number}. Make it a named parameter"
    if game.labels and not named.intersection(LETTERS):
        yield ("rules",), "must name the actions as {A}, {B} and so on, since labels can change"


def play_problems(game: Game) -> Iterator[Problem]:
    """Yield what goes wrong in some round, such as a division by zero or an empty range."""
    most = _IF_IT_MAY_FAIL if any(each.may_fail for each in game.formulas) else _TRIED_IN_FULL
    try:
        profiles = sampled_profiles(game, most)
        for profile in profiles:
            for choice in game.choices:
                choice.move.scored_if_unusable(game.options(choice, profile))
        best = None if game.best_total is None else worth(game.best_total, game.constants)
    except ValueError as error:
        yield ("moves",) if game.moves else (), str(error)
        return
    if not (game.table or game.rules or _can_be_listed(game)):
        yield (), "is too large for a prompt to list its outcomes. Put them into words, in `rules`"
    totals = []
    for profile in profiles:
        try:
            totals.append(sum(game.exact_payoff(seat, profile) for seat in range(game.seats)))
        except ValueError as error:
            yield ("payoffs",), f"{error}, when the actions are {_spelled(profile)}"
            return
    if best is None:
        return
    # A sample may miss the best round, so only a full search shows that `best` is too high.
    all_were_tried = distinct_profiles(game, most) is not None
    if best < max(totals) or (best > max(totals) and all_were_tried):
        yield ("best_total",), f"is {float(best):g}, but the best round pays {float(max(totals)):g}"


def _can_be_listed(game: Game) -> bool:
    numbered = enumerate(every_profile(game))
    return game.has_one_choice_each and all(number < MOST_LISTED for number, _ in numbered)


def _spelled(profile: Profile) -> str:
    return ", ".join(profile)
