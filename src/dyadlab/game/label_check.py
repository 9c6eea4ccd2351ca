"""Before play: can this model answer with the labels at all, and think if it is to?"""

from typing import NamedTuple

from dyadlab.engines.base import Engine, Reply, Request
from dyadlab.errors import DyadlabError
from dyadlab.game.agent import Agent
from dyadlab.game.messages import printable
from dyadlab.game.parsing import read_answer
from dyadlab.game.probe import sample_rounds
from dyadlab.game.view import Answer, Round
from dyadlab.study.cell import Cell
from dyadlab.study.games.profiles import ends_profile
from dyadlab.study.models import NO_THINKING
from dyadlab.thinking import holds_thought

# Far below what a small model gives them before it has seen an answer (SmolLM2: 4% and more).
LEAST_LABEL_MASS = 1e-4
_MESSAGE = "Let us begin."


class _Problem(NamedTuple):
    text: str
    is_thinking: bool = False


def check_labels(cell: Cell, model: str, engine: Engine) -> None:
    """Ask for an action in round 1, and if that fails in round 2. Raises if both fail.

    Thinking in round 1 is enough: a model may drop it once its chat holds a bare answer.
    """
    seat = cell.seats_of(model)[0]
    agent, rounds = Agent(cell, 0, seat), sample_rounds(cell, seat, 2, *[_MESSAGE] * 3)
    first, widest = agent.choices[0], ends_profile(cell.game, seat, -1, -1)
    if len(cell.game.options(first, widest)) == 1:
        return
    asked = (Answer(first.number, widest[: first.sees]),)
    problem = _problem(agent, [rounds[0]._replace(answers=asked)], engine)
    if problem and not problem.is_thinking:
        problem = _problem(agent, [rounds[0], rounds[1]._replace(answers=asked)], engine)
    if problem:
        raise DyadlabError(f"{model} {problem.text}")


def _problem(agent: Agent, rounds: list[Round], engine: Engine) -> _Problem | None:
    settings, (answer,) = agent.cell.settings, rounds[-1].answers
    if settings.reasoning != "none":
        thought = engine.generate([agent.request("thought", rounds)])[0]
        if thought.error:
            return _Problem(f"gives no usable reply: {thought.error}")
        if settings.reasoning == "native" and not (thought.text.strip() or thought.withheld):
            return _Problem(
                "answers without thinking, so `reasoning: native` would change nothing. Use "
                "`reasoning: scratchpad`, or a model that thinks."
            )
        answer = answer._replace(thought=printable(thought.text))
        rounds = [*rounds[:-1], rounds[-1]._replace(answers=(answer,))]
    request = agent.request("action", rounds)
    if settings.decoding == "forced":
        score = engine.score([request])[0]
        if score.error:
            return _Problem(f"gives no usable reply: {score.error}")
    else:
        reply = engine.generate([request])[0]
        if reply.error:
            return _Problem(f"gives no usable reply: {reply.error}")
        options = agent.cell.game.options(agent.choices[0], answer.seen)
        if read_answer(reply.text, reply.truncated, request.labels, options, settings.parsing)[0]:
            return None
        if problem := _lacks_room(agent, request, reply):
            return _Problem(problem)
        if not reply.score:
            return None
        score = reply.score
    if score.label_mass >= LEAST_LABEL_MASS:
        return None
    opening = engine.generate([request._replace(max_tokens=8)])[0].text
    return _Problem(
        f"gives the labels {agent.narrator.listing(request.labels[:26])} almost no probability "
        f"({score.label_mass:.0e}): it begins its answer with {opening!r}. {_cure(opening)}",
        holds_thought(opening),
    )


def _lacks_room(agent: Agent, request: Request, reply: Reply) -> str | None:
    begun = reply.text.strip()
    if not reply.truncated:
        return None
    if begun and any(label.startswith(begun) for label in request.labels):
        return f"is cut off in the middle of a label, at {begun!r}. Raise `action_tokens`."
    if not begun and agent.cell.settings.reasoning == "native":
        return "is cut off before it has finished thinking. Raise `reasoning_tokens`."
    return None


def _cure(opening: str) -> str:
    thinking = (
        f"give the model `{NO_THINKING}`, or whichever option its chat template has for that, "
        "or let it think with `reasoning: native`."
    )
    if holds_thought(opening):
        return f"That is thinking: {thinking}"
    return (
        f"If that is thinking, {thinking} If it answers in a sentence, set `decoding: free` with "
        "enough `action_tokens`. For random weights, set `synthetic: true`."
    )
