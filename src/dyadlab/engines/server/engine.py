"""The engine for a model behind a server: llama-server, vLLM, Ollama or a hosted API."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any, TypeVar

from dyadlab.engines.base import (
    Chat,
    Message,
    Place,
    Reply,
    Request,
    Score,
    without_system_role,
)
from dyadlab.engines.server.apis import Api, OllamaApi, OpenAiApi
from dyadlab.engines.server.client import ServerClient
from dyadlab.engines.server.completion import Completion, TopLogprobs
from dyadlab.engines.server.kept import KeptReplies
from dyadlab.engines.server.labels import LabelTree
from dyadlab.engines.server.ledger import Ledger
from dyadlab.engines.server.settings import (
    OFF,
    check_can_be_left,
    left_to_server,
    sampler_fields,
    scoring_fields,
)
from dyadlab.engines.server.unusable import (
    LatestErrors,
    Unusable,
    lack_of_answer,
    lack_of_logprobs,
    lack_of_text,
)
from dyadlab.engines.server.workers import Workers
from dyadlab.files import digest
from dyadlab.study.config import Sampler
from dyadlab.study.models import Model
from dyadlab.study.vendors import Fields
from dyadlab.thinking import holds_thought, split_thought

Answer = TypeVar("Answer", Reply, Score)
Lack = Callable[[Completion], str | None]  # says what makes a reply unusable for its purpose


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
        kept: KeptReplies | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        """`varied` are the sampler's settings in which a variant differs from the baseline.

        `tokens_after_thought` turns native reasoning on, and is the room left for the answer.
        """
        self.name, self.model, self.sampler, self.concurrency = name, model, sampler, concurrency
        self._context_tokens, self._tokens_after_thought = context_tokens, tokens_after_thought
        self._workers, self._kept = Workers(concurrency), kept or KeptReplies()
        self._client = ServerClient(name, model, self._workers, ledger)
        self._left, self._varied = set(left_to_server(model, sampler)), varied
        self._completions: dict[str, Completion] = {}  # since the last reset, by their keys
        self._unusable: set[str] = set()  # the keys of those that cost a turn
        self._errors = LatestErrors()
        self._answers: dict[Place, Reply] = {}  # those that came with a thought, until asked for
        self._api = self._open_api(model.with_thinking(0) if tokens_after_thought else model)
        self._thinking_api = cache(lambda tokens: self._open_api(model.with_thinking(tokens)))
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
        done, sent = self._completions.values(), sampler_fields(self.model, self.sampler)
        return {
            "engine": self.model.api,
            "build": ", ".join(sorted({c.build for c in done} - {""})),
            "providers": sorted({c.provider for c in done if c.provider}),
            "device": "server",
            "sampler_sent": {key: value for key, value in sent.items() if key not in self._left},
            "sampler_left_to_server": {k: getattr(self.sampler, k) for k in sorted(self._left)},
            "ignored": sorted({field for c in done for field in c.unheeded} - OFF.keys()),
            "top_logprobs": max((len(c.top_logprobs or ()) for c in done), default=0),
            "tokens": {
                "prompt": sum(c.tokens.prompt for c in done),
                "generated": sum(c.tokens.generated for c in done),
            },
        }

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        return self._each(self._generate, requests)

    def score(self, requests: Sequence[Request]) -> list[Score]:
        return self._each(self._score, requests)

    def _open_api(self, model: Model) -> Api:
        if model.server == "ollama":
            return OllamaApi(self._client, model, self._context_tokens)
        return OpenAiApi(self._client, model, self._leave_to_server)

    def _leave_to_server(self, setting: str) -> None:
        check_can_be_left(self.name, self.model, self.sampler, [setting], self._varied)
        self._left.add(setting)

    def _each(self, work: Callable[[Request], Answer], requests: Sequence[Request]) -> list[Answer]:
        """Answer requests side by side, and stop the job if most of them fail."""
        answers = []
        # They are judged in their own order and not as they arrive, since failures come sooner.
        with self._workers.map(work, requests) as results:
            for answer in results:
                answers.append(answer)
                self._errors.add(answer.error)
                if self._errors.are_too_many():
                    break
                if len(answers) == len(requests) and self._errors.spoil_batch(len(answers)):
                    break
            else:
                return answers
        self._kept.forget(self._unusable)  # so that a server that has been mended is asked again
        raise self._client.error(*self._errors.summary())

    def _generate(self, request: Request) -> Reply:
        fields = sampler_fields(self.model, self.sampler) | {"max_tokens": request.max_tokens}
        phase = request.place.phase
        try:
            if self._tokens_after_thought and phase == "action":
                return self._answers.pop(request.place)
            if self._tokens_after_thought and phase == "thought":
                fields["max_tokens"] += self._tokens_after_thought
                return self._think(request, fields)
            lack = partial(lack_of_answer, model=self.model, may_be_thought=phase == "thought")
            completion = self._complete(self._api, request, fields, [lack, lack_of_text])
            return Reply(completion.text or "", completion.cut_off)
        except Unusable as error:
            reply = Reply("", None, withheld=True, error=str(error))
            if self._tokens_after_thought and phase == "thought":
                self._answers[request.place._replace(phase="action")] = reply
            return reply

    def _think(self, request: Request, fields: Fields) -> Reply:
        """Get a thought and the answer after it at once, since no API lets us hand one back."""
        completion = self._complete(self._thinking_api(request.max_tokens), request, fields)
        text, cut_off, thought = completion.text, completion.cut_off, completion.thought
        if self.model.vendor.hides_thought:
            thought = thought or ""
        is_hidden = thought == ""
        if not thought and text and holds_thought(text):  # the server left it in the text
            thought, text = (part.strip() for part in split_thought(text))
        elif thought is None and cut_off:  # before any tag, so the text is all thought
            thought, text = (text or "").strip(), None
        self._answers[request.place._replace(phase="action")] = Reply(text or "", cut_off)
        return Reply(thought or "", cut_off and not (text or "").strip(), withheld=is_hidden)

    def _score(self, request: Request) -> Score:
        prompt_hash = digest(request.chat)[:16]
        tree = LabelTree(request.labels, partial(self._top_after, request), self._api.count_tokens)
        try:
            return tree.score(prompt_hash)
        except Unusable as error:
            logits = (math.nan,) * len(request.labels)
            return Score(logits, 0.0, True, prompt_hash, error=str(error))

    def _top_after(self, request: Request, prefix: str) -> TopLogprobs:
        """Return the likeliest tokens that follow when the answer begins with a prefix."""
        fields = scoring_fields(self.model, continuing=bool(prefix))
        lacks: list[Lack] = [lack_of_logprobs]
        if prefix:
            request = request._replace(chat=(*request.chat, Message("assistant", prefix)))
        else:
            lacks.insert(0, partial(lack_of_answer, model=self.model, may_be_thought=False))
        return self._complete(self._api, request, fields, lacks).top_logprobs or []

    def _complete(
        self, api: Api, request: Request, fields: Fields, lacks: Sequence[Lack] = ()
    ) -> Completion:
        """Return the kept reply to a request, or else buy and keep one. Raises if it's unusable."""
        chat = request.chat if self.model.system_role else without_system_role(request.chat)
        fields = fields | {"seed": int(request.place.draw() * 2**31)}
        key = digest(self.name, request.place, chat, fields)
        if (completion := self._kept.get(key)) is None:
            completion = api.complete([message._asdict() for message in chat], fields)
            self._kept.add(key, self.name, completion)
        self._completions[key] = completion
        for setting in OFF.keys() & completion.unheeded:
            self._leave_to_server(setting)
        for error in (completion.error, *(lack(completion) for lack in lacks)):
            if error:
                self._unusable.add(key)
                raise Unusable(error)
        return completion
