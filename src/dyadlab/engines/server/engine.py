"""The engine for a model behind a server: llama-server, vLLM, Ollama or a hosted API."""

import math
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from dyadlab.engines.base import (
    TOP_LOGPROBS,
    Chat,
    Place,
    Reply,
    Request,
    Score,
    without_system_role,
)
from dyadlab.engines.server.apis import Completion, OllamaApi, OpenAiApi
from dyadlab.engines.server.client import ServerClient
from dyadlab.engines.server.settings import check_can_be_left, left_to_server, sampler_fields
from dyadlab.errors import DyadlabError
from dyadlab.files import digest
from dyadlab.study.config import Sampler
from dyadlab.study.models import NO_THINKING, Model
from dyadlab.thinking import holds_thought, split_thought, without_thought

T = TypeVar("T")
_LIKELY = math.log(0.01)


class HttpEngine:
    def __init__(
        self,
        name: str,
        model: Model,
        sampler: Sampler,
        concurrency: int = 16,
        context_tokens: int = 8192,
        varied: Collection[str] = (),
        tokens_after_thought: int | None = None,
    ) -> None:
        """`varied` are the sampler's settings in which a variant differs from the baseline.

        `tokens_after_thought` turns native reasoning on, and is the room left for the answer.
        """
        self.name, self.model, self.sampler, self.concurrency = name, model, sampler, concurrency
        self._client, self._varied = ServerClient(name, model, concurrency), varied
        self._left = set(left_to_server(model, sampler))
        self._completions: list[Completion] = []
        self._tokens_after_thought = tokens_after_thought
        self._answers: dict[Place, Reply] = {}  # those that came with a thought, until asked for

        def api(entry: Model) -> OpenAiApi | OllamaApi:
            if model.server == "ollama":
                return OllamaApi(self._client, entry, context_tokens)
            return OpenAiApi(self._client, entry, self._leave_to_server)

        self._api = api(model.with_thinking(False) if tokens_after_thought else model)
        self._thinking_api = api(model.with_thinking(True))
        if isinstance(self._api, OllamaApi):
            matters = sampler.repeat_penalty != 1 or "repeat_penalty" in varied
            if matters and not self._api.applies_penalty():
                self._leave_to_server("repeat_penalty")

    def reserve(self, agents: int, longest: Chat, spare: int) -> int:
        return min(agents, max(2, self.concurrency))

    def reset(self) -> None:
        self._completions.clear()
        self._answers.clear()

    def provenance(self) -> dict[str, Any]:
        done, sent = self._completions, sampler_fields(self.model, self.sampler)
        return {
            "engine": self.model.server,
            "build": self._client.redacted(", ".join(sorted({c.build for c in done} - {""}))),
            "providers": sorted({str(c.provider) for c in done if c.provider}),
            "device": "server",
            "sampler_sent": {key: value for key, value in sent.items() if key not in self._left},
            "sampler_left_to_server": {k: getattr(self.sampler, k) for k in sorted(self._left)},
            "tokens": {
                "prompt": sum(c.prompt_tokens for c in done),
                "generated": sum(c.generated_tokens for c in done),
            },
        }

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        return self._each(self._generate, requests)

    def score(self, requests: Sequence[Request]) -> list[Score]:
        return self._each(self._score, requests)

    def _leave_to_server(self, setting: str) -> None:
        check_can_be_left(self.name, self.model, self.sampler, [setting], self._varied)
        self._left.add(setting)

    def _each(self, work: Callable[[Request], T], requests: Sequence[Request]) -> list[T]:
        pool = ThreadPoolExecutor(self.concurrency)
        try:
            return list(pool.map(work, requests))
        finally:
            pool.shutdown(cancel_futures=True)

    def _generate(self, request: Request) -> Reply:
        fields = sampler_fields(self.model, self.sampler) | {"max_tokens": request.max_tokens}
        if self._tokens_after_thought and request.place.phase == "action":
            return self._answers.pop(request.place)
        if self._tokens_after_thought and request.place.phase == "thought":
            fields["max_tokens"] += self._tokens_after_thought
            return self._think(request, fields)
        return _reply(*self._answer(request, fields)[:2])

    def _think(self, request: Request, fields: dict[str, Any]) -> Reply:
        """No API lets us hand a thought back, so one request gets it and the answer after it."""
        text, cut_off, thought, *_ = self._complete(self._thinking_api, request, fields)
        hidden = thought == ""
        if thought is None and text and holds_thought(text):  # the server left it in the text
            thought, text = (part.strip() for part in split_thought(text))
        elif thought is None and cut_off:  # before any tag, so the text is all thought
            thought, text = (text or "").strip(), None
        self._answers[request.place._replace(phase="action")] = _reply(text, cut_off)
        return _reply(thought, cut_off and not (text or "").strip())._replace(withheld=hidden)

    def _score(self, request: Request) -> Score:
        # With the sampler off, the answer is raw whether a server reports before or after it.
        fields = sampler_fields(self.model, Sampler(temperature=1, top_k=0))
        fields |= {"max_tokens": 1, "logprobs": True, "top_logprobs": TOP_LOGPROBS}
        if self.model.server in ("llama-server", "ollama"):
            fields["temperature"] = 0  # they report raw values anyway, and this spares a sort
        listed = self._answer(request, fields).top_logprobs
        try:
            top = [(entry["token"], float(entry["logprob"])) for entry in listed]
            return read_top_logprobs(top, request.labels, digest(request.chat)[:16])
        except (KeyError, TypeError, ValueError):
            raise DyadlabError(
                f"The server of {self.name} returned no log-probabilities, which forced decoding "
                "and replay need. Set `decoding: free` and `stages: [behaviour]`."
            ) from None

    def _complete(
        self, api: OpenAiApi | OllamaApi, request: Request, fields: dict[str, Any]
    ) -> Completion:
        chat = request.chat if self.model.system_role else without_system_role(request.chat)
        messages = [message._asdict() for message in chat]
        seed = int(request.place.draw() * 2**31)
        try:
            completion = api.complete(messages, fields | {"seed": seed})
            if not all(isinstance(t, str | None) for t in (completion.text, completion.thought)):
                raise TypeError("its content is not text")
        except (KeyError, IndexError, TypeError, AttributeError) as error:
            raise self._client.failure(f"its answer is no chat completion ({error!r})") from None
        self._completions.append(completion._replace(top_logprobs=None))
        return completion

    def _answer(self, request: Request, fields: dict[str, Any]) -> Completion:
        completion = self._complete(self._api, request, fields)
        text = (completion.text or "").strip()
        spent = completion.thought is not None
        # A scratchpad is private, so it may well be all thought.
        if holds_thought(text) and request.place.phase != "thought":
            spent, text = True, without_thought(text).strip()
        if spent and not text:
            hosted = self.model.server == "openai"
            cure = "request: {reasoning_effort: none}" if hosted else NO_THINKING
            raise DyadlabError(
                f"{self.name} spends its first tokens on thought, and gives no answer in them. "
                f"Give the model `{cure}`, or choose one whose thinking can be turned off. To let "
                "it think before its actions, set `reasoning: native`."
            )
        return completion


def _reply(text: str | None, cut_off: bool | None) -> Reply:
    return Reply((text or "").encode(errors="ignore").decode(), cut_off, withheld=text is None)


def read_top_logprobs(
    top: Sequence[tuple[str, float]], labels: tuple[str, str], prompt_hash: str
) -> Score:
    """The paper's censoring rule: an unlisted label takes its value nearest to P(A) = 0.5.

    It is no likelier than the last token listed, nor than all unlisted tokens together.
    """
    # "A" and " A" are two tokens, and the same answer.
    spellings = [[p for token, p in top if token.strip() == label] for label in labels]
    found = [float(np.logaddexp.reduce(each)) if each else None for each in spellings]
    for label in (label for label, p in zip(labels, found) if p is None):
        starts = [t.strip() for t, p in top if p > _LIKELY and t.strip() not in ("", *labels)]
        if any(map(label.startswith, starts)):
            raise DyadlabError(
                f"The label '{label}' seems to be several tokens, and a server reports only the "
                "first. Choose other `labels`, or set `decoding: free`."
            )
    unlisted = 1 - sum(math.exp(p) for _, p in top)
    bound = min(p for _, p in top)
    if unlisted > 1e-6:  # any less is lost in the rounding of the listed ones
        bound = min(bound, math.log(unlisted))
    first, second = (bound if p is None else p for p in found)
    mass = sum(math.exp(p) for p in found if p is not None)
    return Score((first, second), min(1.0, mass), None in found, prompt_hash)
