"""What an agent expects the others to do: the questions, and what is read from the answers."""

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Literal, NamedTuple

from dyadlab.engines.base import Request
from dyadlab.game.agent import Agent
from dyadlab.game.comprehension import ANSWER_TOKENS
from dyadlab.game.view import Answer, Round
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Action, Choice, Profile

Condition = Literal["as_played", "no_message"]
MOST_WEIGHED = 200_000  # profiles, in the search for a best reply


class Belief(NamedTuple):
    """A question about one choice of another seat, put just before that choice is made."""

    agent: Agent
    condition: Condition
    about: Choice
    profile: Profile  # as the round was played
    request: Request

    @property
    def options(self) -> tuple[Action, ...]:
        return self.agent.cell.game.options(self.about, self.profile)


def beliefs(agent: Agent, rounds: Sequence[Round], profile: Profile) -> Iterator[Belief]:
    """Yield the questions of the last round, with its messages and then, if it had any, without.

    They concern each choice that the agent hasn't seen when it makes its own first one.
    """
    game, narrator, now = agent.cell.game, agent.narrator, rounds[-1]
    views: dict[Condition, Round] = {"as_played": now}
    if now.heard:
        views["no_message"] = now._replace(heard=())
    unseen = [c for c in game.choices[agent.choices[0].sees :] if c.seat != agent.seat]
    for about, (condition, view) in product(unseen, views.items()):
        labels = narrator.labels(about, profile)
        if len(labels) == 1 or about.target not in (None, agent.seat):
            continue
        made = tuple(answer for answer in view.answers if answer.choice < about.sees)
        view = view._replace(answers=(*made, Answer(about.number, profile[: about.sees])))
        options, partner = narrator.options_in_words(about, profile), narrator.names[about.seat]
        text = narrator.fill(narrator.phrases.question_belief, partner=partner, **options)
        chat = agent.prompter.question([*rounds[:-1], view], text)
        request = Request(chat, agent.place("question", now.number, about), labels, ANSWER_TOKENS)
        yield Belief(agent, condition, about, profile, request)


def best_replies(
    game: Game, seat: int, expected: dict[int, Sequence[float]]
) -> list[Action] | None:
    """Return the actions with the highest expected payoff, if all choose at once and few enough.

    `expected` has the chance of each action of each other seat. They are taken as independent.
    """
    if len(game.steps) > 1 or not game.has_one_move or len(expected) < game.seats - 1:
        return None
    options = game.options(game.choices[0])
    if len(options) ** game.seats > MOST_WEIGHED:
        return None
    chances: dict[Profile, float] = {}
    for cases in product(*(zip(options, expected[other]) for other in sorted(expected))):
        others = tuple(action for action, _ in cases)
        key = tuple(sorted(others)) if game.is_symmetric else others
        chances[key] = chances.get(key, 0) + prod(chance for _, chance in cases)
    worth = [
        sum(p * game.payoff(seat, (*o[:seat], own, *o[seat:])) for o, p in chances.items() if p)
        for own in options
    ]
    return [action for action, value in zip(options, worth) if value >= max(worth) - 1e-9]
