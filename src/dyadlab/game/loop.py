"""The one round loop. It advances many dyads together, whatever their game and players."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby, zip_longest

from dyadlab.engines.base import Engine, Phase, Place, Request
from dyadlab.engines.interventions import Edit
from dyadlab.game.agent import Player
from dyadlab.game.turns import Turn
from dyadlab.study.cell import Cell
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Choice

Engines = Mapping[str, Engine]


def match_length(cell: Cell, dyad: int) -> int:
    """Draw a match's rounds from the seed and the dyad's number, alike in every cell."""
    chance, cap = cell.settings.continuation, cell.settings.rounds
    if chance is None:
        return cap
    draws = (Place(str(cell.seed), dyad, 0, n, "continuation").draw() for n in range(1, cap))
    return next((number for number, draw in enumerate(draws, 1) if draw >= chance), cap)


def waves(game: Game) -> list[list[Choice]]:
    """Return a round's choices in the order of asking, with at most one of a seat at a time."""
    return [
        [choice for choice in wave if choice]
        for step in game.steps
        for wave in zip_longest(*(list(own) for _, own in groupby(step, lambda c: c.seat)))
    ]


class Match:
    """One dyad in play."""

    def __init__(self, cell: Cell, dyad: int, edit: Edit | None) -> None:
        self.cell, self.dyad, self.length = cell, dyad, match_length(cell, dyad)
        self.rounds: list[list[Turn]] = []
        self.players = [Player(cell, dyad, seat, edit, self.rounds) for seat in cell.seats]
        self.waves, self._presentation = waves(cell.game), str(cell.presentation(dyad))

    def open_round(self) -> None:
        self.rounds.append(list(map(self._new_turn, self.cell.game.choices)))

    def _new_turn(self, choice: Choice) -> Turn:
        place = self.dyad, choice.seat, len(self.rounds) + 1
        shown = self.players[choice.seat].player, self._presentation
        return Turn(*self.cell.name, *place, *shown, move=choice.name, target=choice.target)

    def movers(self, wave: int) -> Iterator[Player]:
        """Yield the players that choose in this wave, each with that choice in hand."""
        for choice in self.waves[wave] if wave < len(self.waves) else ():
            self.players[choice.seat].choice = choice
            yield self.players[choice.seat]

    def close_round(self) -> None:
        turns = self.rounds[-1]
        profile = tuple(turn.action for turn in turns)
        for player in self.players:
            sent = (turn.message_sent for turn in turns if turn.seat != player.seat)
            if heard := [message for message in sent if message is not None]:
                turns[player.choices[0].number].message_seen = "\n".join(heard)
            turns[player.choices[-1].number].payoff = self.cell.game.payoff(player.seat, profile)
            player.close_round(profile)

    @property
    def goes_on(self) -> bool:
        return len(self.rounds) < self.length and not any(turn.error for turn in self.rounds[-1])


def play(
    dyads: Sequence[tuple[Cell, int]],
    engines: Engines,
    on_round: Callable[[], None] = lambda: None,
    edits: Sequence[Edit | None] = (None,),
) -> list[Turn]:
    """Play the numbered dyads of cells that differ in their wording and games at most.

    They are played once under each of `edits`, with the same draws. Turns come in that order.
    """
    matches = playing = [Match(*dyad, edit) for edit in edits for dyad in dyads]
    for number in range(1, dyads[0][0].settings.rounds + 1):
        for match in playing:
            match.open_round()
        for speakers in _speakers(playing, number):
            _talk(speakers, engines)
        for wave in range(max((len(match.waves) for match in playing), default=0)):
            _choose([player for match in playing for player in match.movers(wave)], engines)
        for match in playing:
            match.close_round()
        playing = [match for match in playing if match.goes_on]
        on_round()
    return [turn for match in matches for turns in match.rounds for turn in turns]


def _speakers(matches: Sequence[Match], round: int) -> list[list[Player]]:
    """Return the players who write in this round, in groups that write at one time."""
    by_match = [[m.players[seat] for seat in m.cell.speakers(round)] for m in matches]
    if any(match.cell.treatment.sequential for match in matches):
        return [[player for player in turn if player] for turn in zip_longest(*by_match)]
    return [[player for speakers in by_match for player in speakers]]


def _by_engine(
    players: list[Player], engines: Engines, phase: Phase
) -> Iterator[tuple[Engine, list[Player], list[Request]]]:
    # Seat by seat, so that agents who act together lie side by side in an engine's cache.
    asked = sorted((p for p in players if not p.strategy), key=lambda player: player.seat)
    for name in dict.fromkeys(player.player for player in asked):
        group = [player for player in asked if player.player == name]
        yield engines[name], group, [player.request(phase, player.view) for player in group]


def _talk(players: list[Player], engines: Engines) -> None:
    """Let all write before any message is delivered."""
    written = [(player, player.scripted_message()) for player in players if player.strategy]
    for engine, group, requests in _by_engine(players, engines, "message"):
        written += zip(group, engine.generate(requests), strict=True)
    for player, reply in written:
        player.send(reply)


def _choose(players: list[Player], engines: Engines) -> None:
    settings, asked = players[0].cell.settings, []
    for player in players:
        if player.strategy or len(player.options) == 1:
            player.act_unasked()
        else:
            asked.append(player)
    if settings.reasoning != "none":
        for engine, group, requests in _by_engine(asked, engines, "thought"):
            for player, reply in zip(group, engine.generate(requests), strict=True):
                player.think(reply)
    for engine, group, requests in _by_engine(asked, engines, "action"):
        if settings.decoding == "forced":
            for player, score in zip(group, engine.score(requests), strict=True):
                player.act_forced(score)
        else:
            for player, reply in zip(group, engine.generate(requests), strict=True):
                player.act_freely(reply)
    for player in players:
        player.settle()
