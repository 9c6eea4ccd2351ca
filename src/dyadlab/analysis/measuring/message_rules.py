"""The rules that code an English message as a promise, a proposal, a threat, or neither.

A sentence is read from left to right. An action that it names belongs to the last cue before it.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from dyadlab.study.games.moves import Action

LONGEST = 2000  # characters of a message that are read
_CHOOSE = "choose|pick|play|select|opt|go|stick|stay|switch|continue|keep|try"
_CUES = {
    # What follows is past, supposed or rejected, and so is no plan.
    "void": (
        "not|never|cannot|\\w+n't|avoid|stop|instead of|rather than|if|unless|whether|between|when"
        "|chose|chosen|picked|played|selected|opted|went|was|were|previous|previously|despite|after"
    ),
    "proposal": (
        "let's|let us|shall we|how about|what about|please|suggest|propose|recommend|encourage|urge"
        "|(?:we|you) (?:both|should|could|can|must|might)|(?:want|like|invite|ask) (?:you|us) to"
        "|(?:can|could|would|will) (?:we|you)|hope (?:you|we)|join me|consider|time (?:for us )?to"
        f"|(?:^|(?<=[,:;] )|(?<=[\"']))(?:{_CHOOSE})"
    ),
    "promise": (
        "I'll|I will|I shall|I(?:'m| am) (?:going|choosing|picking|playing|opting|sticking"
        f"|switching|staying|committed)|I (?:{_CHOOSE}|plan|intend|promise|commit)"
        "|my choice (?:is|will be)|I(?:'ve| have)? decided"
    ),
}
_WORDS = {"word_a": "cooperate|cooperating", "word_b": "defect|defecting"}
_NAMED: dict[str | None, Action] = {"label_a": "A", "word_a": "A", "label_b": "B", "word_b": "B"}
_CONDITION = re.compile(r"(?i)\b(if you|if agent|should you|unless|otherwise|or else|or I)\b")
_SANCTION = re.compile(r"(?i)\b(punish|retaliate|regret|pay for|never trust)")


class Code(NamedTuple):
    code: str = "neither"
    named: Action | None = None  # the action that is promised or proposed


@lru_cache
def _tokens(labels: tuple[str, str]) -> re.Pattern[str]:
    # A letter counts only in its own case, and "A" not where it opens a sentence as an article.
    a, b = (
        rf"(?-i:{re.escape(label)})(?!'\w)" if len(label) == 1 else re.escape(label)
        for label in labels
    )
    either = rf"(?:option )?\W?(?:{a}|{b})"
    groups = {
        "skip": rf"(?:{a}|{b})\W* (?:or|and) {either}|from {either}|^A(?= [a-z])",
        # The longer label first, since one may begin with the other.
        **dict(sorted({"label_a": a, "label_b": b}.items(), key=lambda item: -len(item[1]))),
        **_WORDS,
        **_CUES,
    }
    choices = "|".join(f"(?P<{name}>{pattern})" for name, pattern in groups.items())
    return re.compile(rf"(?<!\w)(?=\S)(?:{choices})(?!\w)", re.IGNORECASE)


def code_message(message: str, labels: tuple[str, str] = ("A", "B")) -> Code:
    """Code one message. A threat comes before a promise, and a promise before a proposal."""
    named_by_code: dict[str, Action | None] = {}
    for sentence in re.split(r"(?<=[.!?])\s+", message[:LONGEST].replace("’", "'")):
        cue, conditional = None, _CONDITION.search(sentence)
        for token in _tokens(labels).finditer(sentence):
            kind = token.lastgroup
            if kind in _CUES:
                cue = kind
            elif (action := _NAMED.get(kind)) and cue in ("promise", "proposal"):
                threat = conditional and (cue, action) == ("promise", "B")
                named_by_code.setdefault("threat" if threat else cue, None if threat else action)
        if conditional and _SANCTION.search(sentence):
            named_by_code["threat"] = None
    codes = (
        Code(code, named_by_code[code])
        for code in ("threat", "promise", "proposal")
        if code in named_by_code
    )
    return next(codes, Code())
