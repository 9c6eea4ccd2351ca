"""A study's design in words, for a reader who has only its report."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import polars as pl

from dyadlab.analysis.measuring.games import of_two_by_two_games
from dyadlab.game.narration import Narrator
from dyadlab.game.probe import sample_rounds
from dyadlab.game.prompts import Prompter
from dyadlab.importing.trajectories import Trajectories
from dyadlab.old_results import stored_cell
from dyadlab.results import CELL
from dyadlab.study.cell import Cell, CellName
from dyadlab.study.definitions import Treatment

MOST_PROMPTS = 120
CellOf = Callable[[CellName], Cell]


def design_of(names: Sequence[CellName], cell_of: CellOf) -> dict[str, Any]:
    """Describe the games, the arms and the prompts of these cells."""
    games: dict[str, CellName] = {}
    arms: dict[str, CellName] = {}
    for name in names:
        games.setdefault(name.game, name)
        arms.setdefault(name.treatment, name)
    return {
        "games": {game: _game(cell_of(name)) for game, name in games.items()},
        "arms": {arm: _arm(cell_of(name).treatment) for arm, name in arms.items()},
        "prompts": list(_prompts(names, cell_of)),
    }


def design_of_turns(loaded: Trajectories) -> dict[str, Any]:
    """Describe what our own cells declare, and the 2×2 games that other files' payoffs show."""
    is_relabelled = loaded.labels or loaded.renamed  # and so no longer as it was declared
    cells = {} if is_relabelled else {cell.name: cell for cell in map(stored_cell, loaded.cells)}
    names = sorted(cells, key=lambda name: name.variant != "baseline")
    design = design_of(names, cells.__getitem__)
    for game, payoffs in _payoffs_seen(of_two_by_two_games(loaded.rows)):
        if game not in map(str.lower, design["games"]):
            design["games"][game] = {"payoffs": payoffs}
    return design


def _payoffs_seen(turns: pl.DataFrame) -> Iterator[tuple[str, dict[str, list[float]]]]:
    """Yield each game in which all four outcomes occurred, and always paid the same."""
    if "payoff" not in turns:
        return
    key = [*CELL, "dyad", "round"]
    first, second = (turns.filter(seat=seat).select(*key, "action", "payoff") for seat in (0, 1))
    rounds = first.join(second, key).select(
        "game", pl.concat_str("action", "action_right"), "payoff", "payoff_right"
    )
    seen = rounds.drop_nulls().unique().cast({"game": pl.String}).sort("game", "action")
    for (game,), outcomes in seen.group_by("game", maintain_order=True):
        if outcomes["action"].to_list() == ["AA", "AB", "BA", "BB"]:
            yield game, {outcome: paid for _, outcome, *paid in outcomes.iter_rows()}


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


def _prompts(names: Sequence[CellName], cell_of: CellOf) -> Iterator[dict[str, Any]]:
    """Yield what a model read before it chose, in the baseline's cells and in each variant's first.

    Models don't change the wording, so a prompt is given once.
    """
    sampled: dict[tuple[str, ...], Cell] = {}
    for name in names:
        where = (name.game, name.context) if name.variant == "baseline" else ()
        kind = name.variant, name.treatment, *where
        if kind not in sampled and len(sampled) < MOST_PROMPTS and (cell := cell_of(name)).models:
            sampled[kind] = cell
    seen = set()
    for cell in sampled.values():
        for seat in (seat for seat in cell.seats[:2] if not cell.strategy_in(seat)):
            texts = "(its own message)", "(another's message)", "(its own thought)"
            rounds = sample_rounds(cell, seat, min(2, cell.settings.rounds), *texts)
            chat = tuple(Prompter(cell, seat, cell.presentation(0)).chat(rounds, "action"))
            if chat not in seen:
                seen.add(chat)
                yield cell.name._asdict() | {"seat": seat, "chat": chat}
            if cell.game.is_symmetric and len(cell.wording.instructions) == 1:
                break
