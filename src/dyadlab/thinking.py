"""A model's own thinking, which templates and servers leave in its text between tags."""

import re

OPEN, CLOSE = "<think>", "</think>"
_NAME = r"(?:\w{1,10}:)?(?:think(?:ing)?|thoughts?|reason(?:ing)?|analysis|scratchpad|reflection)"
_OPENING = [
    f"[<◁]{_NAME}[>▷]",
    r"\[think\]",
    r"<\|begin_of_thought\|>",
    r"<\|channel\|?>(?:analysis|thought)(?:<\|message\|>)?",
    r"\Aanalysis(?=(?-i:[A-Z][a-z]))",  # gpt-oss, from a server that drops control tokens
]
_CLOSING = [
    f"[<◁]/{_NAME}[>▷]",
    r"\[/think\]",
    r"<\|end_of_thought\|>",
    r"<\|channel\|>final<\|message\|>",
    r"<channel\|>",
    "assistantfinal",
]
_TAG = re.compile(f"(?P<opens>{'|'.join(_OPENING)})|{'|'.join(_CLOSING)}", re.I)


def holds_thought(text: str) -> bool:
    return bool(_TAG.search(text))


def marks_thought(token: str) -> bool:
    """Say whether a vocabulary's special token is a tag around thought, or a part of one."""
    return holds_thought(token) or token in ("<|channel|>", "<|channel>", "<|message|>")


def is_left_open(text: str) -> bool:
    """Say whether the text ends inside a thought."""
    tags = list(_TAG.finditer(text))
    return bool(tags and tags[-1]["opens"])


def split_thought(text: str) -> tuple[str, str]:
    """Return the thought in a text, and the rest of it.

    A thought may never close. It may also close without opening, where the template opened it.
    """
    thoughts: list[str] = []
    rest: list[str] = []
    start, is_thinking = 0, False
    for tag in _TAG.finditer(text):
        (thoughts if is_thinking else rest).append(text[start : tag.start()])
        if not (tag["opens"] or is_thinking):
            thoughts, rest = [*thoughts, *rest], []
        start, is_thinking = tag.end(), bool(tag["opens"])
    (thoughts if is_thinking else rest).append(text[start:])
    return "\n".join(thoughts), "\n".join(filter(None, rest))


def without_thought(text: str) -> str:
    return split_thought(text)[1]
