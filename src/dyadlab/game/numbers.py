"""Reading a number out of a reply. Each number in it becomes a label, for the usual rules."""

import re

from dyadlab.game.choices import choice_in
from dyadlab.game.reply_text import FIRST_MARK, LABEL, LETTER, MOST_MARKS, NAME, without_markup

# With all that belongs to it, so that 2.5, 2/3, 5-10 and 50% are never read as a whole number.
NUMBER = re.compile(
    rf"(?<!{LETTER})(?<!\d[.,/])(?:(?<![\w)])[-−](?=\d))?"
    rf"[0-9]++(?:(?:[./–-]|,(?=\d{{3}}\b))[0-9]++)*+(?: ?%| percent\b)?+(?!{LETTER})"
)
_UNITS = "points?|tokens?|coins?|dollars?|euros?|units?|deductions?"
# What a number follows when it is a fact or a step in a sum, and no choice.
_FACT = re.compile(
    r"\b(?:have|has|had|keeps?|keeping|kept|gets?|got|earns?|earned|gains?|receives?|received"
    r"|am|than|between|from|least|most|(?<!choice )of(?: my| the| your)?) \$?\Z"
    r"|[\d)] ?[-+*/×x=] ?\Z",
    re.I,
)
_IN_A_SUM = re.compile(r" ?[-+*/×] ?[\d(]")
_LIST_ITEM = re.compile(r"[.)] \S")
_IN_USUAL_WORDS = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        (
            r"\b(?:contribute|give|send|offer|return|guess|invest|put|bid|pay)(?: back| in)?(?= )",
            "choose",
        ),
        (
            r"\b(?:contribut|giv|send|offer|return|guess|invest|putt|bidd)ing(?: back| in)?\b",
            "choosing",
        ),
        (r"\b(my|final|the) choose\b", r"\1 choice"),
        (r"\b(?:contribution|amount|number|effort)\b|\b(?:offer|guess)(?=[\"*]{0,2}:)", "choice"),
    )
]
_UNIT = re.compile(rf"({LABEL})(?: (?:out )?of (?:my |the )?\d+)?(?: (?:{_UNITS})\b)?", re.I)
_WHERE_TO = re.compile(rf"({LABEL}) (?:into|back)\b")


def whole(number: str) -> str:
    """Spell a whole number as an action is spelled. Any other is left as it is."""
    plain = re.fullmatch(r"(-?[0-9]{1,18})(?:\.0+)?", number.replace("−", "-").replace(",", ""))
    return str(int(plain[1])) if plain else number


def chosen_number(text: str) -> str | None:
    """Return the number that a text from `own_words` chooses, if it chooses one."""
    for pattern, replacement in _IN_USUAL_WORDS:
        text = pattern.sub(replacement, text)
    is_list = bool(re.search(r"(?m)^1[.)] \S", text))
    numbers: dict[str, int] = {}

    def mark(match: re.Match[str]) -> str:
        before = text[max(0, match.start() - 20) : match.start()]
        is_item = is_list and before[-1:] in "\n" and _LIST_ITEM.match(text, match.end())
        if (
            is_item
            or NAME.search(before)
            or _FACT.search(before)
            or _IN_A_SUM.match(text, match.end())
        ):
            return match[0]
        index = numbers.setdefault(whole(match[0]), len(numbers))
        return chr(FIRST_MARK + min(index, MOST_MARKS - 1))

    marked = _WHERE_TO.sub(r"\1 to", _UNIT.sub(r"\1", NUMBER.sub(mark, text)))
    index = choice_in(without_markup(marked)) if len(numbers) <= MOST_MARKS else None
    return None if index is None else list(numbers)[index]
