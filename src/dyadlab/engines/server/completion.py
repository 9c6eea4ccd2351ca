"""One reply from a server, read from whichever form it came in."""

import math
from typing import Any

from pydantic import BaseModel

from dyadlab.engines.server.ledger import Tokens

TopLogprobs = list[tuple[str, float]]
# The reasons for which a model itself ends a reply. After any other, there was more to come.
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete")
_FILTERED = ("content_filter", "refusal")
_BYTE_LEVEL = str.maketrans("Ġ▁Ċ", "  \n")  # some releases of vLLM don't decode their tokens
_IMPOSSIBLE = -9999.0  # OpenAI's stand-in for the logarithm of 0


class Completion(BaseModel, frozen=True):
    text: str | None = None
    cut_off: bool | None = None
    thought: str | None = None  # empty if the server says that there was one, and hides it
    top_logprobs: TopLogprobs | None = None  # of the first token, in the server's order
    error: str | None = None  # why there is nothing to use
    build: str = ""
    provider: str | None = None
    tokens: Tokens = Tokens()
    unheeded: tuple[str, ...] = ()  # the request's fields that the server refused or ignored


def read_openai(reply: Any) -> Completion:
    """Read a chat completion. Anything else raises the error that its shape leads to."""
    choice, tokens = reply["choices"][0], counted_tokens(reply) or Tokens()
    reason = str(choice.get("finish_reason") or "").lower()
    if reason.startswith(_FILTERED):
        return Completion(error=f"the reply was withheld ({reason})", tokens=tokens)
    message = choice["message"]
    text = message.get("content")
    thought = message.get("reasoning_content") or message.get("reasoning") or None
    if isinstance(text, list):
        thought = thought or _joined(text, "thinking")
        text = _joined(text, "text")
    if _has_thought_tokens(reply) or (text is None and reason == "length"):
        thought = thought or ""
    return Completion(
        text=_encodable(text),
        cut_off=reason not in _FINISHED if reason else None,
        thought=_encodable(thought),
        top_logprobs=_first_top_logprobs(choice.get("logprobs")),
        build=f"{reply.get('model')} {reply.get('system_fingerprint') or ''}".strip(),
        provider=str(reply["provider"]) if reply.get("provider") else None,
        tokens=tokens,
    )


def read_ollama(reply: Any, version: str) -> Completion:
    """Read a reply of Ollama's own API."""
    return Completion(
        text=_encodable(reply["message"].get("content")),
        cut_off=reply.get("done") is False or reply.get("done_reason") == "length",
        thought=_encodable(reply["message"].get("thinking") or None),
        top_logprobs=_first_top_logprobs({"content": reply.get("logprobs")}),
        build=f"{reply.get('model')} on Ollama {version}",
        tokens=counted_tokens(reply) or Tokens(),
    )


def counted_tokens(reply: Any) -> Tokens | None:
    """Return the tokens that a reply of either API is billed for, if it says."""
    match reply:
        case {"usage": dict(usage)} if prompt := _count(usage.get("prompt_tokens")):
            # Gemini bills for thought, and counts it only in the total.
            rest = _count(usage.get("total_tokens")) - prompt
            return Tokens(prompt, max(_count(usage.get("completion_tokens")), rest))
        case {"prompt_eval_count": evaluated} if prompt := _count(evaluated):
            return Tokens(prompt, _count(reply.get("eval_count")))
    return None


def _count(value: Any) -> int:
    """Return a count that may have come as text, or 0 if it is none."""
    try:
        return max(0, int(float(value)))
    except (TypeError, ValueError, OverflowError):
        return 0


def _has_thought_tokens(reply: Any) -> bool:
    match reply.get("usage"):
        case {"completion_tokens_details": {"reasoning_tokens": count}} if _count(count):
            return True
        case {"completion_tokens": shown} if tokens := counted_tokens(reply):
            return tokens.generated > _count(shown)
    return False


def _joined(parts: list[Any], kind: str) -> str | None:
    """Join the text of a content's parts of one kind. A thought may have parts of its own."""
    contents = [part.get(kind, "") for part in parts if part["type"] == kind]
    texts = (each if isinstance(each, str) else _joined(each, "text") or "" for each in contents)
    return "".join(texts) if contents else None


def _encodable(text: str | None) -> str | None:
    """Drop the half of a surrogate pair with which a cut-off text may end."""
    return None if text is None else text.encode(errors="ignore").decode()


def _first_top_logprobs(logprobs: Any) -> TopLogprobs | None:
    """Return the likeliest first tokens. A value that is no log-probability becomes NaN."""
    match logprobs:
        case {"content": [{"top_logprobs": [_, *_] as entries}, *_]}:
            pairs = [(entry["token"], entry.get("logprob")) for entry in entries]
        case {"top_logprobs": [dict(by_token), *_]} if by_token:  # Together's form
            pairs = list(by_token.items())
        case _:
            return None
    return [(token.translate(_BYTE_LEVEL), _logprob(value)) for token, value in pairs]


def _logprob(value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        return math.nan
    return max(number, _IMPOSSIBLE) if number < 0.01 else math.nan  # rounding may lift 0 a little
