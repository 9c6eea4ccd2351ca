"""A server's key: reading it from the environment, and keeping it out of logs and results."""

import os
import re
from base64 import b64encode
from html.entities import html5

from dyadlab.errors import DyadlabError
from dyadlab.study.models import Model


class Key:
    def __init__(self, name: str, model: Model) -> None:
        self.value = os.environ.get(model.key_env, "").strip() if model.key_env else ""
        if model.key_env and not re.fullmatch(r"[!-~]+", self.value):
            raise DyadlabError(f"{name} needs its key in the environment variable {model.key_env}.")
        # A server that checks no key is given one like "EMPTY" or "anything".
        self._is_word = bool(re.fullmatch(r".{,7}|[A-Za-z]{,15}", self.value))
        forms = ["".join(map(_any_escape_of, self.value))]
        if self._is_word:
            forms = [rf"(?<![a-z0-9]){forms[0]}(?![a-z0-9])"]
        else:
            forms += ["".join(map(_any_escape_of, text)) for text in _in_base64(self.value)]
        self._forms = re.compile("|".join(forms), re.IGNORECASE)

    def redact(self, text: str) -> str:
        """Return a server's text without the key, however it is escaped."""
        return self._forms.sub("[key]", text) if self.value else text

    def redact_reply(self, text: str) -> str:
        """Do as `redact` for a model's text, which may well hold a key that is only a word."""
        return text if self._is_word else self.redact(text)


def _any_escape_of(character: str) -> str:
    """Return a pattern for a character as it is, or as JSON, a URL or HTML escapes it."""
    code = ord(character)
    forms = [
        rf"\\{{1,8}}(?:u00|x){code:02x}",
        f"%(?:25)*{code:02x}",
        f"&#(?:0*{code}|x0*{code:x});",
    ]
    if character.isalnum():
        return f"(?:{'|'.join([character, *forms])})"
    forms += [f"&{name}" for name, text in html5.items() if text == character and ";" in name]
    forms.append(rf"\\{{0,8}}{re.escape(character)}")
    return f"(?:{'|'.join(forms)})"


def _in_base64(key: str) -> list[str]:
    """Return the three forms that a key takes inside base64, by where in the text it starts."""
    starts = (key[skip:].encode() for skip in range(3))
    return [b64encode(rest[: len(rest) // 3 * 3]).decode() for rest in starts]
