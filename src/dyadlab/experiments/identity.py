"""Digests of all that decides a result, and of nothing else. They name the store's folders.

Stored results are found by these values, so what goes into them must never change by accident:
a setting added later may enter only when it differs from the behaviour before it.
"""

from typing import Any

from dyadlab.files import digest
from dyadlab.game.probe import probe
from dyadlab.study.cell import Cell
from dyadlab.study.strategy import Strategy

PROTOCOL_VERSION = 1  # raise it when the same settings would be played differently
_SAMPLER = {"temperature", "top_k", "top_p", "min_p", "repeat_penalty", "repeat_last_n"}


def prompts_digest(cell: Cell) -> str:
    """Digest a cell's prompts. Cells that differ only in model share it, and may be pooled."""
    return digest(probe(cell, as_model=True))


def _strategy(strategy: Strategy, cell: Cell) -> object:
    if not cell.game.is_two_by_two:
        return strategy.plays
    if not cell.settings.noise:
        return strategy.identity
    # A flipped action can lead a strategy into states that its own play never reaches.
    start, states = strategy.automaton
    return [start, {name: state.model_dump() for name, state in states.items()}]


def cell_digest(cell: Cell) -> str:
    settings, treatment = cell.settings, cell.treatment
    decisive: dict[str, Any] = {
        "protocol": PROTOCOL_VERSION,
        "name": cell.name,
        "seed": cell.seed,
        "players": cell.players,
        "weights": {name: model.declared for name, model in cell.models.items()},
        "prompts": digest(probe(cell)),
        "presentations": cell.presentations,
        "payoffs": cell.game.identity,
        "sampler": settings.sampler.model_dump(include=_SAMPLER),
        "play": [settings.rounds, settings.decoding, settings.history, settings.memory],
        "talk": [cell.speakers(), treatment.sequential, treatment.opening_only],
    }
    if settings.decoding == "free":
        decisive["free"] = [settings.parsing, settings.action_tokens]
    if treatment.has_messages:
        decisive["message_tokens"] = settings.message_tokens
    if treatment.has_messages and settings.single_sentence:
        decisive["single_sentence"] = True
    if treatment.has_messages and settings.trim_messages:
        decisive["trim_messages"] = True
    if options := {name: model.options for name, model in cell.models.items() if model.options}:
        decisive["model_options"] = options
    if treatment.filler:
        decisive["fillers"] = cell.wording.fillers
    for seat in cell.seats:
        if strategy := cell.strategy_in(seat):
            key = {0: "first_strategy", 1: "strategy"}.get(seat, f"strategy_{seat}")
            decisive[key] = _strategy(strategy, cell)
        if strategy and seat:
            decisive["scripted_messages"] = settings.opponent_messages
    if settings.reasoning != "none":
        decisive["reasoning"] = [settings.reasoning, settings.reasoning_tokens]
    if settings.continuation:
        decisive["continuation"] = settings.continuation
    if settings.noise:
        decisive["noise"] = settings.noise
    return digest(decisive)
