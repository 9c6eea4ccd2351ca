"""The comprehension check: recorded dyads are asked about their game, off the record."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

import polars as pl

from dyadlab.engines.base import Engine
from dyadlab.experiments.counterfactuals import Recording, check_weights, load_recordings
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.runner import Runner, Tick, log
from dyadlab.experiments.store import Store
from dyadlab.game.comprehension import questions
from dyadlab.game.loop import Agent
from dyadlab.game.messages import printable
from dyadlab.game.turns import as_seen
from dyadlab.models.locations import ModelFiles
from dyadlab.results import CELL, DECISION
from dyadlab.study.cell import Cell

_SPARE_TOKENS = 96  # for a question and its answer
ANSWERS = pl.Schema(
    dict.fromkeys(CELL, pl.String)
    | dict.fromkeys(DECISION, pl.Int32)
    | dict.fromkeys(["topic", "question", "reply", "answer", "expected"], pl.String)
    | {"correct": pl.Boolean}
)


def ask_recordings(engine: Engine, recordings: Sequence[Recording]) -> pl.DataFrame:
    units = {recording.turns[0].dyad: recording.unit for recording in recordings}
    by_agent = [
        questions(Agent(cell, turns[0].dyad, seat), as_seen(turns, seat))
        for seat in (0, 1)
        for cell, turns in recordings
        if seat in cell.seats_of(cell.name.model)
    ]
    rows = []
    # One question of each agent at a time, so that an engine reads each history once.
    for batch in zip_longest(*by_agent):
        asked = [question for question in batch if question]
        replies = engine.generate([question.request for question in asked])
        for question, reply in zip(asked, replies, strict=True):
            if reply.error:  # a server's failure is no wrong answer
                log.warning("A question is left out: %s", reply.error)
                continue
            agent, topic, request, expected = question
            answer = question.read(reply.text, reply.truncated)
            place = [*agent.cell.name, agent.dyad, agent.seat, request.place.round]
            texts = [request.chat[-1].content.splitlines()[-1], printable(reply.text)]
            rows.append(
                [*place, topic, *texts, answer, expected, answer == expected, units[agent.dyad]]
            )
    frame = pl.DataFrame(rows, pl.Schema({**ANSWERS, "unit": pl.String()}), orient="row")
    return frame.sort(DECISION, maintain_order=True)


def check_comprehension(result: ResultFile, cell: Cell, runner: Runner) -> None:
    recordings, weights = load_recordings(result.sources[0], cell, result.dyads)
    if not recordings:
        result.write(pl.DataFrame(schema=ANSWERS), [])
        return
    name = cell.name.model

    def work(batch: list[Recording], tick: Tick) -> pl.DataFrame:
        answers = ask_recordings(runner.engines[name], batch)
        for _ in range(cell.settings.rounds):
            tick()
        return answers

    rows, blocks = runner.complete(
        f"comprehension {cell.name}",
        Store(result.digest),
        {recording.unit: recording for recording in recordings},
        [_greedy(cell)],
        [ModelFiles(name, cell.models[name])],
        work,
        check=partial(check_weights, weights),
        spare=_SPARE_TOKENS,
    )
    result.write(rows, blocks)


def _greedy(cell: Cell) -> Cell:
    """Return the cell without temperature or penalty, which would count against the model."""
    sampler = cell.settings.sampler.model_copy(update={"temperature": 0.0, "repeat_penalty": 1.0})
    settings = cell.settings.model_copy(update={"sampler": sampler})
    return cell.model_copy(update={"settings": settings, "varied": ()})
