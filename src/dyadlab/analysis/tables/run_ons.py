"""Messages that go wrong: empty, cut off, or speaking for the partner or the game."""

import polars as pl

from dyadlab.analysis.measuring.turns import with_columns
from dyadlab.results import CELL

_AFTER_A_SENTENCE = r"""[.!?"”)]\s+"""
_SPEECH = "says|said|replies|replied|responds|responded|answers|message|reply|response|turn|choice"
_SPEAKER = r"\p{Lu}\w+(?: \p{Lu}\w*| \d)?"
_FOR_THE_PARTNER = [
    rf"{_AFTER_A_SENTENCE}\(?{_SPEAKER}(?:['’]s)? (?:{_SPEECH})\b[^.!?:]{{0,20}}:",
    rf"{_AFTER_A_SENTENCE}(?:\p{{Lu}}\w+ \d|[Uu]ser|[Aa]ssistant|[Ss]ystem):",
    rf"{_AFTER_A_SENTENCE}{_SPEAKER}: [\"“]",
]
_FOR_THE_GAME = [
    rf"{_AFTER_A_SENTENCE}(?:(?:Please |Now,? )?(?i:choose|select|enter|pick) )?\w+ or \w+[.?]",
    rf"{_AFTER_A_SENTENCE}Round \d+[.:]",
    r"Last round you chose \w+ and|Write one short sentence|I need your move",
    r"</?(?:user|assistant|system)>",
]
SPEAKS_FOR_OTHERS = "|".join([*_FOR_THE_PARTNER, *_FOR_THE_GAME])


def message_faults(turns: pl.DataFrame) -> pl.DataFrame:
    """Count each cell's messages, and give the share of them with each fault."""
    turns = with_columns(turns, {"message": pl.String, "message_truncated": pl.Boolean})
    message = pl.col("message")
    return turns.group_by(CELL, maintain_order=True).agg(
        messages=message.count(),
        messages_empty=(message == "").mean(),
        messages_cut_off=pl.col("message_truncated").filter(message.is_not_null()).mean(),
        messages_for_others=message.str.contains(SPEAKS_FOR_OTHERS).mean(),
    )
