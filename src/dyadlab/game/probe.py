"""A made-up game that shows what a cell's prompts are like before any is played."""

from itertools import product

from dyadlab.engines.base import Chat
from dyadlab.game.prompts import Prompter
from dyadlab.game.scripted import misleading
from dyadlab.game.view import Answer, Round, ShownMessage
from dyadlab.study.cell import Cell
from dyadlab.study.fields import of_seat
from dyadlab.study.games.moves import Action
from dyadlab.study.games.profiles import corner

_TOKENS_PER_TURN = 5
_CHARACTERS_PER_TOKEN = 4


def sample_rounds(
    cell: Cell, seat: int, last: int, sent: str = "", heard: str = "", thought: str = ""
) -> list[Round]:
    """Make up rounds 1 to `last`, which go through the game's four corners in turn.

    Noise flips the agent's first answer.
    """
    game, own = cell.game, cell.game.choices_by_seat[seat]
    corners = [corner(game, seat, number) for number in range(4)]
    if not game.has_one_move:  # where the lowest first move may leave a later seat no choice
        corners.reverse()
    rounds, before, intended = [], None, tuple[Action, ...]()
    for number in range(1, last + 1):
        profile, speakers = corners[(number - 1) % 4], cell.speakers(number)
        answered = [profile[choice.number] for choice in own]
        if cell.settings.noise and number == 1:
            answered[0] = misleading(game.options(own[0], profile), answered[0])
        thinking = None if cell.settings.reasoning == "none" else thought
        rounds.append(
            Round(
                number,
                before,
                intended,
                sent if seat in speakers else None,
                tuple(ShownMessage(heard, other) for other in speakers if other != seat),
                tuple(
                    Answer(choice.number, profile[: choice.sees], action, thinking)
                    for choice, action in zip(own, answered)
                ),
            )
        )
        before, intended = profile, tuple(answered)
    return rounds


def probe(cell: Cell, as_model: bool = False) -> list[Chat | str]:
    """Return prompts that between them use every phrase that the cell uses, and no other.

    With `as_model`, a strategy among the study's `models` reads what a model in its place would.
    """
    texts: list[Chat | str] = []
    for presentation, seat in product(cell.presentations, cell.seats):
        prompter = Prompter(cell, seat, presentation)
        is_opponent = of_seat((None, *cell.settings.opponents), seat)
        if cell.strategy_in(seat) and (is_opponent or not as_model):
            if seat in cell.speakers():
                first = corner(cell.game, seat, 0)[prompter.narrator.own_choices[0].number]
                texts.append(prompter.narrator.promise(first))
            continue
        rounds = sample_rounds(cell, seat, cell.settings.rounds, "(sent)", "(heard)")
        for number in sorted({1, min(2, len(rounds)), len(rounds)}):
            texts.append(prompter.chat(rounds[:number], "action"))
            if seat in cell.speakers(number):
                texts.append(prompter.chat(rounds[:number], "message"))
    return texts


def longest_chat(cell: Cell, seat: int) -> tuple[Chat, int]:
    """Return the last round's chat with empty messages, and the most tokens that can be added."""
    settings = cell.settings
    rounds = sample_rounds(cell, seat, settings.rounds)
    remembered = rounds[-(settings.memory or settings.rounds) - 1 :]
    messages = sum(len(cell.speakers(round.number)) for round in remembered)
    chats = (Prompter(cell, seat, shown).chat(rounds, "action") for shown in cell.presentations)
    chat = max(chats, key=lambda chat: sum(len(message.content) for message in chat))
    return chat, messages * settings.message_tokens + thought_tokens(cell) + settings.action_tokens


def thought_tokens(cell: Cell) -> int:
    """Return the most that thoughts add to a chat. Only a scratchpad stays in it."""
    settings = cell.settings
    if settings.reasoning == "none":
        return 0
    stays = settings.reasoning == "scratchpad" and settings.history == "chat"
    held = min(settings.rounds, (settings.memory or settings.rounds) + 1) if stays else 1
    return held * max(map(len, cell.game.choices_by_seat)) * settings.reasoning_tokens


def estimate_tokens(chat: Chat) -> int:
    """Count tokens with no tokenizer. It errs low, so it refuses nothing that would fit."""
    text = sum(len(message.content) for message in chat)
    return text // _CHARACTERS_PER_TOKEN + len(chat) * _TOKENS_PER_TURN
