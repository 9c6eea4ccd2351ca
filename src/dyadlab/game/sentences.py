"""Where a message's first sentence ends."""

import re

_QUOTATION_MARKS = {'"': '"', "“": "”", "„": "“", "«": "»", "「": "」", "『": "』"}
_BRACKETS = {"(": ")", "[": "]", "（": "）"}
_PAIRS = _QUOTATION_MARKS | _BRACKETS
# Scripts that use these put no space after them, or use them for nothing else.
_FULL_STOPS = "。！？｡؟۔।॥։።។။"
_STOPS = ".!?…" + _FULL_STOPS
_CLOSERS = "".join(_PAIRS.values()) + "'’*_"
_UNSPACED_SCRIPT = re.compile("[\u0e00-\u0e7f\u2e80-\u9fff]")
_ABBREVIATION = re.compile(
    r"(?:\b(?:Mrs?|Ms|Dr|Prof|Sra?|St|Mme|[Vv]s|[Cc]f|[Aa]pprox|bzw|ca|incl|resp)"
    r"|\b(?:[^\W\d]\.)+[^\W\d]|\b[zd]|\bz\. B)\.$"
)
_BEFORE_A_NUMBER = re.compile(r"\b(?:No|Nr|Fig|Rd|max|min|pp?)\.$")
_LONGEST_ABBREVIATION = 16


def first_sentence(text: str) -> str | None:
    """Return the first sentence, or None if `text` doesn't show yet that it has ended.

    A sentence is known to have ended only once something follows it, and whatever else follows
    changes nothing. So a model can be stopped at the first token that gives an answer here.
    Quotation marks around the whole message are closed if the sentence ends inside them.
    """
    text = text.lstrip()
    wrapper = _QUOTATION_MARKS.get(text[:1], "")
    awaited = [wrapper] if wrapper else []  # closing marks, the innermost last
    has_words = False
    for end, character in enumerate(text[1:] if wrapper else text, start=2 if wrapper else 1):
        has_words = has_words or character.isalpha()
        if awaited and character == awaited[-1]:
            awaited.pop()
        elif character in _PAIRS:
            awaited.append(_PAIRS[character])
        is_inside_quotation = awaited not in ([], [wrapper])
        if has_words and _ends_at(text, end, is_inside_quotation, wrapper):
            return text[:end] + ("" if is_inside_quotation else "".join(awaited))
    return None


def _ends_at(text: str, end: int, is_inside_quotation: bool, wrapper: str) -> bool:
    """Say whether the text on both sides of this position shows that a sentence ends there."""
    last, following = text[end - 1], text[end : end + 1]
    if last.isspace() or not following or following in _STOPS + _CLOSERS:
        return False
    gap, next_character = _what_follows(text, end)
    if "\n" in gap:
        return last not in ",:，：、"  # which follow a greeting or a lead-in
    if is_inside_quotation or next_character in ("", "»"):  # French puts a space before »
        return False
    punctuation = _final_punctuation(text, end)
    if any(mark in _FULL_STOPS for mark in punctuation):
        # In 「はい。」と言った, the sentence goes on after the quotation.
        return last in _FULL_STOPS or last == wrapper or bool(gap)
    if not (gap or _UNSPACED_SCRIPT.match(next_character)):
        return False  # as in 3.5, or in example.org
    if not any(mark in _STOPS for mark in punctuation):
        closes_message = last == wrapper and wrapper not in text[1 : end - 1]
        return closes_message and (next_character.isupper() or next_character in _PAIRS)
    if next_character.islower():
        return last in "!?"
    before = text[max(0, end - _LONGEST_ABBREVIATION) : end]
    if next_character.isdigit() and _BEFORE_A_NUMBER.search(before):
        return False
    return not _ABBREVIATION.search(before)


def _what_follows(text: str, end: int) -> tuple[str, str]:
    """Return the white space at this position, and the character after it, if there is one yet."""
    rest = text[end:]
    visible = rest.lstrip()
    return rest[: len(rest) - len(visible)], visible[:1]


def _final_punctuation(text: str, end: int) -> str:
    """Return the stops and closing marks just before this position."""
    before = text[:end]
    return before[len(before.rstrip(_STOPS + _CLOSERS)) :]
