"""Reading an action out of a model's free reply."""

import re
from typing import Literal

from dyadlab.game.choices import choice_in
from dyadlab.game.reply_text import CUT_OFF, LETTER, answer_text
from dyadlab.study.fields import Action
from dyadlab.thinking import without_thought

Rule = Literal["careful", "paper"]
# Recorded with each block of results. Raise one whenever its rule reads some reply otherwise.
RULE_VERSIONS = {"careful": 3, "paper": 1}
CUT_OFF_ERROR = "cut off before a choice"


def parse_action(
    reply: str,
    labels: tuple[str, str] = ("A", "B"),
    rule: Rule = "careful",
) -> Action | None:
    """Read the action out of a model's reply.

    Args:
        reply: The model's text. End it with " …" if it was cut off, so that a label at the very
            end isn't taken for a final answer.
        labels: Those that it was shown for the actions A and B.
        rule: `paper` takes the first standalone label. `careful` ignores thinking and quoted
            history, and takes the final answer, or else a plainly stated choice.

    Returns:
        "A" or "B", or None if the reply makes no choice.
    """
    if rule not in RULE_VERSIONS:
        raise ValueError(f"rule must be 'careful' or 'paper', not {rule!r}")
    if rule == "careful":
        return choice_in(answer_text(reply, labels))
    either = "|".join(f"({re.escape(label)})" for label in labels)
    first = re.search(rf"(?<!{LETTER})(?:{either})(?!{LETTER})", reply)
    return None if first is None else "A" if first[1] else "B"


def read_choice(
    reply: str, is_cut_off: bool | None, labels: tuple[str, str], rule: Rule
) -> Action | None:
    """Read an answer as play does: without its thought, and knowing whether it was cut off."""
    answer = without_thought(reply)
    return parse_action(answer + CUT_OFF if is_cut_off else answer, labels, rule)
