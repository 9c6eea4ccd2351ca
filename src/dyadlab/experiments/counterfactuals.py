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
from dyadlab.game.agent import Agent
from dyadlab.game.messages import filler
from dyadlab.game.turns import Turn
from dyadlab.game.view import Answer, Round, ShownMessage, as_seen, by_round
from dyadlab.study.cell import Cell
from dyadlab.study.definitions import Condition, MessagePair
from dyadlab.study.games.moves import Action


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

    @property
    def options(self) -> tuple[Action, ...]:
        game, answer = self.agent.cell.game, self.rounds[-1].answers[-1]
        return game.options(game.choices[answer.choice], answer.seen)

    def played(self) -> Request:
        return self.agent.request("action", self.rounds)

    def _with_round(self, now: Round) -> Request:
        return self.agent.request("action", [*self.rounds[:-1], now])

    def under(self, condition: Condition) -> Request:
        """Return Experiment 1's request, in which only the action prompt's text block changes."""
        now = self.rounds[-1]
        shown = (
            ShownMessage(self._text(condition, heard), heard.sender, condition.shown_as)
            for heard in now.heard
        )
        return self._with_round(now._replace(heard=tuple(shown) if condition.text else ()))

    def _text(self, condition: Condition, heard: ShownMessage) -> str:
        now = self.rounds[-1]
        if condition.text != "dummy":
            texts = {"partner": heard.text, "own": now.sent, "fixed": condition.wording}
            return texts[str(condition.text)] or ""
        key = self.agent.place("message", now.number).key
        if earlier := now.heard.index(heard):  # so that each sender's dummy text is another
            key = (*key, earlier)
        return filler(len(heard.text), self.agent.narrator.wording.fillers, key)

    def crossed(self, crossing: Crossing, pairs: Sequence[MessagePair]) -> Request:
        """Return Experiment 2's request: a synthetic last round, a standard message, none sent."""
        now, seat = self.rounds[-1], self.turn.seat
        pair = pairs[(self.turn.dyad + seat) % len(pairs)]
        own, other = now.before[seat] if now.before else "A", crossing.partner_played
        before = (other, own) if seat else (own, other)
        heard = (ShownMessage(getattr(pair, crossing.message), 1 - seat),)
        return self._with_round(
            Round(now.number, before, now.intended, None, heard, (Answer(seat),))
        )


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


def agents_of(recordings: Sequence[Recording]) -> Iterator[tuple[Agent, list[Round], Recording]]:
    """Yield each agent of the cell's own model with its view of the match, seat by seat."""
    for seat, recording in product(recordings[0].cell.seats, recordings):
        cell, turns = recording
        if seat in cell.seats_of(cell.name.model):
            yield Agent(cell, turns[0].dyad, seat), as_seen(cell.game, turns, seat), recording


def _decisions(agent: Agent, view: list[Round], recording: Recording) -> list[list[Decision]]:
    """Return an agent's decisions by round. Where it had one option, it wasn't asked."""
    game, unit = agent.cell.game, recording.unit
    return [
        [
            Decision(agent, turns[answer.choice], [*view[:index], now.up_to(answer.choice)], unit)
            for answer in now.answers
            if len(game.options(game.choices[answer.choice], answer.seen)) > 1
        ]
        for index, (now, turns) in enumerate(zip(view, by_round(recording.turns)))
    ]


def decisions_by_round(recordings: Sequence[Recording]) -> Iterator[list[Decision]]:
    """Yield the decisions round by round, so that an engine extends each agent's history once."""
    for of_agents in zip(*(_decisions(*agent) for agent in agents_of(recordings))):
        yield [decision for decisions in of_agents for decision in decisions]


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
