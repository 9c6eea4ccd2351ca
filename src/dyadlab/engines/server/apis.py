"""The two ways of asking a server for a reply: OpenAI's chat completions, and Ollama's own API."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from dyadlab.engines.server.client import ServerClient, ServerError, quoted_reply
from dyadlab.study.models import Model

Fields = dict[str, Any]
Messages = list[dict[str, str]]
_NEUTRAL = {"temperature": 1, "top_p": 1, "frequency_penalty": 0, "presence_penalty": 0}
# The reasons for which a model itself ends a reply. After any other, there was more to come.
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete")
_OLLAMA_KEEPS_HISTORY_FROM = [0, 13]  # an earlier one may ignore `truncate: false`


class Completion(NamedTuple):
    text: str | None
    cut_off: bool | None = None
    thought: str | None = None  # empty if the server says that there was one, and hides it
    top_logprobs: Any = None  # of the first token, as the server lists them
    build: str = ""
    provider: str | None = None
    prompt_tokens: int = 0
    generated_tokens: int = 0


class OpenAiApi:
    """`leave` is told of a sampler setting that the server refuses, and may raise."""

    def __init__(self, client: ServerClient, model: Model, leave: Callable[[str], None]) -> None:
        self.client, self.model, self._leave = client, model, leave
        self._refused: set[str] = set()

    def complete(self, messages: Messages, fields: Fields) -> Completion:
        body = {"model": self.model.served_as, "messages": messages, **fields}
        if self.model.server != "openai":
            body["chat_template_kwargs"] = self.model.chat_options
        for name in self._refused.copy() & body.keys():
            value = body.pop(name)
            if name == "max_tokens":
                body["max_completion_tokens"] = value
            elif value != _NEUTRAL[name]:
                self._leave(name)
        try:
            return self._read(self.client.ask("chat/completions", body | self.model.request))
        except ServerError as failure:
            if (text := quoted_reply(failure.error)) is not None:
                return Completion(text)
            # OpenAI's reasoning models name the field that they don't take.
            name, code = (str(failure.error.get(key)) for key in ("param", "code"))
            if not (code.startswith("unsupported") and name in {"max_tokens", *_NEUTRAL} & {*body}):
                raise
        self._refused.add(name)
        return self.complete(messages, fields)

    def _read(self, reply: Any) -> Completion:
        choice, usage = reply["choices"][0], reply.get("usage") or {}
        message, reason = choice["message"], choice.get("finish_reason")
        if reason == "error":
            raise self.client.failure(f"it failed while it answered: {choice.get('error')}")
        text = message.get("content")
        thought = message.get("reasoning_content") or message.get("reasoning") or None
        if isinstance(text, list):
            thought = thought or _joined(text, "thinking")
            text = _joined(text, "text")
        thought_tokens = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        if thought_tokens or (text is None and reason == "length"):
            thought = thought or ""
        tokens = (choice.get("logprobs") or {}).get("content") or [{}]
        return Completion(
            text,
            cut_off=None if reason is None else str(reason).lower() not in _FINISHED,
            thought=thought,
            top_logprobs=tokens[0].get("top_logprobs"),
            build=f"{reply.get('model')} {reply.get('system_fingerprint') or ''}".strip(),
            provider=reply.get("provider"),
            prompt_tokens=usage.get("prompt_tokens") or 0,
            generated_tokens=usage.get("completion_tokens") or 0,
        )


def _joined(parts: list[Any], kind: str) -> str | None:
    """The text of a content's parts of one kind. A thought may have parts of its own."""
    found = [part.get(kind, "") for part in parts if part["type"] == kind]
    texts = (each if isinstance(each, str) else _joined(each, "text") or "" for each in found)
    return "".join(texts) if found else None


class OllamaApi:
    def __init__(self, client: ServerClient, model: Model, context_tokens: int) -> None:
        self.client, self.model, self.context_tokens = client, model, context_tokens

    def complete(self, messages: Messages, fields: Fields) -> Completion:
        options = fields | {"num_ctx": self.context_tokens}
        options["num_predict"] = options.pop("max_tokens")
        body: Fields = {
            key: options.pop(key) for key in ("logprobs", "top_logprobs") if key in options
        }
        body |= {"model": self.model.served_as, "messages": messages, "stream": False}
        body |= {"truncate": False, "shift": False}
        body |= {"think": self.model.chat_options["enable_thinking"], **self.model.request}
        body["options"] = options | body.get("options", {})
        reply = self.client.ask("api/chat", body)
        message, tokens = reply["message"], reply.get("logprobs") or [{}]
        self._check_history_is_whole(reply.get("prompt_eval_count", 0))
        return Completion(
            message.get("content"),
            cut_off=reply.get("done") is False or reply.get("done_reason") == "length",
            thought=message.get("thinking") or None,
            top_logprobs=tokens[0].get("top_logprobs"),
            build=f"{reply.get('model')} on Ollama {self._version}",
            prompt_tokens=reply.get("prompt_eval_count", 0),
            generated_tokens=reply.get("eval_count", 0),
        )

    def applies_penalty(self) -> bool:
        """Models on Ollama's own engine ignore it, which no reply says, so try extreme ones."""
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
            raise self.client.failure(
                f"a chat nearly fills its context of {self._context:,} tokens, and Ollama "
                f"{self._version} would drop the oldest rounds without a word. Raise "
                "`context_tokens`, or upgrade Ollama."
            )
