"""The one prompt builder, for play, replay and questions alike. It arranges a view as a chat."""

from collections.abc import Sequence
from functools import cache

from dyadlab.engines.base import Chat, Message, Phase
from dyadlab.game.messages import safe_for_any_model
from dyadlab.game.narration import Narrator
from dyadlab.game.view import Answer, Round, ShownMessage
from dyadlab.study.cell import Cell, Presentation


class Prompter:
    def __init__(self, cell: Cell, seat: int, presentation: Presentation) -> None:
        self.cell, self.seat, self.narrator = cell, seat, Narrator(cell, seat, presentation)
        self._phrases, self._fill = self.narrator.phrases, self.narrator.fill
        model = cell.models.get(cell.players[seat])
        self._is_served = bool(model and model.url)
        speakers = [*cell.speakers(), seat] if cell.treatment.sequential else [seat]
        self._speak_earlier = speakers[: speakers.index(seat)]
        self._system = Message("system", self.narrator.system_prompt())
        self._ask_message = self._fill(self._phrases.ask_message)
        # These recur from round to round, and a GPU is idle while prompts are built.
        self._outcome, self._request = cache(self.narrator.outcome), cache(self.narrator.request)
        self._finished = cache(lambda round: self._turns(round, None))

    def chat(self, rounds: Sequence[Round], phase: Phase) -> Chat:
        """Return the chat that asks for a message, or about the last answer of the last round."""
        memory = self.cell.settings.memory
        if memory is not None and len(rounds) > memory + 1:
            rounds = [rounds[-memory - 1]._replace(before=None), *rounds[-memory:]]
        if self.cell.settings.history == "summary":
            return (self._system, *self._summary(rounds, phase))
        chat = [self._system]
        for past in rounds[:-1]:
            _extend(chat, self._finished(past))
        _extend(chat, self._turns(rounds[-1], phase))
        return tuple(chat)

    def question(self, rounds: Sequence[Round], text: str) -> Chat:
        """Return the chat with a question in place of what it asks."""
        *earlier, last = self.chat(rounds, "question")
        return (*earlier, Message("user", last.content + text))

    def _quoted(self, text: str) -> str:
        """Return an agent's text for a prompt. A local engine guards its own control tokens."""
        return safe_for_any_model(text) if self._is_served else text

    # A round as turns of the chat

    def _turns(self, round: Round, phase: Phase | None) -> list[Message]:
        """Return the turns of a round that is in this phase, or else finished."""
        lines = self._opening(round.number)
        if round.before:
            lines = [*self._flips(round), self._outcome(round.before), *lines]
        earlier, later = self._heard(round)
        lines += earlier
        if phase == "message":
            return [_user(lines, self._ask_message)]
        turns = []
        if round.sent is not None:
            asked = _user(lines, self._ask_message)
            turns, lines = [asked, Message("assistant", self._quoted(round.sent))], []
        return turns + self._choices(lines + later, round, phase)

    def _choices(self, lines: list[str], round: Round, phase: Phase | None) -> list[Message]:
        """Return the turns of the round's answers, each after the moves that it comes to know."""
        game, turns, told = self.cell.game, list[Message](), 0
        for answer in round.answers:
            choice = game.choices[answer.choice]
            if news := game.choices[told : len(answer.seen)]:
                own = [(c, a.action) for a in round.answers for c in news if c.number == a.choice]
                flips = self.narrator.flips(own, answer.seen)
                lines = [*lines, *flips, self.narrator.moves(news, answer.seen)]
                told = len(answer.seen)
            if phase and answer is round.answers[-1]:
                return turns + self._decision(lines, answer, phase)
            if len(game.options(choice, answer.seen)) > 1:  # otherwise it wasn't asked
                label = self.narrator.label(choice, answer.action)
                turns += [*self._decision(lines, answer, "action"), Message("assistant", label)]
                lines = []
        if phase:  # a question, as the round opens
            return [*turns, _user(lines, "")]
        return [*turns, Message("user", "\n".join(lines))] if lines else turns

    def _decision(self, lines: list[str], answer: Answer, phase: Phase) -> list[Message]:
        """Return the turns that lead to an action. A model's own thinking needs none."""
        if phase == "question":
            return [_user(lines, "")]
        request = self._request(self.cell.game.choices[answer.choice], answer.seen)
        if self.cell.settings.reasoning != "scratchpad":
            return [_user(lines, request)]
        think = _user(lines, self._fill(self._phrases.ask_thought))
        if phase == "thought":
            return [think]
        return [think, Message("assistant", self._quoted(answer.thought or "")), _user([], request)]

    def _opening(self, number: int) -> list[str]:
        phrases, settings = [self._phrases.round], self.cell.settings
        if settings.announce_end and number == settings.rounds:
            phrases.append(self._phrases.last_round)
        return [self._fill(phrase, round=number) for phrase in phrases]

    def _flips(self, round: Round) -> list[str]:
        answers = zip(self.narrator.own_choices, round.intended)
        return self.narrator.flips(answers, round.before) if round.before else []

    def _heard(self, round: Round) -> tuple[list[str], list[str]]:
        """Return the messages that the agent reads before it writes its own, and those after."""
        earlier: list[str] = []
        later: list[str] = []
        for message in sorted(round.heard, key=self._place_in_talk):
            (earlier if message.sender in self._speak_earlier else later).append(
                self._shown(message)
            )
        return earlier, later

    def _place_in_talk(self, message: ShownMessage) -> int:
        return (*self.cell.speakers(), message.sender).index(message.sender)

    def _shown(self, message: ShownMessage) -> str:
        phrases = self._phrases
        phrase = {"partner": phrases.partner_message, "own": phrases.own_message}
        values = {"message": self._quoted(message.text)}
        if message.sender != self.seat:
            values["partner"] = self.narrator.names[message.sender]
        return self._fill(phrase.get(message.shown_as, "{message}"), **values)

    # The history as one table

    def _summary(self, rounds: Sequence[Round], phase: Phase) -> list[Message]:
        now = rounds[-1]
        earlier, later = self._heard(now)
        lines = [*self._table(rounds), *self._flips(now), *self._opening(now.number), *earlier]
        if phase == "message":
            return [_user(lines, self._ask_message)]
        if now.sent is not None:
            lines.append(self._shown(ShownMessage(now.sent, self.seat, "own")))
        return self._choices(lines + later, now, phase)

    def _table(self, rounds: Sequence[Round]) -> list[str]:
        header, rows = [self._phrases.table_header], []
        if has_messages := self.cell.treatment.has_messages:
            header.append(self._phrases.table_message_header)
        for earlier, round in zip([Round(0), *rounds], rounds):
            if round.before:
                cells = [str(round.number - 1), *self.narrator.facts(round.before).values()]
                rows.append(
                    " | ".join(cells + self._message_cells(earlier) if has_messages else cells)
                )
        return [self._fill(" | ".join(header)), *rows] if rows else []

    def _message_cells(self, round: Round) -> list[str]:
        heard = [message.text for message in round.heard]
        if self.cell.game.seats > 2:
            heard = [f"{self.narrator.names[m.sender]}: {m.text}" for m in round.heard]
        return [
            self._quoted(text or "-").replace("|", "/") for text in (round.sent, " ".join(heard))
        ]


def _user(lines: list[str], request: str) -> Message:
    return Message("user", "\n".join([*filter(None, lines), request]))


def _extend(chat: list[Message], turns: list[Message]) -> None:
    """Add turns to a chat. After a round in which the agent wasn't asked, two user turns join."""
    if turns and chat[-1].role == "user":
        chat[-1] = Message("user", f"{chat[-1].content}\n{turns[0].content}")
        turns = turns[1:]
    chat += turns
