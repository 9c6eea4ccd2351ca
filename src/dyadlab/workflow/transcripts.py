"""Prompts and played dyads as text for a terminal."""

from collections.abc import Iterator
from pathlib import Path
from textwrap import indent

from dyadlab.errors import DyadlabError, unknown
from dyadlab.experiments.counterfactuals import Decision
from dyadlab.experiments.replay import history_conditions, message_conditions
from dyadlab.experiments.simulate import dyads_of
from dyadlab.game.agent import Agent
from dyadlab.game.narration import Narrator
from dyadlab.game.probe import sample_rounds
from dyadlab.game.turns import Turn
from dyadlab.game.view import as_seen, by_round
from dyadlab.models.locations import ModelFiles
from dyadlab.old_results import read_cell, stored_cell
from dyadlab.results import read_result
from dyadlab.stages.behaviour import played
from dyadlab.stages.replay import is_crossable
from dyadlab.study.cell import Cell, CellName
from dyadlab.study.games.moves import Choice
from dyadlab.study.study import Study


def _played_dyad(path: Path, dyad: int) -> tuple[Cell, list[Turn]]:
    if "cell" not in read_result(path)[1]:
        raise DyadlabError(f"{path} is not a played cell. Those are under results/<study>/cells/.")
    turns, metadata = read_cell(path)
    dyads = dyads_of(turns.filter(dyad=dyad))
    if not dyads:
        raise DyadlabError(f"{path} has dyads 0 to {metadata['dyads'] - 1}, not {dyad}.")
    return stored_cell(metadata), dyads[dyad]


def prompt_text(
    study: Study,
    name: CellName,
    dyad: int,
    seat: int,
    round: int | None,
    condition: str | None,
    raw: bool,
) -> tuple[str, str]:
    """Return a line that says which prompt it is, and the prompt."""
    cell, result = study.cell(name), played(study, name)
    if seat not in cell.seats:
        raise DyadlabError(f"{name.game} has the seats 0 to {cell.seats[-1]}, not {seat}.")
    agent, is_played = Agent(cell, dyad, seat), result.is_current()
    if agent.strategy:
        raise DyadlabError(f"Seat {seat} is the strategy {agent.player}, which reads no prompt.")
    if is_played:
        rounds = as_seen(cell.game, _played_dyad(result.path, dyad)[1], seat)
    else:
        texts = "(its own message)", "(the partner's message)", "(its own thought)"
        rounds = sample_rounds(cell, seat, cell.settings.rounds, *texts)
    round = round or min(2, len(rounds))
    if round > len(rounds):
        raise DyadlabError(f"This dyad has {len(rounds)} rounds, not {round}.")
    decision = Decision(agent, Turn(*name, dyad, seat, round, agent.player, ""), rounds[:round], "")
    conditions = dict(message_conditions(study.conditions))
    if is_crossable(study, name):
        conditions |= history_conditions(study.message_pairs(name.context))
    if condition is not None and condition not in conditions:
        raise DyadlabError(unknown("condition", condition, conditions))
    request = conditions[condition](decision) if condition else decision.played()
    thinks = cell.settings.reasoning == "native"
    heading = (
        f"{name}, dyad {dyad}, seat {seat}, round {round}, "
        f"{'as played' if is_played else 'with a made-up history'}\n"
    )
    if not raw:
        parts: list[tuple[str, str]] = list(request.chat)
        if thinks:
            parts.append(("thinking", request.thought))
        return heading, "\n\n".join(f"[{role}]\n{content}" for role, content in parts)
    from dyadlab.models.prepare import chat_format

    files = ModelFiles(agent.player, cell.models[agent.player])
    if not files.weights.exists():
        raise DyadlabError(f"--raw needs local weights of {files.name}. Run `snakemake models`.")
    return heading, chat_format(files, thinks=thinks).render(request.chat, request.thought)


def dialogue(path: Path, dyad: int) -> Iterator[str]:
    """Yield the lines of a played dyad's messages, thoughts and moves."""
    cell, turns = _played_dyad(path, dyad)
    names = cell.wording.names
    yield f"{cell.name}, dyad {dyad} ({turns[0].presentation})"
    narrator = Narrator(cell, 0, cell.presentation(dyad))
    for number, of_round in enumerate(by_round(turns), 1):
        yield f"\nRound {number}"
        for seat in cell.speakers(number):
            turn = of_round[cell.game.choices_by_seat[seat][0].number]
            swapped = (
                f', shown as "{turn.message_sent}"' if turn.message_sent != turn.message else ""
            )
            yield f'  {names[seat]}: "{turn.message}"{swapped}'
        for turn in (turn for turn in of_round if turn.thought is not None):
            yield f"  {names[turn.seat]} thinks{' (cut off)' if turn.thought_truncated else ''}:"
            yield indent(turn.thought or "", "    ")
        is_paid = not any(turn.error for turn in of_round)
        for choice, turn in zip(cell.game.choices, of_round):
            yield f"  {names[turn.seat]} {_move(narrator, choice, turn, is_paid)}"


def _move(narrator: Narrator, choice: Choice, turn: Turn, is_paid: bool) -> str:
    if turn.error:
        return f"gives no usable answer ({turn.error}): {turn.reply!r}"
    text = f"plays {turn.action}"
    if not narrator.game.has_one_move:
        target = "" if choice.target is None else f" {narrator.names[choice.target]}"
        text += f" ({choice.name}{target})"
    if (label := narrator.label(choice, turn.action)) != turn.action:
        text += f" (labelled {label})"
    if turn.chosen != turn.action:
        text += f" (it chose {turn.chosen})"
    if is_paid and turn.payoff is not None:
        text += f" and gets {turn.payoff:g}"
    return text if turn.p_a is None else f"{text}, P(A) = {turn.p_a:.2f}"
