"""Beliefs: recorded agents are asked, off the record, what the others will choose."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import Any

import polars as pl

from dyadlab.engines.base import Engine, Reply, softmax
from dyadlab.experiments.counterfactuals import Recording, agents_of
from dyadlab.experiments.runner import Tick
from dyadlab.game.agent import Agent
from dyadlab.game.beliefs import Belief, beliefs, best_replies
from dyadlab.game.comprehension import read_action, read_number
from dyadlab.game.messages import printable
from dyadlab.game.view import Round, by_round
from dyadlab.results import CELL, DECISION

ANSWERS = pl.Schema(
    dict.fromkeys(CELL, pl.String)
    | dict.fromkeys([*DECISION, "about_seat"], pl.Int32)
    | dict.fromkeys(["move", "condition", "actual", "reply"], pl.String)
    | {"options": pl.List(pl.String), "belief": pl.List(pl.Float64)}
    | {"label_mass": pl.Float64, "best_reply": pl.Boolean}
)
Row = dict[str, Any]


def ask_beliefs(engine: Engine, recordings: Sequence[Recording], tick: Tick) -> pl.DataFrame:
    cell = recordings[0].cell
    # Only forced decoding shows that a server has token probabilities.
    is_stated = bool(cell.models[cell.name.model].url) and cell.settings.decoding == "free"
    agents = list(agents_of(recordings))
    units = {recording.turns[0].dyad: recording.unit for recording in recordings}
    by_agent: list[list[Row]] = [[] for _ in agents]
    for of_agents in zip_longest(*(_questions_by_round(*agent) for agent in agents), fillvalue=()):
        # One question of each agent at a time, so that an engine reads each history once.
        for batch in zip_longest(*of_agents):
            asked = [(rows, belief) for rows, belief in zip(by_agent, batch) if belief]
            answers = _answers(engine, [belief for _, belief in asked], is_stated)
            for (rows, belief), answer in zip(asked, answers, strict=True):
                rows.append(_row(belief) | answer)
        tick()
    rows = [
        row | {"unit": units[agent.dyad]}
        for (agent, view, _), of_agent in zip(agents, by_agent)
        for row in _with_best_replies(agent, view, of_agent)
    ]
    frame = pl.DataFrame(rows, pl.Schema({**ANSWERS, "unit": pl.String()}))
    return frame.sort(DECISION, maintain_order=True)


def _questions_by_round(
    agent: Agent, view: list[Round], recording: Recording
) -> Iterator[Iterable[Belief]]:
    for number, turns in enumerate(by_round(recording.turns), 1):
        yield beliefs(agent, view[:number], tuple(turn.action for turn in turns))


def _answers(engine: Engine, asked: list[Belief], is_stated: bool) -> list[Row]:
    requests = [belief.request for belief in asked]
    if is_stated:
        return list(map(_stated, asked, engine.generate(requests)))
    return [
        {"belief": None if s.error else softmax(s.logits), "label_mass": s.label_mass}
        for s in engine.score(requests)
    ]


def _stated(belief: Belief, reply: Reply) -> Row:
    """Take a stated answer as a belief that is certain."""
    names = belief.agent.narrator.names
    if belief.about.move.labels:
        action = read_action(reply.text, belief.request.labels, names[belief.about.seat])
    else:
        action = read_number(reply.text, names, bool(reply.truncated))
    certain = [float(option == action) for option in belief.options]
    return {"belief": certain if any(certain) else None, "reply": printable(reply.text)}


def _row(belief: Belief) -> Row:
    place, about = belief.request.place, belief.about
    return belief.agent.cell.name._asdict() | {
        **{"dyad": place.dyad, "seat": place.seat, "round": place.round},
        **{"about_seat": about.seat, "move": about.name, "condition": belief.condition},
        **{"options": list(belief.options), "actual": belief.profile[about.number]},
    }


def _with_best_replies(agent: Agent, view: list[Round], rows: list[Row]) -> Iterator[Row]:
    """Say for each round and condition whether the action was a best reply to the beliefs."""

    def occasion(row: Row) -> tuple[int, str]:
        return row["round"], row["condition"]

    for (number, _), group in groupby(sorted(rows, key=occasion), occasion):
        together = list(group)
        expected = {row["about_seat"]: row["belief"] for row in together if row["belief"]}
        best = best_replies(agent.cell.game, agent.seat, expected)
        is_best = None if best is None else view[number - 1].answers[0].action in best
        yield from (row | {"best_reply": is_best} for row in together)
