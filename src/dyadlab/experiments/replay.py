"""Experiments 1 and 2: recorded decisions, scored again under counterfactual prompts."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import polars as pl

from dyadlab.engines.base import Chat, Engine, Request, Score, softmax
from dyadlab.experiments.auto_backend import begun_on
from dyadlab.experiments.counterfactuals import (
    CROSSINGS,
    Decision,
    Recording,
    check_weights,
    decisions_by_round,
    load_recordings,
    score_as_played,
)
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.runner import Runner, Tick, log
from dyadlab.experiments.store import Store
from dyadlab.models.locations import ModelFiles
from dyadlab.results import DECISION, MOVE, STRATUM
from dyadlab.study.cell import Cell
from dyadlab.study.definitions import Condition, MessagePair

Counterfactuals = Mapping[str, Callable[[Decision], Request]]
SPARE_TOKENS = 96  # for a standard message, and a last-round block in round 1
SCORES = pl.Schema(
    dict.fromkeys(STRATUM, pl.String)
    | dict.fromkeys(DECISION, pl.Int32)
    | {"condition": pl.String}
    | dict.fromkeys(["logit_a", "logit_b", "p_a", "label_mass"], pl.Float64)
    | {"censored": pl.Boolean, "prompt_hash": pl.String}
    | {"p_a_recorded": pl.Float64, "p_a_as_played": pl.Float64}
    | {"move": pl.String(), "target": pl.Int32(), "options": pl.List(pl.String)}
    | {"policy": pl.List(pl.Float64), "gap": pl.Float64()}
)


def message_conditions(conditions: Mapping[str, Condition]) -> Counterfactuals:
    return {name: partial(Decision.under, condition=c) for name, c in conditions.items()}


def history_conditions(pairs: Sequence[MessagePair]) -> Counterfactuals:
    return {str(c): partial(Decision.crossed, crossing=c, pairs=pairs) for c in CROSSINGS}


def score_recordings(
    engine: Engine,
    recordings: Sequence[Recording],
    tick: Tick = lambda: None,
    *,
    experiments: Sequence[Counterfactuals],
) -> list[pl.DataFrame]:
    """Return each experiment's policies: a row for each recorded decision and condition.

    A dyad for which a server left any policy out has no rows, since all are compared.
    """
    rows: list[list[dict[str, object]]] = [[] for _ in experiments]
    spoiled = {}
    for decisions in decisions_by_round(recordings):
        asked = [
            (table, name, tuple(map(ask, decisions)))
            for table, conditions in zip(rows, experiments)
            for name, ask in conditions.items()
        ]
        changed = {requests for *_, requests in asked} - {tuple(d.played() for d in decisions)}
        scores = {requests: engine.score(requests) for requests in sorted(changed, key=_by_text)}
        # The played prompt comes last: the next round goes on from it.
        as_played = score_as_played(engine, decisions)
        for table, name, requests in asked:
            for decision, score, actual in zip(
                decisions, scores.get(requests, as_played), as_played
            ):
                if error := score.error or actual.error:
                    spoiled[decision.unit] = error
                else:
                    table.append(_row(name, decision, score, actual))
        tick()
    for unit, error in spoiled.items():
        log.warning("The dyad %s is left out of the replay: %s", unit, error)
    frames = (pl.DataFrame(table, pl.Schema({**SCORES, "unit": pl.String()})) for table in rows)
    is_whole = ~pl.col("unit").is_in(list(spoiled))
    return [frame.filter(is_whole).sort(DECISION, maintain_order=True) for frame in frames]


def _by_text(requests: Sequence[Request]) -> list[tuple[int, Chat]]:
    """Order conditions so that each shares the most with the one before.

    Experiment 2's chats have fewer turns, and part sooner from the played one, so they go first.
    """
    return [(len(request.chat), request.chat) for request in requests]


def _row(condition: str, decision: Decision, score: Score, as_played: Score) -> dict[str, object]:
    turn, policy, fresh = decision.turn, softmax(score.logits), softmax(as_played.logits)
    row = {column: getattr(turn, column) for column in [*STRATUM, *DECISION, *MOVE]}
    row |= {"condition": condition, "unit": decision.unit, "prompt_hash": score.prompt_hash}
    row |= {"label_mass": score.label_mass, "censored": score.censored}
    row |= {"options": list(decision.options), "policy": policy}
    if turn.policy:  # the total variation distance, which at two actions is the gap in P(A)
        row["gap"] = sum(abs(now - then) for now, then in zip(fresh, turn.policy)) / 2
    if turn.value is None:
        row |= {"logit_a": score.logits[0], "logit_b": score.logits[1], "p_a": policy[0]}
        row |= {"p_a_recorded": turn.p_a, "p_a_as_played": fresh[0]}
    return row


def replay(
    cell: Cell, experiments: Sequence[tuple[ResultFile, Counterfactuals]], runner: Runner
) -> None:
    """Make each experiment's result. Done together, they evaluate each history only once."""
    conditions_of, first = dict(experiments), experiments[0][0]
    stores = {result: Store(result.digest) for result in conditions_of}
    if len(stores) > 1 and len(begun_on(stores.values())) > 1:  # a batch goes to one backend
        for experiment in experiments:
            replay(cell, [experiment], runner)
        return
    recordings, weights = load_recordings(first.sources[0], cell, first.dyads)
    if not recordings:
        for result in conditions_of:
            result.write(pl.DataFrame(schema=SCORES), [])
        return

    def work(batch: list[Recording], results: list[ResultFile], tick: Tick) -> list[pl.DataFrame]:
        engine, chosen = runner.engines[cell.name.model], [conditions_of[r] for r in results]
        return score_recordings(engine, batch, tick, experiments=chosen)

    scored = runner.complete_arms(
        f"{' and '.join(result.path.stem for result in conditions_of)} {cell.name}",
        stores,
        {recording.unit: recording for recording in recordings},
        [cell],
        [ModelFiles(cell.name.model, cell.models[cell.name.model])],
        work,
        check=partial(check_weights, weights),
        spare=SPARE_TOKENS,
        in_turn=True,
    )
    for result, (rows, blocks) in scored.items():
        result.write(rows, blocks)
