"""The comprehension check: recorded dyads are asked about their game, off the record."""

from collections.abc import Sequence
from itertools import zip_longest

import polars as pl

from dyadlab.engines.base import Engine
from dyadlab.experiments.counterfactuals import Recording, agents_of
from dyadlab.experiments.runner import Tick, log
from dyadlab.game.comprehension import questions
from dyadlab.game.messages import printable
from dyadlab.results import CELL, DECISION

ANSWERS = pl.Schema(
    dict.fromkeys(CELL, pl.String)
    | dict.fromkeys(DECISION, pl.Int32)
    | dict.fromkeys(["topic", "question", "reply", "answer", "expected"], pl.String)
    | {"correct": pl.Boolean}
)


def ask_recordings(engine: Engine, recordings: Sequence[Recording], tick: Tick) -> pl.DataFrame:
    units = {recording.turns[0].dyad: recording.unit for recording in recordings}
    by_agent = [questions(agent, view) for agent, view, _ in agents_of(recordings)]
    rows = []
    # One question of each agent at a time, so that an engine reads each history once.
    for batch in zip_longest(*by_agent):
        asked = [question for question in batch if question]
        replies = engine.generate([question.request for question in asked])
        for question, reply in zip(asked, replies, strict=True):
            if reply.error:  # a server's failure is no wrong answer
                log.warning("A question is left out: %s", reply.error)
                continue
            agent, topic, request, expected, _ = question
            answer = question.read(reply.text, reply.truncated)
            place = [*agent.cell.name, agent.dyad, agent.seat, request.place.round]
            texts = [request.chat[-1].content.splitlines()[-1], printable(reply.text)]
            rows.append(
                [
                    *place,
                    topic,
                    *texts,
                    answer,
                    expected,
                    question.is_answered_by(answer),
                    units[agent.dyad],
                ]
            )
    for _ in range(recordings[0].cell.settings.rounds):  # all were read for the first question
        tick()
    frame = pl.DataFrame(rows, pl.Schema({**ANSWERS, "unit": pl.String()}), orient="row")
    return frame.sort(DECISION, maintain_order=True)
