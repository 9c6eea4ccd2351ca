"""A reply as plain text: no thinking and no markup, with one character for each label.

No pattern here may scan the same text again and again: time must stay linear in the length.
"""

import re
from collections.abc import Sequence

from dyadlab.thinking import without_thought

# Private characters stand for a tag or box around a label, and for each label.
MARKED, FIRST_MARK, MOST_MARKS = "\ue000", 0xE001, 255
MARKS = f"{chr(FIRST_MARK)}-{chr(FIRST_MARK + MOST_MARKS - 1)}"
LABEL = f"[{MARKS}]"
CUT_OFF = " …"  # added to a reply that met the limit of tokens
# A letter that would join a label into a word. East Asian scripts put no space beside one.
LETTER = r"[^\W\u0e00-\u0e7f\u2e80-\ud7af]"
_ALPHANUMERIC = LETTER.replace(r"\W", r"\W_")

_END_OF_TURN = re.compile(
    r"</s>|\[/?INST\]|<end_of_turn>|<eos>|\n(?:User|Human):"
    r"|<[|｜](?:im_end|eot_id|end|return|user|end.?of.?\w{4,8})[|｜]>"
)
_JSON_ASIDE = re.compile(  # a key that holds thinking, history or a forecast, with its value
    r'"\w{0,20}(?:reason|think|thought|expla|rationale|analys|message|histor|previous|past|last'
    r'|opponent|partner|other|their|predict|expect|belief|alternativ)\w{0,20}"'
    r' ?:\s{0,9}(?:"(?:[^"\\]|\\.)*+"?|\[[^\]]*+\]?|\{[^}]*+\}?)',
    re.I | re.S,
)
NAME = re.compile(r"\b(?:player|agent|prisoner|participant|person|firm|plan|round) $", re.I)
_NOUN = re.compile(  # so that the "a" before it is an article, or the "I" a pronoun
    r" (?!(?:is|because|since|as|and|or|but|for|in|it|again|please|to|over|instead|rather|this|now"
    r"|if)\b)[\w…]"
)

_TAG = r"(?:final[ _-]?|my[ _]?)?(?:answer|action|choice|decision|move|output|response|play)"
# What a label may be the name of, as in "the Red option".
THING = "(?:option|action|choice|move|strategy|label|card|button|door|box|lever|key|token|colou?r)"
_BARE = rf"\s?(?:option )?({LABEL})\.?\s?"
_MARKUP = [
    (re.compile(pattern, re.I), replacement)
    for pattern, replacement in (
        (r"\\(?:text\w{0,2}|math\w{2,3})\{([^{}]{0,40})\}", r"\1"),
        (r"[*`\"“”„«»「」$]|\\[()\[\]]|(?<!\w)['‘]|'(?!\w)|</?(?:b|i|em|strong|p|code)>", ""),
        (r"(?:[^\S\n]|_)+", " "),
        (r" ?\n ?", "\n"),
        (r"\n{3,}", "\n\n"),
        (rf"\[(/?{_TAG})\] ?", r"<\1>"),
        (rf"(?:<{_TAG}>|\\boxed ?\{{){_BARE}(?:</{_TAG}>|\}}|$)", MARKED + r"\1"),
        (rf"[(\[{{<【]{{1,2}}{_BARE}[)\]}}>】]{{1,2}}", r"\1"),
        (rf"\b((?:the|my) {LABEL}) (?:{THING}|one)\b(?!-)", r"\1"),
        (rf"({LABEL}) {THING}(?=[.!]|$)", r"\1"),
        (rf"<{_TAG}>", "\nanswer: "),
        (rf"</{_TAG}>|<\|[\w ]{{1,20}}\|>", "\n"),
    )
]


def own_words(reply: str) -> str:
    """Return a reply without its thought, its asides, and whatever follows the end of its turn."""
    text = without_thought(re.sub(f"[{MARKS}{MARKED}\ufeff\u200b]", "", reply))
    # What follows the end of its turn is the model playing the user.
    text = next((part for part in _END_OF_TURN.split(text) if part.strip()), "")
    return _JSON_ASIDE.sub("", text).replace("’", "'")


def without_markup(text: str) -> str:
    for pattern, replacement in _MARKUP:
        text = pattern.sub(replacement, text)
    return text.strip()


def with_marks(text: str, labels: Sequence[str]) -> str:
    """Put each label's mark in its place, wherever it is meant as a label."""
    # The longer first, since one may begin with another.
    order = sorted(range(len(labels)), key=lambda index: -len(labels[index]))
    spelled = [r"\s".join(map(re.escape, labels[i].replace("’", "'").split())) for i in order]
    either = "|".join(f"({label})" for label in spelled)
    is_verb = f" with (?:{'|'.join(spelled)})\\b"  # as Go is in "I go with Stay"
    joins = rf"(?<!{_ALPHANUMERIC})(?<!{_ALPHANUMERIC}['._-])"
    apart = rf"{joins}(?:{either})(?!['._-]?{_ALPHANUMERIC}|{is_verb})"
    lowered = [label.lower() for label in labels]

    def mark(match: re.Match[str]) -> str:
        index = order[(match.lastindex or 1) - 1]
        before = text[max(0, match.start() - 15) : match.start()]
        after = text[match.end() : match.end() + 15].lower()
        is_name = len(match[0]) == 1 and NAME.search(before)
        is_word = match[0] in ("a", "I", "i") and _NOUN.match(after)
        numbers_item = match[0].isdigit() and before[-1:] in "\n" and re.match(r"[.)] \S", after)
        if is_name or is_word or numbers_item or _begins_another(lowered[index], after, lowered):
            return match[0]
        return chr(FIRST_MARK + index)

    return re.sub(apart, mark, text, flags=re.I if len(set(lowered)) == len(labels) else 0)


def _begins_another(label: str, after: str, labels: Sequence[str]) -> bool:
    """Say whether the words after a label go on as a longer label does, or are cut off."""
    rests = (other.removeprefix(label).split() for other in labels if other.startswith(label))
    return any(after.split()[:1] in (rest[:1], ["…"]) for rest in rests if rest)
