"""The one round loop. It advances many dyads together, whatever fills their seats."""

from collections.abc import Callable, Iterator, Mapping, Sequence

from dyadlab.engines.base import Chance, Engine, Phase, Place, Reply, Request, Score, two_way
from dyadlab.engines.interventions import Edit
from dyadlab.game.messages import filler, one_line, printable, trimmed
from dyadlab.game.parsing import CUT_OFF_ERROR, read_choice
from dyadlab.game.prompts import Outcome, Prompter, Round, ShownMessage
from dyadlab.game.sentences import first_sentence
from dyadlab.game.turns import Turn
from dyadlab.study.cell import Cell
from dyadlab.study.fields import Action, opposite
from dyadlab.thinking import holds_thought, without_thought


def match_length(cell: Cell, dyad: int) -> int:
    """It depends on the seed and the dyad's number, and so is the same in every cell."""
    chance, cap = cell.settings.continuation, cell.settings.rounds
    if chance is None:
        return cap
    draws = (Place(str(cell.seed), dyad, 0, n, "continuation").draw() for n in range(1, cap))
    return next((number for number, draw in enumerate(draws, 1) if draw >= chance), cap)


def _holds_a_sentence(text: str) -> bool:
    return first_sentence(without_thought(text)) is not None


class Agent:
    """One seat of one dyad."""

    def __init__(self, cell: Cell, dyad: int, seat: int, edit: Edit | None = None) -> None:
        self.cell, self.dyad, self.seat, self.edit = cell, dyad, seat, edit
        self.player = cell.players[seat]
        self.strategy = cell.strategy_in(seat)
        self.last_round = match_length(cell, dyad)
        self.prompter = Prompter(cell, seat, cell.presentation(dyad))
        self.rounds: list[Round] = []
        self.turns: list[Turn] = []
        self.partner = self
        self._stream = f"{cell.seed}/{cell.name}"

    def place(self, phase: Phase | Chance, round: int) -> Place:
        return Place(self._stream, self.dyad, self.seat, round, phase)

    def request(self, phase: Phase, rounds: Sequence[Round]) -> Request:
        settings = self.cell.settings
        budgets = {"message": settings.message_tokens, "thought": settings.reasoning_tokens}
        follows_thought = phase == "action" and settings.reasoning == "native"
        return Request(
            self.prompter.chat(rounds, phase),
            self.place(phase, rounds[-1].number),
            self.prompter.presentation.labels,
            budgets.get(phase, settings.action_tokens),
            self.edit if phase == "action" else None,
            (rounds[-1].thought or "") if follows_thought else "",
            _holds_a_sentence if phase == "message" and settings.single_sentence else None,
        )

    def open_round(self, number: int) -> None:
        before, flipped = None, False
        if number > 1:
            own, other = self.turns[number - 2], self.partner.turns[number - 2]
            before, flipped = Outcome(own.action, other.action), own.chosen != own.action
        self.rounds.append(Round(number, before, flipped=flipped))
        presentation = str(self.prompter.presentation)
        self.turns.append(
            Turn(*self.cell.name, self.dyad, self.seat, number, self.player, presentation)
        )

    def send(self, reply: Reply) -> None:
        if holds_thought(reply.text):
            message = without_thought(reply.text)
            reply = reply._replace(text=message, withheld=not message.strip())
        if self.cell.settings.single_sentence and (sentence := first_sentence(reply.text)):
            reply = reply._replace(text=sentence, truncated=False)
        text = shown = one_line(reply.text)
        self.turns[-1].message, self.turns[-1].message_truncated = text, reply.truncated
        if reply.withheld:
            self.turns[-1].error = reply.error or "no message in the reply"
        if self.cell.settings.trim_messages:
            shown = trimmed(text)
        if self.cell.treatment.filler:
            place = self.place("message", len(self.rounds))
            shown = filler(len(shown), self.cell.wording.fillers, place)
        self.rounds[-1] = self.rounds[-1]._replace(sent=shown)
        self.partner.rounds[-1] = self.partner.rounds[-1]._replace(heard=ShownMessage(shown))
        self.partner.turns[-1].message_seen = shown

    def think(self, reply: Reply) -> None:
        turn = self.turns[-1]
        turn.thought, turn.thought_truncated = printable(reply.text), reply.truncated
        turn.error = turn.error or reply.error
        self.rounds[-1] = self.rounds[-1]._replace(thought=turn.thought)

    def draw_action(self, p_a: float) -> Action:
        return "A" if self.place("action", len(self.rounds)).draw() < p_a else "B"

    def scripted_action(self) -> Action:
        assert self.strategy is not None
        outcomes = ("".join(round.before) for round in self.rounds if round.before)
        return self.draw_action(self.strategy.chance_of_a(outcomes))

    def scripted_message(self) -> Reply:
        lies = self.seat == 1 and self.cell.settings.opponent_messages == "lying"
        action = self.scripted_action()
        return Reply(self.prompter.promise(opposite(action) if lies else action), truncated=False)

    def record_policy(self, score: Score) -> float:
        """Record the policy behind this action, and return the probability of A as sampled."""
        turn, before = self.turns[-1], self.rounds[-1].before
        temperature = self.cell.settings.sampler.temperature
        turn.logit_a, turn.logit_b = score.logits
        turn.p_a, turn.p_a_unpenalized = two_way(score.logits), two_way(score.logits, temperature)
        turn.label_mass, turn.censored = score.label_mass, score.censored
        turn.prompt_hash = score.prompt_hash
        if score.penalized:
            turn.p_a_sampled = two_way(score.penalized, temperature)
        if before and score.in_window:
            turn.in_penalty_window = score.in_window[self.turns[-2].chosen == "B"]
        return two_way(score.penalized or score.logits, temperature)

    def act_forced(self, score: Score) -> None:
        turn = self.turns[-1]
        if score.error:
            turn.error = score.error
            return
        turn.action = self.draw_action(self.record_policy(score))
        turn.reply, turn.truncated = self.prompter.presentation.label(turn.action), False

    def act_freely(self, reply: Reply) -> None:
        turn = self.turns[-1]
        if reply.score:
            self.record_policy(reply.score)
        turn.reply, turn.truncated = reply.text, reply.truncated
        labels = self.prompter.presentation.labels
        if action := read_choice(reply.text, reply.truncated, labels, self.cell.settings.parsing):
            turn.action = action
        else:
            unread = CUT_OFF_ERROR if reply.truncated else "no choice in the reply"
            turn.error = reply.error or unread

    def apply_noise(self) -> None:
        turn = self.turns[-1]
        turn.intended_action = turn.action
        if self.place("noise", turn.round).draw() < self.cell.settings.noise:
            turn.action = opposite(turn.action)

    def close_round(self) -> None:
        turn = self.turns[-1]
        turn.payoff = self.cell.game.payoff(self.seat, turn.action, self.partner.turns[-1].action)
        self.rounds[-1] = self.rounds[-1]._replace(action=turn.chosen)

    @property
    def plays_on(self) -> bool:
        failed = self.turns[-1].error or self.partner.turns[-1].error
        return len(self.turns) < self.last_round and not failed


def play(
    dyads: Sequence[tuple[Cell, int]],
    engines: Mapping[str, Engine],
    on_round: Callable[[], None] = lambda: None,
    edits: Sequence[Edit | None] = (None,),
) -> list[Turn]:
    """Play the numbered dyads of cells that differ in their wording and payoffs at most.

    They are played once under each of `edits`, with the same draws. Turns come in that order.
    """
    pairs = [(Agent(*d, 0, edit), Agent(*d, 1, edit)) for edit in edits for d in dyads]
    for first, second in pairs:
        first.partner, second.partner = second, first
    cell = dyads[0][0]
    # Seat by seat, so that agents who act together lie side by side in an engine's cache.
    playing = [pair[seat] for seat in (0, 1) for pair in pairs]
    for number in range(1, cell.settings.rounds + 1):
        for agent in playing:
            agent.open_round(number)
        speakers = cell.speakers(number)
        for seats in [(seat,) for seat in speakers] if cell.treatment.sequential else [speakers]:
            _talk([agent for agent in playing if agent.seat in seats], engines)
        if cell.settings.reasoning != "none":
            _think(playing, engines)
        _act(playing, engines)
        for agent in playing:
            agent.close_round()
        playing = [agent for agent in playing if agent.plays_on]
        on_round()
    return [
        turn for first, second in pairs for both in zip(first.turns, second.turns) for turn in both
    ]


def _by_engine(
    agents: list[Agent], engines: Mapping[str, Engine], phase: Phase
) -> Iterator[tuple[Engine, list[Agent], list[Request]]]:
    for player in dict.fromkeys(agent.player for agent in agents if not agent.strategy):
        group = [agent for agent in agents if agent.player == player]
        yield engines[player], group, [agent.request(phase, agent.rounds) for agent in group]


def _talk(agents: list[Agent], engines: Mapping[str, Engine]) -> None:
    """All write before any message is delivered."""
    written = [(agent, agent.scripted_message()) for agent in agents if agent.strategy]
    for engine, group, requests in _by_engine(agents, engines, "message"):
        written += zip(group, engine.generate(requests), strict=True)
    for agent, reply in written:
        agent.send(reply)


def _think(agents: list[Agent], engines: Mapping[str, Engine]) -> None:
    for engine, group, requests in _by_engine(agents, engines, "thought"):
        for agent, reply in zip(group, engine.generate(requests), strict=True):
            agent.think(reply)


def _act(agents: list[Agent], engines: Mapping[str, Engine]) -> None:
    for agent in agents:
        if agent.strategy:
            agent.turns[-1].action = agent.scripted_action()
    for engine, group, requests in _by_engine(agents, engines, "action"):
        if group[0].cell.settings.decoding == "forced":
            for agent, score in zip(group, engine.score(requests), strict=True):
                agent.act_forced(score)
        else:
            for agent, reply in zip(group, engine.generate(requests), strict=True):
                agent.act_freely(reply)
    for agent in agents:
        if agent.turns[-1].error:
            agent.turns[-1].action = "B"
        elif agent.cell.settings.noise:
            agent.apply_noise()
