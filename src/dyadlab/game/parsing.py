"""Reading an action out of a model's free reply."""

import re
from itertools import pairwise
from typing import Literal

from dyadlab.study.fields import Action

_ACTIONS: tuple[Action, Action] = ("A", "B")
_FILLER = r"(?:(?:to|choose|choosing|pick|picking|select|play|playing|go|going|with|for|be|want|option|action|choice)\s+)*"  # noqa: E501
_REJECTED = re.compile(
    r"(?:\b(?:not|never|cannot|avoid\w*|reject\w*|than|over|instead of|against|neither|nor)"
    rf"|n['’]t|\b(?:switch|chang|mov)\w* (?:away )?from)\s+{_FILLER}$",
    re.I,
)
_DISMISSED = re.compile(
    r"\s+(?:(?:is|was|would)(?: not|n['’]t)|(?:is|would be) (?:too|worse|bad|wrong))\b", re.I
)
# Talk of what was played, or what the partner may play, is not a choice.
_ASIDE = re.compile(
    rf"\b(?:chose|chooses|picked|picks|played|plays|if \w+(?: \d)?)\s+{_FILLER}$", re.I
)
_CHOSEN = re.compile(
    r"(?:\bI(?:['’]ll|['’]d| will| would| shall)? (?:choose|pick|select|play|go with|take)"
    rf"|\b(?:answer|choice|decision|action|move)(?: is|\s*:))[\s:]*{_FILLER}$",
    re.I,
)
_OPEN_AFTER = re.compile(r"\s*,?\s*(?:(?:or|vs\.?|versus)\b|/|\?|and\s*(?:option\s*)?$)", re.I)
_OPEN_BEFORE = re.compile(r"(?:\b(?:between|either|whether|or|vs\.?)|/)\s*(?:option\s+)?$", re.I)
# Words that follow the label A but could not follow the article.
_NOT_A_NOUN = re.compile(
    r"(?:is|was|would|will|seems|has|gives|offers|because|since|as|and|or|but|for|in|it|this|again"
    r"|please|then|to|over|instead|rather|too|now|if|so|with|vs|versus|not|isn)\b",
    re.I,
)


def parse_action(
    reply: str,
    labels: tuple[str, str] = ("A", "B"),
    rule: Literal["careful", "paper"] = "careful",
) -> Action | None:
    """The action that `reply` chooses, or None. `labels` are those shown for A and for B."""
    if rule not in ("careful", "paper"):
        raise ValueError(f"rule must be 'careful' or 'paper', not {rule!r}")
    either = "|".join(f"({re.escape(label)})" for label in labels)
    if rule == "paper":
        first = re.search(rf"(?<!\w)(?:{either})(?!\w)", reply)
        return _action(first) if first else None

    text = re.sub(r"(?<!\w)['‘’]|['‘’](?!\w)|[*_`\"“”()\[\]{}<>]", "", reply)
    standalone = rf"(?<![\w'’])(?<!\w[.-])(?:{either})(?![\w'’]|[.-]\w)"
    mentions = [m for m in re.finditer(standalone, text, re.I) if not _is_article(m)]
    kept: list[Action] = []
    chosen: list[Action] = []
    for mention in mentions:
        before, after = text[: mention.start()][-80:], text[mention.end() :]
        if _REJECTED.search(before) or _DISMISSED.match(after) or _ASIDE.search(before):
            continue
        if _OPEN_AFTER.match(after) or _OPEN_BEFORE.search(before) or _in_a_pair(mention, mentions):
            continue
        kept.append(_action(mention))
        leads = not before.strip() and re.match(r"[ \t]*(?:[.!]|\n)", after)
        if _CHOSEN.search(before) or (leads and not _answers_alone(text, mentions[1:])):
            chosen.append(_action(mention))
    candidates = set(chosen or kept)
    return candidates.pop() if len(candidates) == 1 else None


def _action(mention: re.Match[str]) -> Action:
    return _ACTIONS[mention[1] is None]


def _is_article(mention: re.Match[str]) -> bool:
    """Whether this is the English word "a" or "I", and no label."""
    before, after = mention.string[: mention.start()], mention.string[mention.end() :]
    if mention[0] not in ("a", "A", "I") or re.search(r"(?i)\b(?:option|action)\s+$", before):
        return False
    word = re.match(r"[ \t]+(\w.*)", after)
    if word is None:  # a reply cut off at "This is a"
        return mention[0] == "a" and not after.strip() and _dangles(before)
    starts_sentence = re.search(r"(?:^|[.!?\n])\s*$", before)
    return mention[0] == "I" or (
        (mention[0] == "a" or bool(starts_sentence)) and not _NOT_A_NOUN.match(word[1])
    )


def _dangles(before: str) -> bool:
    return bool(before.strip()) and not _CHOSEN.search(before) and before.strip()[-1] not in ":.,"


def _in_a_pair(mention: re.Match[str], mentions: list[re.Match[str]]) -> bool:
    """Whether it is half of "A and B"."""
    return any(
        mention in (left, right)
        and re.fullmatch(
            r"(?i)\s*(?:and|&)\s*(?:option\s+)?", left.string[left.end() : right.start()]
        )
        for left, right in pairwise(mentions)
    )


def _answers_alone(text: str, mentions: list[re.Match[str]]) -> bool:
    """Whether one of these also stands as a sentence of its own, as in a list of the options."""
    return any(
        re.search(r"[.!\n]\s*$", text[: m.start()])
        and re.match(r"\s*(?:[.!\n]|$)", text[m.end() :])
        for m in mentions
    )
