"""Posting to a model's server, with its key, within the budget, and again if a failure may pass."""

import json
import random
from typing import Any

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception

from dyadlab.engines.server.completion import counted_tokens
from dyadlab.engines.server.failures import Failure, ServerError, error_in, retry_after, status_of
from dyadlab.engines.server.keys import Key
from dyadlab.engines.server.ledger import TIMEOUT, Ledger, Tokens
from dyadlab.engines.server.workers import Workers
from dyadlab.study.models import Model
from dyadlab.study.vendors import Fields

ATTEMPTS = 8
FIRST_WAIT = 1.0  # seconds, doubled with each attempt
LONGEST_WAIT = 900
_ATTEMPTS_AT_SILENCE = 3  # for a server that has never answered, and is most likely not running
_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)


class ServerClient:
    def __init__(self, name: str, model: Model, workers: Workers, ledger: Ledger | None) -> None:
        self.name, self.model, self.key = name, model, Key(name, model)
        self._workers, self._ledger, self._url = workers, ledger, httpx.URL(str(model.url))
        self._root = self._url.path.rstrip("/")
        if model.server == "ollama":  # its native API lies beside the compatible one
            self._root = self._root.removesuffix("/v1")
        self._http = httpx.Client(
            headers=self._headers(),
            timeout=httpx.Timeout(TIMEOUT, connect=10),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=workers.count),
        )
        self._has_answered = False

    def _headers(self) -> dict[str, str]:
        if not self.key.value:
            return {}
        headers = {"Authorization": f"Bearer {self.key.value}"}
        # Azure may also stand behind a gateway's address, where only the query gives it away.
        header = "api-key" if "api-version" in self._url.params else self.model.vendor.key_header
        return headers | {header: self.key.value} if header else headers

    def ask(self, path: str, body: Fields | None = None, most: Tokens | None = None) -> Any:
        """Return the JSON reply to a POST, or with no body to a GET. Raises the last `Failure`.

        A request that is billed says the `most` that it can use.
        """
        retrying = Retrying(
            retry=retry_if_exception(lambda error: isinstance(error, Failure) and error.may_pass),
            stop=self._gives_up,
            wait=_back_off,
            sleep=self._workers.pause,
            reraise=True,
        )
        return retrying(self._send_on_account, path, body, most)

    def error(self, problem: str, cure: str = "") -> ServerError:
        return ServerError(f"{self.name} at {self._url}: {self.quote(problem)} {cure}".strip())

    def quote(self, text: str) -> str:
        """Return a server's text as one short line that is safe to print."""
        return " ".join(self.key.redact(text).split())[:400].encode(errors="replace").decode()

    def _gives_up(self, state: RetryCallState) -> bool:
        attempts = ATTEMPTS if self._has_answered else _ATTEMPTS_AT_SILENCE
        return state.attempt_number >= attempts or state.upcoming_sleep > LONGEST_WAIT

    def _send_on_account(self, path: str, body: Fields | None, most: Tokens | None) -> Any:
        if not (self._ledger and most):
            return self._send(path, body)
        entry = self._ledger.reserve(self.name, most, self._workers.pause)
        try:
            reply = self._send(path, body)
        except Failure as failure:
            self._ledger.settle(entry, None if failure.may_be_billed else Tokens())
            raise
        self._ledger.settle(entry, counted_tokens(reply))
        return reply

    def _send(self, path: str, body: Fields | None) -> Any:
        url = self._url.copy_with(path=f"{self._root}/{path}")
        try:
            response = self._http.request("GET" if body is None else "POST", url, json=body)
        except _NEVER_SENT as error:
            raise Failure(f"no answer ({type(error).__name__}). Is the server running?") from None
        except httpx.RequestError as error:
            self._has_answered = True
            raise Failure(f"a broken reply ({type(error).__name__}).", was_answered=True) from None
        self._has_answered = True
        return self._parse(response)

    def _parse(self, response: httpx.Response) -> Any:
        text = response.content.decode(errors="replace")
        try:
            reply = json.loads(text)
        except ValueError:
            reply = None
        error = error_in(reply)
        if response.is_success and reply is not None and not error:
            return reply
        status: int | None = response.status_code
        if response.is_success:
            status = status_of(error) if error else None
        raise Failure(
            self.key.redact(f"HTTP {response.status_code}: {text}"),
            status,
            self.key.redact_reply(str((error or {}).get("message"))),
            retry_after(response.headers.get("Retry-After", "")),
            was_answered=response.is_success and (not error or "choices" in reply),
        )


def _back_off(state: RetryCallState) -> float:
    failure = state.outcome.exception() if state.outcome else None
    asked_for = failure.retry_after if isinstance(failure, Failure) else 0
    return max(asked_for, FIRST_WAIT * 2.0 ** (state.attempt_number - 1) * random.uniform(0.5, 1))
