"""Recorded decisions, and the prompts that they might have had."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import polars as pl

from dyadlab.engines.base import Engine, Request, Score
from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.simulate import dyads_of
from dyadlab.experiments.store import Weights, check_same_weights
from dyadlab.files import digest
from dyadlab.game.loop import Agent
from dyadlab.game.messages import filler
from dyadlab.game.prompts import Outcome, Round, ShownMessage
from dyadlab.game.turns import Turn, as_seen
from dyadlab.study.cell import Cell
from dyadlab.study.definitions import Condition, MessagePair
from dyadlab.study.fields import Action


class Crossing(NamedTuple):
    """A condition of Experiment 2."""

    partner_played: Action
    message: str

    def __str__(self) -> str:
        return f"after_{self.partner_played.lower()}_{self.message}"


CROSSINGS = [
    Crossing(action, message)
    for action in ("A", "B")
    for message in ("mutual_benefit", "self_prioritizing")
]


class Recording(NamedTuple):
    """A complete dyad as it was played."""

    cell: Cell
    turns: list[Turn]

    @property
    def unit(self) -> str:
        """Its name in a store. A dyad that is played again and comes out otherwise gets another."""
        played = [(turn.action, turn.prompt_hash, turn.message_seen) for turn in self.turns]
        return f"{self.cell.name.context}-{self.turns[0].dyad}-{digest(played)[:8]}"


class Decision(NamedTuple):
    agent: Agent
    turn: Turn
    rounds: list[Round]  # up to and including its own
    unit: str

    def played(self) -> Request:
        return self.agent.request("action", self.rounds)

    def _with_round(self, now: Round) -> Request:
        return self.agent.request("action", [*self.rounds[:-1], now])

    def under(self, condition: Condition) -> Request:
        """Return Experiment 1's request, in which only the action prompt's text block changes."""
        now = self.rounds[-1]
        heard = now.heard.text if now.heard else ""
        match condition.text:
            case None:
                return self._with_round(now._replace(heard=None))
            case "dummy":
                place = self.agent.place("message", now.number)
                text = filler(len(heard), self.agent.cell.wording.fillers, place)
            case source:
                text = {"partner": heard, "own": now.sent, "fixed": condition.wording}[source] or ""
        return self._with_round(now._replace(heard=ShownMessage(text, condition.shown_as)))

    def crossed(self, crossing: Crossing, pairs: Sequence[MessagePair]) -> Request:
        """Return Experiment 2's request: a synthetic last round, a standard message, none sent."""
        now = self.rounds[-1]
        pair = pairs[(self.turn.dyad + self.turn.seat) % len(pairs)]
        before = Outcome(now.before.own if now.before else "A", crossing.partner_played)
        heard = ShownMessage(getattr(pair, crossing.message))
        return self._with_round(Round(now.number, before, heard=heard, flipped=now.flipped))


def load_recordings(played: ResultFile, cell: Cell, count: int) -> tuple[list[Recording], Weights]:
    """Return the lowest-numbered complete dyads, and the weights that played them.

    `cell` is the study's, not the file's: dummy texts or a server's address may have changed
    since, and the file's stamp shows that nothing which decided play has.
    """
    turns, metadata = played.read()
    complete = turns.filter(pl.col("error").is_null().all().over("dyad"))
    dyads = list(dyads_of(complete).values())[:count]
    return [Recording(cell, dyad) for dyad in dyads], metadata["weights"]


def check_weights(played: Weights, now: Weights) -> None:
    check_same_weights(played, now, "the dyads to be replayed")


def decisions_by_round(recordings: Sequence[Recording]) -> Iterator[list[Decision]]:
    """Yield the decisions round by round, so that an engine extends each agent's history once."""
    agents = []
    for seat, recording in product((0, 1), recordings):
        cell, turns = recording
        if seat in cell.seats_of(cell.name.model):
            agent = Agent(cell, turns[0].dyad, seat)
            of_seat = [turn for turn in turns if turn.seat == seat]
            agents.append((agent, of_seat, as_seen(turns, seat), recording.unit))
    for index in range(recordings[0].cell.settings.rounds):
        yield [
            Decision(a, turns[index], seen[: index + 1], unit) for a, turns, seen, unit in agents
        ]


def score_as_played(engine: Engine, decisions: Sequence[Decision]) -> list[Score]:
    """Score the played prompts afresh, and insist that they are the ones recorded."""
    scores = engine.score([decision.played() for decision in decisions])
    for (_, turn, _, _), score in zip(decisions, scores, strict=True):
        if turn.prompt_hash not in (None, score.prompt_hash):
            raise DyadlabError(
                f"The prompt of {turn.model}/{turn.game}/{turn.context}, dyad {turn.dyad}, seat "
                f"{turn.seat}, round {turn.round} is not the one that was played: the prompt "
                "builder, chat template or tokenizer has changed since. Use the versions in the "
                "cell's metadata, or play afresh under another `seed`."
            )
    return scores
