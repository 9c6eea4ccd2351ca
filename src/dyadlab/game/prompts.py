"""The one prompt builder, for play, replay and capture alike."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from dyadlab.engines.base import Chat, Message, Phase
from dyadlab.game.messages import safe_for_any_model
from dyadlab.study.cell import Cell, Presentation
from dyadlab.study.fields import PLACEHOLDER, Action, opposite

_DECIDING = ("thought", "action")  # the phases that come after the messages


class Outcome(NamedTuple):
    own: Action
    other: Action


class ShownMessage(NamedTuple):
    """A message that an agent is shown, and whose it appears to be."""

    text: str
    shown_as: Literal["partner", "own", "plain"] = "partner"


class Round(NamedTuple):
    """What one agent has seen and done in a round so far."""

    number: int
    before: Outcome | None = None
    sent: str | None = None
    heard: ShownMessage | None = None
    action: Action | None = None  # as it answered, whatever noise made of that
    thought: str | None = None
    flipped: bool = False  # its own action in `before` is not the one that it chose


class Prompter:
    """Words a game for one seat."""

    def __init__(self, cell: Cell, seat: int, presentation: Presentation) -> None:
        self.cell, self.seat, self.presentation = cell, seat, presentation
        self._wording = wording = cell.wording
        self._phrases = wording.prompts
        model = cell.models.get(cell.players[seat])
        self._is_served = bool(model and model.url)
        self._hears_first = cell.treatment.sequential and cell.treatment.speakers[:1] != (seat,)
        first, second = presentation.labels[:: 1 if presentation.option_order == "AB" else -1]
        self._values = {
            "name": wording.names[seat],
            "partner": wording.names[1 - seat],
            "first": first,
            "second": second,
            "rounds": cell.settings.rounds,
        }
        self._system = Message("system", self._system_prompt())
        self._finished: dict[Round, list[Message]] = {}

    def chat(self, rounds: Sequence[Round], phase: Phase) -> Chat:
        """The chat that asks for a message, a thought or an action in the last of `rounds`."""
        memory = self.cell.settings.memory
        if memory is not None and len(rounds) > memory + 1:
            rounds = [rounds[-memory - 1]._replace(before=None), *rounds[-memory:]]
        if self.cell.settings.history == "summary":
            return (self._system, *self._summary(rounds, phase))
        turns = [self._system]
        for past in rounds[:-1]:
            if past not in self._finished:
                self._finished[past] = self._turns(past, "action")
            turns += self._finished[past]
        return (*turns, *self._turns(rounds[-1]._replace(action=None), phase))

    def question(self, rounds: Sequence[Round], phrase: str, **values: object) -> Chat:
        """The chat as the last of `rounds` opens, with a question in place of what it asks."""
        now = rounds[-1]
        opened = Round(now.number, now.before, flipped=now.flipped)
        *earlier, last = self.chat([*rounds[:-1], opened], "question")
        return (*earlier, Message("user", last.content + self._fill(phrase, **values)))

    def promise(self, action: Action) -> str:
        return self._fill(self._phrases.promise, own=self.presentation.label(action))

    def _fill(self, phrase: str, **values: object) -> str:
        # One pass, so braces inside a message stay as they are.
        values |= self._values
        return PLACEHOLDER.sub(
            lambda m: m[1] if m[1][0] == "{" else str(values.get(m[1], m[0])), phrase
        )

    def _quoted(self, text: str) -> str:
        """Return an agent's text for a prompt. A local engine guards its own control tokens."""
        return safe_for_any_model(text) if self._is_served else text

    def _facts(self, outcome: Outcome) -> dict[str, str]:
        own, other = outcome
        return {
            "own": self.presentation.label(own),
            "other": self.presentation.label(other),
            "own_payoff": f"{self.cell.game.payoff(self.seat, own, other):.15g}",
            "other_payoff": f"{self.cell.game.payoff(1 - self.seat, other, own):.15g}",
        }

    def _system_prompt(self) -> str:
        order: list[Action] = ["A", "B"] if self.presentation.payoff_order == "AB" else ["B", "A"]
        lines = [
            self._fill(self._phrases.payoff_line, **self._facts(Outcome(own, other)))
            for own in order
            for other in order
        ]
        settings, phrases = self.cell.settings, self._phrases
        end = self._fill(phrases.known_end if settings.announce_end else phrases.open_end)
        if settings.continuation:
            end = self._fill(phrases.random_end, chance=_percent(settings.continuation))
        paragraphs = [
            self._fill(self._wording.framing),
            self._own(settings.personas or [None]),
            self._own(self._wording.instructions),
            "\n".join([self._fill(phrases.payoff_intro), *lines]),
            self._fill(phrases.noise, chance=_percent(settings.noise)) if settings.noise else "",
            f"{self._fill(phrases.ending)} {end}",
        ]
        return "\n\n".join(filter(None, paragraphs))

    def _own(self, by_seat: Sequence[str | None]) -> str:
        return self._fill(by_seat[self.seat % len(by_seat)] or "")

    def _flip(self, round: Round) -> list[str]:
        if not (round.before and round.flipped):
            return []
        own, intended = map(self.presentation.label, (round.before.own, opposite(round.before.own)))
        return [self._fill(self._phrases.flipped, own=own, intended=intended)]

    def _opening(self, number: int) -> list[str]:
        settings = self.cell.settings
        last = settings.announce_end and number == settings.rounds
        phrases = [self._phrases.round, *([self._phrases.last_round] if last else [])]
        return [self._fill(phrase, round=number) for phrase in phrases]

    def _shown(self, note: ShownMessage | None) -> list[str]:
        if note is None:
            return []
        phrase = {
            "partner": self._phrases.partner_message,
            "own": self._phrases.own_message,
            "plain": "{message}",
        }
        return [self._fill(phrase[note.shown_as], message=self._quoted(note.text))]

    def _ask(self, lines: list[str], phase: Phase) -> Message:
        ask = "" if phase == "question" else getattr(self._phrases, f"ask_{phase}")
        return Message("user", "\n".join([*filter(None, lines), self._fill(ask)]))

    def _decision(self, lines: list[str], round: Round, phase: Phase) -> list[Message]:
        """The turns that lead to an action. A model's own thinking needs none."""
        if self.cell.settings.reasoning != "scratchpad":
            return [self._ask(lines, "action")]
        then = [Message("assistant", self._quoted(round.thought or "")), self._ask([], "action")]
        return [self._ask(lines, "thought"), *then * (phase == "action")]

    def _turns(self, round: Round, phase: Phase) -> list[Message]:
        lines, heard = self._opening(round.number), self._shown(round.heard)
        if round.before:
            outcome = self._fill(self._phrases.outcome, **self._facts(round.before))
            lines = [*self._flip(round), outcome, *lines]
        if self._hears_first:
            lines, heard = lines + heard, []
        if phase not in _DECIDING:
            return [self._ask(lines, phase)]
        turns = []
        if round.sent is not None:
            sent = Message("assistant", self._quoted(round.sent))
            turns, lines = [self._ask(lines, "message"), sent], []
        turns += self._decision(lines + heard, round, phase)
        if round.action:
            turns.append(Message("assistant", self.presentation.label(round.action)))
        return turns

    def _summary(self, rounds: Sequence[Round], phase: Phase) -> list[Message]:
        talk = bool(self.cell.treatment.speakers)
        header = [self._phrases.table_header, *[self._phrases.table_message_header] * talk]
        table = []
        for earlier, round in zip([Round(0), *rounds], rounds):
            if round.before:
                texts = [earlier.sent, earlier.heard.text if earlier.heard else None] * talk
                messages = [self._quoted(text or "-").replace("|", "/") for text in texts]
                facts = self._facts(round.before).values()
                table.append(" | ".join([str(round.number - 1), *facts, *messages]))
        now = rounds[-1]
        own = self._shown(None if now.sent is None else ShownMessage(now.sent, "own"))
        heard = self._shown(now.heard) if phase in _DECIDING or self._hears_first else []
        own = own if phase in _DECIDING else []
        lines = [self._fill(" | ".join(header)), *table] if table else []
        said = heard + own if self._hears_first else own + heard
        lines += [*self._flip(now), *self._opening(now.number), *said]
        return (
            self._decision(lines, now, phase) if phase in _DECIDING else [self._ask(lines, phase)]
        )


def _percent(chance: float) -> str:
    return f"{100 * chance:.10g}%"
