"""A study's design in words, for a reader who has only its report."""

from collections.abc import Iterator
from typing import Any

from dyadlab.game.narration import Narrator
from dyadlab.game.probe import sample_rounds
from dyadlab.game.prompts import Prompter
from dyadlab.study.cell import Cell, CellName
from dyadlab.study.definitions import Treatment
from dyadlab.study.study import Study

MOST_PROMPTS = 120


def design_of(study: Study) -> dict[str, Any]:
    """Describe the games, the arms and the prompts."""
    games: dict[str, CellName] = {}
    for name in study.grid:
        games.setdefault(name.game, name)
    treatments = study.catalogue.treatments
    return {
        "games": {game: _game(study.cell(name)) for game, name in games.items()},
        "arms": {name: _arm(treatments[name]) for name in study.config.treatments},
        "prompts": list(_prompts(study)),
    }


def _game(cell: Cell) -> dict[str, Any]:
    """Give a 2×2 game as its payoffs by outcome, and any other as the rules that seat 0 reads."""
    game = cell.game
    if not game.is_two_by_two:
        return {"rules": Narrator(cell, 0, cell.presentation(0)).rules()}
    outcomes = [(row, column) for row in "AB" for column in "AB"]
    return {"payoffs": {"".join(o): [game.payoff(seat, o) for seat in (0, 1)] for o in outcomes}}


def _arm(treatment: Treatment) -> str:
    if not treatment.has_messages:
        return "No messages are sent."
    when = "Before the first round only" if treatment.opening_only else "Before each round"
    who = "every player writes"
    if treatment.speakers is not None:
        who = f"seat {' and seat '.join(map(str, treatment.speakers))} may write"
    how = ", in turn" if treatment.sequential else ""
    fate = "It binds nobody."
    if treatment.filler:
        fate = "Irrelevant text of the same length is shown in its place."
    return f"{when}, {who} a short message{how}. {fate}"


def _prompts(study: Study) -> Iterator[dict[str, Any]]:
    """Yield what a model read before it chose, in the baseline's cells and in each variant's first.

    Models don't change the wording, so a prompt is given once.
    """
    sampled: dict[tuple[str, ...], CellName] = {}
    for name in study.grid:
        where = (name.game, name.context) if name.variant == "baseline" else ()
        if name.model in study.catalogue.models or study.settings(name.variant).opponent:
            sampled.setdefault((name.variant, name.treatment, *where), name)
    seen = set()
    for cell in map(study.cell, list(sampled.values())[:MOST_PROMPTS]):
        for seat in (seat for seat in cell.seats[:2] if not cell.strategy_in(seat)):
            texts = "(its own message)", "(another's message)", "(its own thought)"
            rounds = sample_rounds(cell, seat, min(2, cell.settings.rounds), *texts)
            chat = tuple(Prompter(cell, seat, cell.presentation(0)).chat(rounds, "action"))
            if chat not in seen:
                seen.add(chat)
                yield cell.name._asdict() | {"seat": seat, "chat": chat}
            if cell.game.is_symmetric and len(cell.wording.instructions) == 1:
                break
