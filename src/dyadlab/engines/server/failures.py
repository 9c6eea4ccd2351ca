"""What a server's failure means: whether it will pass, whom it concerns, and what mends it."""

import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from dyadlab.errors import DyadlabError
from dyadlab.study.models import Model

NO_LOGPROBS = "To do without them, set `decoding: free` and `stages: [behaviour]`."
_PASSING = {408, 409, 429, 498, 500, 502, 503, 504, *range(520, 525), 529}
_GAVE_UP_WAITING = {504, 524}  # a proxy did, and the model may have gone on
_BROKEN_OFF = ("error", "insufficient_system_resource")  # as a `finish_reason`
_OUT_OF_CREDIT = re.compile(
    r"insufficient[_ ](quota|balance|credits)|credit balance is too low", re.IGNORECASE
)
# A content filter, Ollama stopping a model that repeats itself, and a chat in which the model's own
# message was empty. Asking again fails again.
_OF_ONE_REQUEST = re.compile(
    r"content[_ ](filter|policy|management policy|exists risk)|invalid_prompt|prohibited_content"
    r"|flagged|token repeat limit|non-empty|must have either content|empty text parameter",
    re.IGNORECASE,
)
_OF_THE_KEY = re.compile(r"api[_ -]?key", re.IGNORECASE)
_OF_THE_NAME = re.compile(
    r"model_not_found|(invalid|unknown|not a valid) model|model.{,80}not (exist|found)",
    re.IGNORECASE,
)


class ServerError(DyadlabError):
    pass


class Failure(Exception):
    """One failed attempt at a request. `words` are the server's own, without the key."""

    def __init__(
        self,
        words: str,
        status: int | None = None,
        message: str = "",
        retry_after: float = 0,
        was_answered: bool = False,
    ) -> None:
        """`status` is None where no readable reply came, and `message` is the error's own."""
        super().__init__(words)
        self.words, self.status, self.message = words, status, message
        self.retry_after, self._was_answered = retry_after, was_answered

    @property
    def may_be_billed(self) -> bool:
        """Whether the model may have worked on the request."""
        has_worked = self._was_answered or self.is_of_one_request or self.is_out_of_tokens
        return has_worked or self.status in _GAVE_UP_WAITING

    @property
    def is_out_of_tokens(self) -> bool:
        """Whether this is how GPT-5 says that its whole limit went into thought."""
        return "output limit was reached" in self.words

    @property
    def found_no_provider(self) -> bool:
        """Whether OpenRouter has no provider that takes every field. It doesn't say which."""
        return "can handle the requested parameters" in self.words

    @property
    def is_out_of_credit(self) -> bool:
        return self.status == 402 or bool(_OUT_OF_CREDIT.search(self.words))

    @property
    def is_of_one_request(self) -> bool:
        """Whether it comes from what this request says, so that others may well succeed."""
        return self.status not in (None, 401, 429) and bool(_OF_ONE_REQUEST.search(self.words))

    @property
    def quoted_reply(self) -> str | None:
        """Some builds of llama-server fail on a stray byte from their model, and quote its text."""
        quoted = re.fullmatch(r"(?s)Failed to parse input at pos \d+: (.*)", self.message)
        return quoted[1] if quoted else None

    @property
    def may_pass(self) -> bool:
        if self.is_out_of_credit or self.is_of_one_request or self.quoted_reply is not None:
            return False
        return self.status is None or self.status in _PASSING

    def names(self, field: str) -> bool:
        return bool(re.search(rf"\b{re.escape(field)}\b", self.words))

    def cure(self, model: Model) -> str:
        if self.is_out_of_credit:
            return "The account's quota is spent. Add credit and run the command again."
        if self.may_pass:
            return "Every reply so far is kept. Run the command again when the server is well."
        if self.found_no_provider:
            return f"Check `request`, and whether a provider gives log-probabilities. {NO_LOGPROBS}"
        if "logprobs" in self.words.lower():
            return f"It gives no log-probabilities. {NO_LOGPROBS}"
        if self.status in (401, 403) or _OF_THE_KEY.search(self.words):
            if model.key_env:
                return f"Check the key in {model.key_env}, and that it may use this model."
            return "Give the model `key_env`, the environment variable that holds its key."
        if refused := [field for field in model.request if self.names(field)]:
            return f"Correct `{refused[0]}` in the model's `request`, or remove it."
        if self.status == 404 or _OF_THE_NAME.search(self.words):
            return f"Check `served_as`, which is '{model.served_as}', and `url`."
        if self.names(model.vendor.thinking.field):
            return "Choose a model whose thinking can be turned on and off as this study needs."
        return f"Check the model's entry, and that its `server` is of the kind '{model.kind}'."


def error_in(reply: Any) -> dict[str, Any] | None:
    """Return the error that a reply carries, as it may even with HTTP 200."""
    match reply:
        case [{"error": _} as only]:  # as Gemini wraps it
            return error_in(only)
        case {"error": dict(error)} if error:
            return error
        case {"error": message} if message:
            return {"message": message}
        case {"choices": [{"finish_reason": reason} as choice, *_]} if reason in _BROKEN_OFF:
            return {"code": 502} | (error_in(choice) or {})
    return None


def status_of(error: dict[str, Any]) -> int:
    """Return the status that a router passes on inside HTTP 200, as a number or as text."""
    code = str(error.get("code"))
    return int(code) if re.fullmatch(r"[0-9]{3}", code) else 400


def retry_after(header: str) -> float:
    """Return the seconds to wait, from either form of the header, or 0 if it is unreadable."""
    if re.fullmatch(r"\d+(\.\d+)?", header.strip()):
        return float(header)
    try:
        return parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0.0
