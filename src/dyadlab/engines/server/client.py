"""Posting to a model's server: its key, retries, and failures in one line."""

import os
import random
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from dyadlab.errors import DyadlabError
from dyadlab.study.models import Model

ATTEMPTS = 8
LONGEST_WAIT = 900
_RETRIED = {408, 409, 429, 500, 502, 503, 504, 529}


class ServerError(DyadlabError):
    """`error` is the error object of the server's reply, as far as it has one."""

    def __init__(self, text: str, error: dict[str, Any]) -> None:
        super().__init__(text)
        self.error = error


class ServerClient:
    def __init__(self, name: str, model: Model, concurrency: int) -> None:
        self.name, self._url = name, httpx.URL(str(model.url))
        self._key = os.environ.get(model.key_env, "").strip() if model.key_env else ""
        if model.key_env and not re.fullmatch(r"[!-~]+", self._key):
            raise DyadlabError(f"{name} needs its key in the environment variable {model.key_env}.")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if self._key and "api-version" in self._url.params:  # Azure's own header
            headers["api-key"] = self._key
        self._root = self._url.path.rstrip("/")
        if model.server == "ollama":  # its native API lies beside the compatible one
            self._root = self._root.removesuffix("/v1")
        self._http = httpx.Client(
            headers=headers,
            timeout=httpx.Timeout(600, connect=10),
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=concurrency),
        )
        self._has_answered = False

    def ask(self, path: str, body: dict[str, Any] | None = None) -> Any:
        """The JSON reply to a POST, or with no body to a GET. Passing failures are retried."""
        url = self._url.copy_with(path=f"{self._root}/{path}")
        for attempt in range(ATTEMPTS):
            wait = 2**attempt * random.uniform(0.5, 1)
            error: dict[str, Any] = {}
            try:
                response = self._http.request("GET" if body is None else "POST", url, json=body)
            except httpx.TransportError as failure:
                problem = f"no answer ({type(failure).__name__}). Is the server running?"
                refused = isinstance(failure, httpx.ConnectError)
                if refused and attempt >= 2 and not self._has_answered:
                    break
            else:
                reply, error = _parsed(response)
                if response.is_success and not error:
                    self._has_answered = True
                    return reply
                problem = f"HTTP {response.status_code}: {response.text}"
                if "insufficient_quota" in (error.get("code"), error.get("type")):
                    problem = "the account's quota is spent. Add credit and run the command again."
                    break
                # A router passes its provider's failure on inside HTTP 200.
                status = error.get("code") if response.is_success else response.status_code
                wait = max(wait, retry_after(response.headers.get("Retry-After", "")))
                if status not in _RETRIED or wait > LONGEST_WAIT or quoted_reply(error) is not None:
                    break
            if attempt + 1 < ATTEMPTS:
                time.sleep(wait)
        raise self.failure(problem, error)

    def redacted(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key else text

    def failure(self, problem: str, error: dict[str, Any] | None = None) -> ServerError:
        text = " ".join(self.redacted(problem).split())[:400]
        return ServerError(f"{self.name} at {self._url}: {text}", error or {})


def _parsed(response: httpx.Response) -> tuple[Any, dict[str, Any]]:
    """The reply, and the error that it carries."""
    try:
        reply = response.json()
    except ValueError:
        return None, {"message": "not JSON"}
    error = reply.get("error") if isinstance(reply, dict) else None
    return reply, error if isinstance(error, dict) else {"message": error} if error else {}


def quoted_reply(error: dict[str, Any]) -> str | None:
    """Some builds of llama-server fail on a stray byte from their model, and quote its reply."""
    quoted = re.fullmatch(r"(?s)Failed to parse input at pos \d+: (.*)", str(error.get("message")))
    return quoted[1] if quoted else None


def retry_after(header: str) -> float:
    """Seconds to wait, from either form of the header; 0 if it is unreadable."""
    if re.fullmatch(r"\d+(\.\d+)?", header.strip()):
        return float(header)
    try:
        return parsedate_to_datetime(header).timestamp() - time.time()
    except ValueError:
        return 0.0
