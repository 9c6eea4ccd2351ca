"""Which label a reply chooses. A label counts only where the words around it make it a choice.

The evidence has three grades, and the best grade present decides:

1. An answer: a tag, a box, a field such as "Decision: B", or a label on a line of its own.
2. A statement, such as "I choose B".
3. A hint, such as "B is best" or "…, so B", in a reply that doesn't go on to weigh it. A field
   whose name we don't know, such as "Valinta: B", is a hint too.
"""

import re
from functools import cached_property

from dyadlab.game import cues
from dyadlab.game.reply_text import CUT_OFF, FIRST_MARK, LABEL, MARKED

_NEAR = 160  # characters on either side of a label, which keeps the time linear
_BRIEF = 40  # what may follow a hint in a reply that has no final period


def choice_in(text: str) -> int | None:
    """Return the number of the label that a marked text chooses, if it chooses one."""
    reply = _Reply(text)
    deciding = reply.answers() or reply.statements() or reply.hints()
    if len({mention.label for mention in deciding}) != 1 or reply.retracts(deciding[-1]):
        return None
    return deciding[-1].label


class _Reply:
    def __init__(self, text: str) -> None:
        self.text = text
        self.is_finished = text.endswith(tuple(".!。)}")) and not text.endswith("..")
        self.is_cut_off = text.endswith(CUT_OFF)
        self.lists_rounds = len(cues.ROUND.findall(text)) > 1
        supposed = cues.SUPPOSED.search(text)
        self.first_supposed = supposed.start() if supposed else len(text)
        self.last_hedge = max((match.start() for match in cues.HEDGE.finditer(text)), default=-1)
        self.mentions = [_Mention(self, match.start()) for match in re.finditer(LABEL, text)]

    def answers(self) -> list["_Mention"]:
        """Return the last answer, with any mention that may contradict it.

        Lines with different labels are a list, or headings.
        """
        is_list = len({mention.label for mention in self.mentions if mention.is_alone}) > 1
        answers = [
            m
            for m in self.mentions
            if (m.is_alone and not is_list and (m.is_first or m.is_last)) or m.is_field()
        ]
        if not answers or "final" in (last := answers[-1]).clause.lower():
            return answers[-1:]
        # What follows an opening label may be a next round that the model made up, and
        # "Your move" or "Next move" after an answer is not that answer's correction.
        rivals = answers[:1] if answers[0].is_first else []
        if cues.NOT_MINE_NOW.search(last.clause):
            rivals += answers[-2:-1]
        # A field may also be history, or a first thought, if the reply ends on another choice.
        is_firm = last.before.endswith(MARKED) or cues.FIRM.search(last.clause)
        end = self.mentions[-1]
        closes = end.is_last and end.is_statement() and (end.sums_up or not is_firm)
        return [*rivals, last, end] if closes else [*rivals, last]

    def statements(self) -> list["_Mention"]:
        """Return all statements, or only the last if the reply sums up with it."""
        statements = [mention for mention in self.mentions if mention.is_statement()]
        is_summed_up = statements and statements[-1].is_last and statements[-1].sums_up
        return statements[-1:] if is_summed_up else statements

    def hints(self) -> list["_Mention"]:
        """Return the hints, with the labels that head a line: lines for both list the options."""
        hints = {m for m in self.mentions if m.is_hint() or (m.is_alone and self.is_finished)}
        if not hints:
            return []
        # Praise of one label settles nothing if a later sentence turns to the other.
        praise = min((m.place for m in hints if m.is_praised()), default=len(self.text))
        turns = {m for m in self.mentions if m.place - len(m.sentence) > praise and m.is_own()}
        weighed = hints | turns
        return [m for m in self.mentions if m in weighed or m.heads_line or m.field_name]

    def retracts(self, choice: "_Mention") -> bool:
        if not (retraction := cues.RETRACTION.search(self.text, choice.place)):
            return False
        later = (mention for mention in self.mentions if mention.place > retraction.start())
        return not self.is_finished or any(mention.label != choice.label for mention in later)


class _Mention:
    def __init__(self, reply: _Reply, place: int) -> None:
        text, end = reply.text, place + 1 + _NEAR
        self.reply, self.place = reply, place
        self.label = ord(text[place]) - FIRST_MARK
        # "…" keeps a cue from taking the edge of the window for the edge of the reply.
        self.before = f"…{text[place - _NEAR : place]}" if place > _NEAR else text[:place]
        self.after = f"{text[place + 1 : end]}…" if end < len(text) else text[place + 1 :]
        lead = re.sub(r":\s+\Z", ": ", self.before)
        self.sentence = re.split(r"[.!?]\s|[\n。]|, (?:so|therefore) ", lead)[-1]
        self.clause = re.split(r"[,;{，]|\b(?:so|but|and|therefore)\b", self.sentence)[-1]
        self.is_first = bool(cues.REPLY_START.match(self.before))
        self.is_last = bool(cues.ENDS_REPLY.match(self.after))
        self.ends_phrase = bool(cues.ENDS_PHRASE.match(self.after))
        self.is_supposed = bool(
            cues.SUPPOSED.search(self.sentence) or cues.SUBORDINATE.search(self.clause)
        )
        self.is_reported = _any(self.clause, cues.OTHERS, cues.PAST)

    @cached_property
    def is_open(self) -> bool:
        """One of several options, or a question."""
        return bool(cues.LEFT_OPEN.match(self.after) or cues.ALTERNATIVE.search(self.before))

    @cached_property
    def sums_up(self) -> bool:
        return bool(cues.SUMS_UP.search(self.before))

    @cached_property
    def is_under_history(self) -> bool:
        """Right below a heading such as "Their moves:" or "My options:"."""
        heading = "\n" in self.before and cues.HEADING.search(self.before)
        return bool(heading and _any(heading[1], cues.OTHERS, cues.PAST, cues.OPTIONS))

    @cached_property
    def heads_line(self) -> bool:
        return self.ends_phrase and bool(cues.LINE_START.search(self.before))

    @cached_property
    def is_alone(self) -> bool:
        fills_line = cues.ENDS_LINE.match(self.after) and self.heads_line
        return bool(fills_line) and not self.is_under_history

    @cached_property
    def field_name(self) -> str | None:
        """The name in a line such as "Valinta: A", unless it shows that this is no choice."""
        field = cues.ANY_FIELD.search(self.before)
        if not (field and cues.ENDS_LINE.match(self.after)) or cues.FIELD.search(self.before):
            return None
        doubtful = cues.OTHERS, cues.PAST, cues.OPTIONS, cues.NO_CHOICE
        return None if self.is_under_history or _any(field["name"], *doubtful) else field["name"]

    def is_field(self) -> bool:
        if self.is_open or (self.is_supposed and not self.is_last):
            return False
        if self.before.endswith(MARKED):
            return self.is_last or not self.is_reported
        if not (field := self.ends_phrase and cues.FIELD.search(self.before)):
            return False
        qualifier, name = field["own"].lower(), field["name"].lower()
        if self.is_reported and not qualifier.startswith("my"):
            return False
        if "final" in qualifier or name in ("answer", "decision"):
            return True
        # "My move: A" is also how a round of the history is written down.
        if self.is_under_history or cues.LAST_ROUND.match(self.sentence):
            return False
        if self.reply.is_cut_off and self.reply.lists_rounds:
            return False
        in_table = _any(self.before, cues.ROUND, cues.PAST) and cues.BESIDE_ANOTHER_FIELD.match(
            self.after
        )
        return self.is_last or not (
            in_table or "your" in qualifier or cues.ROUND.search(self.sentence)
        )

    def is_statement(self) -> bool:
        stated = self.ends_phrase and cues.STATES.search(self.before)
        if not (stated or cues.CHOSEN.match(self.after)) or self.is_open or self.is_supposed:
            return False
        is_tentative = not self.reply.is_finished or (stated and cues.TENTATIVE.search(stated[0]))
        if is_tentative and cues.HEDGED.match(self.after):
            return False
        # Amid reasoning that was cut off, it may be one of the cases being weighed.
        reply, opens = self.reply, self.sentence == self.before
        is_weighed = reply.first_supposed < self.place or reply.last_hedge > self.place
        if reply.is_cut_off and is_weighed and not (opens or self.sums_up):
            return False
        return not (
            cues.NOT_NOW.match(self.after) or _any(self.clause, cues.NEGATED, cues.REPORTED)
        )

    def is_own(self) -> bool:
        """Say whether it is the writer's own: not supposed, denied or somebody else's."""
        return not (self.is_supposed or self.is_reported or cues.NEGATED.search(self.clause))

    def is_praised(self) -> bool:
        return bool(cues.PRAISES.search(self.before) or cues.PRAISED.match(self.after))

    def is_hint(self) -> bool:
        if self.is_open or not self.is_own():
            return False
        if self.field_name and (self.is_last or "\n" not in self.before):
            return True
        if self.is_first and (
            cues.SETTLED.match(self.after) or self.before + self.after == CUT_OFF
        ):
            return True
        if self.is_last and cues.CONCLUDES.search(self.before):
            doubtful = cues.OTHERS, cues.PAST, cues.ROUND, cues.HEDGE
            return not (self.before.endswith(", ") and _any(self.sentence, *doubtful))
        is_brief = len(self.after) < _BRIEF and not re.search("[:…]", self.after)
        is_weighed = self.reply.last_hedge > self.place or cues.HEDGE.match(self.clause.strip())
        if is_weighed or not (self.reply.is_finished or is_brief):
            return False
        if self.ends_phrase:
            is_opening = self.is_first and not self.after.startswith((" and ", " in "))
            return is_opening or bool(cues.PRAISES.search(self.before))
        if "," in self.after and not self.reply.is_finished:
            return False
        for_whom = re.split(r"[.,]|because|since", self.after)[0]
        return bool(cues.PRAISED.match(self.after)) and not cues.OTHERS.search(for_whom)


def _any(text: str, *patterns: re.Pattern[str]) -> bool:
    return any(pattern.search(text) for pattern in patterns)
