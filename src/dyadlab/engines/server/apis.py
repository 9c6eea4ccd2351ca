"""The two ways of asking a server for a reply: OpenAI's chat completions, and Ollama's own API."""

import json
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

from dyadlab.engines.server.client import ServerClient
from dyadlab.engines.server.completion import Completion, counted_tokens, read_ollama, read_openai
from dyadlab.engines.server.failures import Failure
from dyadlab.engines.server.ledger import Tokens
from dyadlab.engines.server.settings import OFF, scoring_fields
from dyadlab.study.models import Model
from dyadlab.study.vendors import Fields

Messages = list[dict[str, str]]
_OLLAMA_KEEPS_HISTORY_FROM = [0, 13]  # an earlier one may ignore `truncate: false`
_OLLAMA_SAMPLES = 3
_TEMPLATE_TOKENS = 128  # at most, for what a chat template adds once, such as the date
_DISPENSABLE = ("seed", "top_p", "temperature")  # in the order in which they are given up
_UNKNOWN = re.compile("unsupported|not supported", re.IGNORECASE)


class Api(ABC):
    def __init__(self, client: ServerClient, model: Model) -> None:
        self.client, self.model = client, model
        self._probing, self._prompt_tokens = threading.Lock(), cache(self._probe)

    def complete(self, messages: Messages, fields: Fields) -> Completion:
        """Return the reply to a chat. A failure that concerns only this chat is its `error`."""
        try:
            return self._without_key(self._complete(messages, fields))
        except Failure as failure:
            if failure.quoted_reply is not None:
                return Completion(text=failure.quoted_reply)
            if failure.is_of_one_request:
                return Completion(error=self.client.quote(failure.words))
            raise self.client.error(failure.words, failure.cure(self.model)) from None

    def count_tokens(self, answer: str) -> int | None:
        """Return how many tokens an answer has, or None if the server can't go on from one."""
        if self.model.vendor.continuation is None:
            return None
        with self._probing:
            before = self._prompt_tokens("")
            # Some chat templates end a begun answer, and start a new one.
            if self._prompt_tokens("1") != before + 1:
                return None
            return self._prompt_tokens(answer) - before

    def _probe(self, answer: str) -> int:
        """Return the server's count for a short chat whose answer begins so."""
        messages = [{"role": "user", "content": "Name a number."}]
        if answer:
            messages.append({"role": "assistant", "content": answer})
        return self.complete(messages, scoring_fields(self.model, bool(answer))).tokens.prompt

    @abstractmethod
    def _complete(self, messages: Messages, fields: Fields) -> Completion: ...

    def _post(
        self, path: str, body: Fields, max_tokens: int, read: Callable[[Any], Completion]
    ) -> Completion:
        # No token is shorter than a byte, and the JSON around a message covers its role's tokens.
        chat_bytes = len(json.dumps(body["messages"], ensure_ascii=False).encode())
        reply = self.client.ask(path, body, Tokens(chat_bytes + _TEMPLATE_TOKENS, max_tokens))
        try:
            return read(reply)
        except (KeyError, IndexError, TypeError, AttributeError, ValueError):
            error = f"its answer is no chat completion: {self.client.quote(json.dumps(reply))}"
            return Completion(error=error, tokens=counted_tokens(reply) or Tokens())

    def _without_key(self, completion: Completion) -> Completion:
        key = self.client.key
        redactions = dict.fromkeys(["text", "thought"], key.redact_reply)
        redactions |= dict.fromkeys(["error", "build", "provider"], self.client.quote)
        texts = {name: text for name in redactions if (text := getattr(completion, name))}
        update: Fields = {name: redactions[name](text) for name, text in texts.items()}
        if completion.top_logprobs:
            update["top_logprobs"] = [(key.redact_reply(t), p) for t, p in completion.top_logprobs]
        return completion.model_copy(update=update)


class OpenAiApi(Api):
    """One vendor's models differ in what they take, so it learns from refusals, which are free."""

    def __init__(self, client: ServerClient, model: Model, leave: Callable[[str], None]) -> None:
        """`leave` is told of a sampler setting that the server refuses, and may raise."""
        super().__init__(client, model)
        self._leave = leave
        self._names = dict(model.vendor.field_names)
        self._refused: set[str] = set()
        self._limits: dict[str, int] = {}

    def _complete(self, messages: Messages, fields: Fields) -> Completion:
        vendor = self.model.vendor
        dropped = [name for name in fields if name in self._refused or name in vendor.ignores]
        unheeded = [name for name in dropped if fields[name] != OFF.get(name)]
        for setting in OFF.keys() & unheeded:
            self._leave(setting)
        body = self._body(messages, {k: v for k, v in fields.items() if k not in dropped})
        try:
            completion = self._post("chat/completions", body, fields["max_tokens"], read_openai)
        except Failure as failure:
            if failure.is_out_of_tokens:
                return Completion(cut_off=True, thought="")
            if self._learn(failure, body):
                return self._complete(messages, fields)
            raise
        unheeded += [name for name in vendor.ignores if name in self.model.request]
        if completion.thought is not None:
            ignored = (name for name in vendor.ignores_while_thinking if name in fields)
            unheeded += [name for name in ignored if fields[name] != OFF[name]]
        return completion.model_copy(update={"unheeded": tuple(unheeded)})

    def _body(self, messages: Messages, fields: Fields) -> Fields:
        body: Fields = {"model": self.model.served_as, "messages": messages}
        for name, value in fields.items():
            limit = self._limits.get(name)
            body[self._names.get(name, name)] = value if limit is None else min(value, limit)
        if self.model.vendor.template_options is None:
            body["chat_template_kwargs"] = self.model.chat_options
        return body | self.model.request_fields

    def _learn(self, failure: Failure, body: Fields) -> bool:
        """Change later requests so as to avoid this refusal, and say whether that can be done."""
        is_refusal = failure.status in (400, 404, 422) and not failure.is_of_one_request
        if not (is_refusal and self.model.vendor.is_hosted):
            return False
        if "max_tokens" in body and failure.names("max_tokens") and _UNKNOWN.search(failure.words):
            self._names["max_tokens"] = "max_completion_tokens"
            return True
        limit = re.search(r"top_logprobs.*less than or equal to (\d+)", failure.words)
        if limit and body.get("top_logprobs", 0) > int(limit[1]):
            self._limits["top_logprobs"] = int(limit[1])
            return True
        for name in _DISPENSABLE:
            if name in body and (failure.names(name) or failure.found_no_provider):
                self._refused.add(name)
                return True
        return False


class OllamaApi(Api):
    def __init__(self, client: ServerClient, model: Model, context_tokens: int) -> None:
        super().__init__(client, model)
        self.context_tokens = context_tokens

    def _complete(self, messages: Messages, fields: Fields) -> Completion:
        """Ask again with another seed if the one token sampled has no text, and so no list."""
        seed = fields.get("seed", 0)
        for attempt in range(_OLLAMA_SAMPLES):
            completion = self._chat(messages, fields | {"seed": seed + attempt})
            if completion.top_logprobs or messages[-1]["role"] != "assistant":
                break
        return completion

    def _chat(self, messages: Messages, fields: Fields) -> Completion:
        options = fields | {"num_ctx": self.context_tokens}
        options["num_predict"] = options.pop("max_tokens")
        body: Fields = {
            key: options.pop(key) for key in ("logprobs", "top_logprobs") if key in options
        }
        body |= {"model": self.model.served_as, "messages": messages, "stream": False}
        body |= {"truncate": False, "shift": False}
        body |= {"think": self.model.chat_options["enable_thinking"], **self.model.request}
        body["options"] = options | body.get("options", {})
        completion = self._post(
            "api/chat", body, fields["max_tokens"], lambda reply: read_ollama(reply, self._version)
        )
        if not completion.error:
            self._check_history_is_whole(completion.tokens.prompt)
        return completion

    def applies_penalty(self) -> bool:
        """Try two extreme penalties: Ollama's own engine ignores them, which no reply says."""
        messages = [{"role": "user", "content": "Say yes five times: yes yes yes yes yes"}]
        greedy = {"temperature": 0, "max_tokens": 12, "repeat_last_n": 64}
        replies = (self.complete(messages, greedy | {"repeat_penalty": p}) for p in (0.1, 10))
        return len({reply.text for reply in replies}) > 1

    @cached_property
    def _version(self) -> str:
        return str(self.client.ask("api/version")["version"])

    @cached_property
    def _context(self) -> int:
        """Ollama lowers `num_ctx` to what the model was trained on."""
        facts = self.client.ask("api/show", {"model": self.model.served_as}).get("model_info", {})
        trained = [value for key, value in facts.items() if key.endswith(".context_length")]
        return int(min([self.context_tokens, *trained]))

    def _check_history_is_whole(self, prompt_tokens: int) -> None:
        old = [int(part) for part in re.findall(r"\d+", self._version)] < _OLLAMA_KEEPS_HISTORY_FROM
        if old and prompt_tokens > 0.8 * self._context:
            raise self.client.error(
                f"a chat nearly fills its context of {self._context:,} tokens, and Ollama "
                f"{self._version} would drop the oldest rounds without a word.",
                "Raise `context_tokens`, or upgrade Ollama.",
            )
