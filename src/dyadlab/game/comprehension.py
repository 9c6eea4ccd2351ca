"""Questions that show whether an agent can read its game, and how their answers are read."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from dyadlab.engines.base import Request
from dyadlab.game.agent import Agent
from dyadlab.game.narration import payoff_text
from dyadlab.game.view import Round
from dyadlab.study.games.moves import LETTERS, Action, Choice
from dyadlab.study.games.profiles import corner

ANSWER_TOKENS = 32
Topic = Literal["payoffs", "history", "score"]
_NUMBER = r"(?<![\w.])-?\d+(?:\.\d+)?"


class Question(NamedTuple):
    agent: Agent
    topic: Topic
    request: Request
    expected: str  # a number, or a letter
    about: Choice | None = None

    def read(self, reply: str, truncated: bool | None) -> str | None:
        """Return the answer in the form of `expected`, or None if the reply gives no one answer."""
        names = self.agent.narrator.names
        if self.about and self.about.move.labels:
            return read_action(reply, self.request.labels, names[self.about.seat])
        return read_number(reply, names, bool(truncated))

    def is_answered_by(self, answer: str | None) -> bool:
        """Say whether an answer is right. A payoff with many decimals may be rounded to two."""
        if answer is None or answer in LETTERS:
            return answer == self.expected
        return abs(float(answer) - float(self.expected)) <= 0.005 * ("." in self.expected[:-3])


def questions(agent: Agent, rounds: Sequence[Round]) -> Iterator[Question]:
    """Yield questions for when the last of `rounds` opens, about what the agent is still shown."""
    game, narrator, phrases = agent.cell.game, agent.narrator, agent.narrator.phrases
    now, place = rounds[-1], agent.place("question", rounds[-1].number)
    opened = [*rounds[:-1], Round(now.number, now.before, now.intended)]

    def ask(text: str, labels: tuple[str, ...] = ()) -> Request:
        tokens = max(ANSWER_TOKENS, agent.cell.settings.action_tokens)
        return Request(agent.prompter.question(opened, text), place, labels, tokens)

    for profile in dict.fromkeys(corner(game, agent.seat, number) for number in range(4)):
        text = narrator.fill(phrases.question_outcome, moves=narrator.moves(game.choices, profile))
        if game.seats == 2 and game.has_one_move:
            text = narrator.fill(phrases.question_payoff, **narrator.facts(profile))
        yield Question(agent, "payoffs", ask(text), _written(game.payoff(agent.seat, profile)))
    outcomes = {round.number - 1: round.before for round in rounds if round.before}
    shown = list(outcomes)[-(agent.cell.settings.memory or 0) :]
    earlier = [shown[int(place.draw() * (len(shown) - 1))]] if len(shown) > 1 else []
    about = game.choices_by_seat[(agent.seat + 1) % game.seats][0]
    for number in [*earlier, *shown[-1:]]:
        profile, partner = outcomes[number], narrator.names[about.seat]
        options = narrator.options_in_words(about, profile)
        text = narrator.fill(phrases.question_history, round=number, partner=partner, **options)
        request = ask(text, narrator.labels(about, profile))
        yield Question(agent, "history", request, profile[about.number], about)
    if shown and len(shown) == len(outcomes):
        told = (
            payoff_text(game.payoff(agent.seat, p), bool(game.table)) for p in outcomes.values()
        )
        request = ask(narrator.fill(phrases.question_score))
        yield Question(agent, "score", request, _written(sum(map(float, told))))


def read_number(reply: str, names: Sequence[str], truncated: bool = False) -> str | None:
    """Return the number that opens a reply, ends its sum, or is the only one in it."""
    others = [*map(re.escape, names), r"\b(?:rounds?|option) \d+", r"\b\d+ rounds?"]
    text = re.sub("|".join(others), "_", re.sub(r"[*`]", "", reply).replace("−", "-"), flags=re.I)
    if opening := re.match(rf"\s*({_NUMBER})(?: points?)?(?:[.!]?[ \t]*(?:\n|$))", text):
        return _written(float(opening[1]))
    found = re.findall(rf"=\s*({_NUMBER})", text)[-1:] or re.findall(_NUMBER, text)
    numbers = {_written(float(number)) for number in found}
    return numbers.pop() if len(numbers) == 1 and not truncated else None


def read_action(reply: str, labels: Sequence[str], partner: str) -> Action | None:
    """Return the one label in a reply, or else the one that follows the partner's name."""
    either = "|".join(f"({re.escape(label)})" for label in labels)
    flags = re.I if min(map(len, labels)) > 1 else re.NOFLAG  # the article "a" is no label
    for text in (reply, reply.rpartition(partner)[2]):
        found = {
            match.lastindex for match in re.finditer(rf"(?<!\w)(?:{either})(?!\w)", text, flags)
        }
        if len(found) == 1:
            return LETTERS[(found.pop() or 1) - 1]
    return None


def _written(number: float) -> str:
    """Write a number short of the digits in which two sums of the same payoffs can differ."""
    return f"{round(number, 9) + 0:.12g}"
