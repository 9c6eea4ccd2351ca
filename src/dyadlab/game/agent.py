"""One seat of one dyad: what it is asked, and what is recorded of its answers."""

from collections.abc import Sequence

from dyadlab.engines.base import Chance, Phase, Place, Reply, Request, Score, softmax
from dyadlab.engines.interventions import Edit
from dyadlab.game.messages import filler, one_line, printable, trimmed
from dyadlab.game.parsing import read_answer
from dyadlab.game.prompts import Prompter
from dyadlab.game.scripted import Script, drawn, misleading
from dyadlab.game.sentences import first_sentence
from dyadlab.game.turns import Turn
from dyadlab.game.view import Round, round_as_seen
from dyadlab.study.cell import Cell
from dyadlab.study.games.moves import Action, Choice, Profile
from dyadlab.study.games.profiles import ends_profile
from dyadlab.thinking import holds_thought, without_thought


def _holds_a_sentence(text: str) -> bool:
    return first_sentence(without_thought(text)) is not None


class Agent:
    def __init__(self, cell: Cell, dyad: int, seat: int, edit: Edit | None = None) -> None:
        self.cell, self.dyad, self.seat, self.edit = cell, dyad, seat, edit
        self.player, self.strategy = cell.players[seat], cell.strategy_in(seat)
        self.prompter = Prompter(cell, seat, cell.presentation(dyad))
        self.narrator, self.choices = self.prompter.narrator, cell.game.choices_by_seat[seat]
        self._stream = f"{cell.seed}/{cell.name}"

    def place(self, phase: Phase | Chance, round: int, choice: Choice | None = None) -> Place:
        number = choice.number if choice and choice.number != self.choices[0].number else 0
        return Place(self._stream, self.dyad, self.seat, round, phase, number)

    def request(self, phase: Phase, rounds: Sequence[Round]) -> Request:
        """Ask for a message, or for the thought or action of the last answer in `rounds`."""
        settings, now, chat = self.cell.settings, rounds[-1], self.prompter.chat(rounds, phase)
        if phase == "message":
            is_enough = _holds_a_sentence if settings.single_sentence else None
            place = self.place(phase, now.number)
            return Request(chat, place, (), settings.message_tokens, is_enough=is_enough)
        answer = now.answers[-1]
        choice = self.cell.game.choices[answer.choice]
        place, labels = (
            self.place(phase, now.number, choice),
            self.narrator.labels(choice, answer.seen),
        )
        if phase == "thought":
            return Request(chat, place, labels, settings.reasoning_tokens)
        thought = answer.thought if settings.reasoning == "native" else None
        return Request(chat, place, labels, settings.action_tokens, self.edit, thought or "")


class Player(Agent):
    """An agent in play. It writes into the turns that all seats of its dyad share."""

    def __init__(
        self, cell: Cell, dyad: int, seat: int, edit: Edit | None, turns: list[list[Turn]]
    ) -> None:
        super().__init__(cell, dyad, seat, edit)
        self.choice = self.choices[0]  # the one in hand
        self._turns = turns  # by round
        self._finished: list[Round] = []
        self._script = Script(self.strategy, cell.game, seat) if self.strategy else None

    @property
    def turn(self) -> Turn:
        return self._turns[-1][self.choice.number]

    @property
    def options(self) -> tuple[Action, ...]:
        seen = tuple(turn.action for turn in self._turns[-1][: self.choice.sees])
        return self.cell.game.options(self.choice, seen)

    @property
    def view(self) -> list[Round]:
        """The match as far as the choice in hand."""
        return [*self._finished, self._this_round().up_to(self.choice.number)]

    def _this_round(self) -> Round:
        earlier = self._turns[-2] if len(self._turns) > 1 else []
        return round_as_seen(self.cell.game, self.seat, self._turns[-1], earlier)

    def close_round(self, played: Profile) -> None:
        if self._script:
            self._script.see(played)
        else:
            self._finished.append(self._this_round())
        self.choice = self.choices[0]

    def _draw(self, phase: Phase | Chance, step: int = 0) -> float:
        return self.place(phase, self.turn.round, self.choice).draw(step)

    # Messages and thoughts

    def send(self, reply: Reply) -> None:
        settings, turn = self.cell.settings, self.turn
        if holds_thought(reply.text):
            message = without_thought(reply.text)
            reply = reply._replace(text=message, withheld=not message.strip())
        if settings.single_sentence and (sentence := first_sentence(reply.text)):
            reply = reply._replace(text=sentence, truncated=False)
        turn.message, turn.message_truncated = one_line(reply.text), reply.truncated
        if reply.withheld:
            turn.error = reply.error or "no message in the reply"
        sent = trimmed(turn.message) if settings.trim_messages else turn.message
        if self.cell.treatment.filler:
            key = self.place("message", turn.round).key
            sent = filler(len(sent), self.narrator.wording.fillers, key)
        turn.message_sent = sent

    def scripted_message(self) -> Reply:
        """Announce the first action of the round, as if every move before it were the highest."""
        game = self.cell.game
        options = game.options(self.choice, ends_profile(game, self.seat, -1, -1))
        action = self._scripted_action(options)
        if self.seat and self.cell.settings.opponent_messages == "lying":
            action = misleading(options, action)
        return Reply(self.narrator.promise(action), truncated=False)

    def think(self, reply: Reply) -> None:
        self.turn.thought, self.turn.thought_truncated = printable(reply.text), reply.truncated
        self.turn.error = self.turn.error or reply.error

    # Actions

    def _scripted_action(self, options: Sequence[Action]) -> Action:
        assert self._script is not None
        return self._script.action(self.choice, options, self._this_round(), self._draw("action"))

    def act_unasked(self) -> None:
        """Act by the script, or take the only action that is open."""
        options = self.options
        self.turn.action = self._scripted_action(options) if self.strategy else options[0]

    def act_forced(self, score: Score) -> None:
        turn, temperature = self.turn, self.cell.settings.sampler.temperature
        if score.error:
            turn.error = score.error
            return
        self._record_policy(score)
        chances = softmax(score.penalized or score.logits, temperature)
        turn.action = drawn(self.options, chances, self._draw("action"))
        turn.reply, turn.truncated = self.narrator.label(self.choice, turn.action), False

    def act_freely(self, reply: Reply) -> None:
        turn, options, rule = self.turn, self.options, self.cell.settings.parsing
        if reply.score:
            self._record_policy(reply.score)
        turn.reply, turn.truncated = reply.text, reply.truncated
        labels = [self.narrator.label(self.choice, action) for action in options]
        action, error = read_answer(reply.text, reply.truncated, labels, options, rule)
        turn.action, turn.error = action or "", reply.error or error or turn.error

    def _record_policy(self, score: Score) -> None:
        turn, temperature = self.turn, self.cell.settings.sampler.temperature
        turn.policy, turn.prompt_hash = softmax(score.logits), score.prompt_hash
        turn.label_mass, turn.censored = score.label_mass, score.censored
        if not self.choice.move.labels:
            return
        turn.logit_a, turn.logit_b = score.logits[:2]
        turn.p_a, turn.p_a_unpenalized = turn.policy[0], softmax(score.logits, temperature)[0]
        if score.penalized:
            turn.p_a_sampled = softmax(score.penalized, temperature)[0]
        if score.in_window and len(self._turns) > 1:
            last = self._turns[-2][self.choice.number].chosen
            turn.in_penalty_window = score.in_window[self.options.index(last)]

    def settle(self) -> None:
        """Fix the action that is played: after an unusable answer, and under noise."""
        turn, options = self.turn, self.options
        if turn.error:
            turn.action = self.choice.move.scored_if_unusable(options)
        elif noise := self.cell.settings.noise:
            turn.intended_action = turn.action
            others = [action for action in options if action != turn.action]
            if others and self._draw("noise") < noise:
                turn.action = others[int(self._draw("noise", 1) * len(others))]
        if not self.choice.move.labels:
            turn.value = int(turn.action)
