"""Prompts and played dyads as text for a terminal."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from textwrap import indent

from dyadlab.errors import DyadlabError, unknown
from dyadlab.experiments.counterfactuals import Decision
from dyadlab.experiments.replay import history_conditions, message_conditions
from dyadlab.experiments.simulate import dyads_of
from dyadlab.game.loop import Agent
from dyadlab.game.probe import sample_rounds
from dyadlab.game.turns import Turn, as_seen
from dyadlab.models.locations import ModelFiles
from dyadlab.old_results import read_cell
from dyadlab.results import read_result
from dyadlab.stages.behaviour import played
from dyadlab.study.cell import Cell, CellName
from dyadlab.study.fields import AS_STORED
from dyadlab.study.study import Study


def _played_dyad(path: Path, dyad: int) -> tuple[Cell, list[Turn]]:
    if "cell" not in read_result(path)[1]:
        raise DyadlabError(f"{path} is not a played cell. Those are under results/<study>/cells/.")
    turns, metadata = read_cell(path)
    dyads = dyads_of(turns.filter(dyad=dyad))
    if not dyads:
        raise DyadlabError(f"{path} has dyads 0 to {metadata['dyads'] - 1}, not {dyad}.")
    return Cell.model_validate(metadata["cell"], context=AS_STORED), dyads[dyad]


def prompt_text(
    study: Study, name: CellName, dyad: int, seat: int, round: int, condition: str | None, raw: bool
) -> tuple[str, str]:
    """Return a line that says which prompt it is, and the prompt."""
    cell, result = study.cell(name), played(study, name)
    agent, is_played = Agent(cell, dyad, seat), result.is_current()
    if agent.strategy:
        raise DyadlabError(f"Seat {seat} is the strategy {agent.player}, which reads no prompt.")
    if is_played:
        rounds = as_seen(_played_dyad(result.path, dyad)[1], seat)
    else:
        texts = "(its own message)", "(the partner's message)", "(its own thought)"
        rounds = sample_rounds(cell, seat, cell.settings.rounds, *texts)
    if round > len(rounds):
        raise DyadlabError(f"This dyad has {len(rounds)} rounds, not {round}.")
    decision = Decision(agent, Turn(*name, dyad, seat, round, agent.player, ""), rounds[:round], "")
    conditions = {
        **message_conditions(study.conditions),
        **history_conditions(study.message_pairs(name.context)),
    }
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
    for number, pair in groupby(turns, lambda turn: turn.round):
        both = list(pair)
        yield f"\nRound {number}"
        for seat in cell.speakers(number):
            message, shown = both[seat].message, both[1 - seat].message_seen
            line = f'  {names[seat]}: "{message}"'
            yield line if shown == message else f'{line}, shown as "{shown}"'
        for turn in (turn for turn in both if turn.thought is not None):
            yield f"  {names[turn.seat]} thinks{' (cut off)' if turn.thought_truncated else ''}:"
            yield indent(turn.thought or "", "    ")
        unusable = any(turn.error for turn in both)
        for turn in both:
            yield f"  {names[turn.seat]} {_move(cell, turn, is_paid=not unusable)}"


def _move(cell: Cell, turn: Turn, is_paid: bool) -> str:
    if turn.error:
        return f"gives no usable answer ({turn.error}): {turn.reply!r}"
    text = f"plays {turn.action}"
    if (label := cell.presentation(turn.dyad).label(turn.action)) != turn.action:
        text += f" (labelled {label})"
    if turn.chosen != turn.action:
        text += f" (it chose {turn.chosen})"
    if is_paid:
        text += f" and gets {turn.payoff:g}"
    return text if turn.p_a is None else f"{text}, P(A) = {turn.p_a:.2f}"
