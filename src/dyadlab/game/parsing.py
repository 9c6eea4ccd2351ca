"""Reading an action out of a model's free reply."""

import re
from collections.abc import Sequence
from typing import Literal

from dyadlab.game.choices import choice_in
from dyadlab.game.numbers import NUMBER, chosen_number, whole
from dyadlab.game.reply_text import CUT_OFF, LETTER, own_words, with_marks, without_markup
from dyadlab.study.games.moves import LETTERS, Action, is_number
from dyadlab.thinking import without_thought

Rule = Literal["careful", "paper"]
# Recorded with each block of results. Raise one whenever its rule reads some reply otherwise.
RULE_VERSIONS = {"careful": 3, "paper": 1}
CUT_OFF_ERROR = "cut off before a choice"


def parse_action(
    reply: str, labels: Sequence[str] | range = ("A", "B"), rule: Rule = "careful"
) -> Action | None:
    """Read the action out of a model's reply.

    Args:
        reply: The model's text. End it with " …" if it was cut off, so that a label at the very
            end isn't taken for a final answer.
        labels: Those that it was shown for the actions A, B, C…, or a range of numbers.
        rule: `paper` takes the first standalone label. `careful` ignores thinking and quoted
            history, and takes the final answer, or else a plainly stated choice.

    Returns:
        "A", "B", "C"… or the number as text. None if the reply makes no choice, or chooses a
        number outside the range.
    """
    if rule not in RULE_VERSIONS:
        raise ValueError(f"rule must be 'careful' or 'paper', not {rule!r}")
    if isinstance(labels, range):
        number = _number_in(reply, rule)
        return number if number and is_number(number) and int(number) in labels else None
    if rule == "careful":
        index = choice_in(without_markup(with_marks(own_words(reply), labels)))
        return None if index is None else LETTERS[index]
    either = "|".join(f"({re.escape(label)})" for label in labels)
    first = re.search(rf"(?<!{LETTER})(?:{either})(?!{LETTER})", reply)
    return LETTERS[first.lastindex - 1] if first and first.lastindex else None


def _number_in(reply: str, rule: Rule) -> str | None:
    if rule == "careful":
        return chosen_number(own_words(reply))
    first = NUMBER.search(reply)
    return first and whole(first[0])


def read_answer(
    reply: str,
    is_cut_off: bool | None,
    labels: Sequence[str],
    options: Sequence[Action],
    rule: Rule,
) -> tuple[Action | None, str | None]:
    """Read a reply as play does. Return its action, or else why it is unusable."""
    text, ending = without_thought(reply), CUT_OFF if is_cut_off else ""
    if options[0] in LETTERS:
        action = parse_action(text + ending, labels, rule)
    else:
        last = re.search(r"-?[0-9]{1,18}\Z", text) if is_cut_off else None
        if last and any(o != last[0] and o.startswith(last[0]) for o in options):
            text = text[: last.start()]  # a 1 may be all that is left of a 10
        action = _number_in(text + ending, rule)
    if action is None:
        return None, CUT_OFF_ERROR if is_cut_off else "no choice in the reply"
    return (action, None) if action in options else (None, "not one of the actions")
