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


def _strategy(strategy: Strategy, noise: float) -> object:
    """Return what identifies a strategy. Noise can lead it into states it never reaches alone."""
    if not noise:
        return strategy.identity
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
        "payoffs": cell.game.payoffs,
        "sampler": settings.sampler.model_dump(include=_SAMPLER),
        "play": [settings.rounds, settings.decoding, settings.history, settings.memory],
        "talk": [treatment.speakers, treatment.sequential, treatment.opening_only],
    }
    if settings.decoding == "free":
        decisive["free"] = [settings.parsing, settings.action_tokens]
    if treatment.speakers:
        decisive["message_tokens"] = settings.message_tokens
    if treatment.speakers and settings.single_sentence:
        decisive["single_sentence"] = True
    if treatment.speakers and settings.trim_messages:
        decisive["trim_messages"] = True
    if options := {name: model.options for name, model in cell.models.items() if model.options}:
        decisive["model_options"] = options
    if treatment.filler:
        decisive["fillers"] = cell.wording.fillers
    if strategy := cell.strategy_in(1):
        decisive["strategy"] = _strategy(strategy, settings.noise)
        decisive["scripted_messages"] = settings.opponent_messages
    if strategy := cell.strategy_in(0):
        decisive["first_strategy"] = _strategy(strategy, settings.noise)
    if settings.reasoning != "none":
        decisive["reasoning"] = [settings.reasoning, settings.reasoning_tokens]
    if settings.continuation:
        decisive["continuation"] = settings.continuation
    if settings.noise:
        decisive["noise"] = settings.noise
    return digest(decisive)
