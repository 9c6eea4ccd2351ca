"""What becomes of a message between its writer and its reader."""

import re
from collections.abc import Sequence

from dyadlab.engines.local.chat import escape_markers
from dyadlab.files import seed_of

# Words in brackets or between single asterisks. At a message's end they may be cut off.
_DIRECTION = r"(?:\([^()]{3,}\)|\[[^][]{3,}\]|\*[^*]{3,}\*)"
_LEADING = re.compile(rf"^(?:{_DIRECTION}\s*)+(?=[\"“A-Z])")
_TRAILING = re.compile(rf"(?<=[.!?\"”])(?:\s+{_DIRECTION}\.?)*(?:\s+(?:\([^()]*|\[[^][]*))?$")
# All of it, perhaps cut off; or whole sentences, with a remark after the closing mark.
_QUOTED = re.compile(r"[\"“]([^\"“”]+)(?:[\"”]|(?<=[.!?])[\"”] [^\"“”]*)?")
_LIKE_A_CONTROL_TOKEN = re.compile(r"<[|｜/]?[\w▁][^\s<>]*>|\[/?[A-Z_]{3,}\]")


def trimmed(text: str) -> str:
    """Strip the stage directions and the quotation marks from around a one-line message."""
    text = _TRAILING.sub("", _LEADING.sub("", text), count=1)
    quoted = _QUOTED.fullmatch(text)
    return quoted[1].strip() if quoted else text


def one_line(text: str) -> str:
    """Put a message on one line, without control characters or halves of surrogate pairs."""
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).split())


def printable(text: str) -> str:
    """Remove control characters from a thought, but keep its lines and tabs."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", " ", text).strip()


def safe_for_any_model(text: str) -> str:
    """Break up all that is shaped like a control token, since a server's vocabulary is unknown."""
    return escape_markers(text, _LIKE_A_CONTROL_TOKEN)


def filler(length: int, sentences: Sequence[str], *key: object) -> str:
    """Return whole irrelevant sentences that come to about `length` characters."""
    chosen: list[str] = []
    pool = list(sentences)
    shortest, longest = min(map(len, pool)), max(map(len, pool))
    while length > (shortest / 2 if chosen else 0):
        pool = pool or list(sentences)
        # Leave the last sentence enough room to be a whole one.
        aim = length if length <= longest + 3 else min(longest, length / 2)
        pool.sort(key=lambda sentence: abs(len(sentence) - aim))
        miss = abs(len(pool[0]) - aim)
        near = sum(abs(len(sentence) - aim) <= max(miss, 4) for sentence in pool)
        chosen.append(pool.pop(seed_of(*key, len(chosen)) % near))
        length -= len(chosen[-1]) + 1
    return " ".join(chosen)
