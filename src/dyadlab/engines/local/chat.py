"""From a chat to tokens, through the model's own template.

The template is rendered once for each sequence of roles, with placeholders for the contents. So
control tokens arise only where the template wrote them, and only new text is ever tokenized.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from functools import cache, cached_property
from typing import Any, NamedTuple, NoReturn, Protocol

import jinja2
import numpy as np
from jinja2.ext import Extension
from jinja2.nodes import Node
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

from dyadlab.engines.base import Chat, Message, Role, without_system_role
from dyadlab.engines.local.sampler import Tokens
from dyadlab.errors import DyadlabError
from dyadlab.thinking import CLOSE, OPEN, is_left_open, marks_thought

Roles = tuple[Role, ...]
_PLACEHOLDER = "\ue000{}\ue001"
_CONTENT = re.compile("\ue000(\\d+)\ue001")
_TAG = re.compile(f"{OPEN}|{CLOSE}")
_TODAY = date(2025, 1, 1)  # a template that prints the date must print the same one every day
_SAMPLE: Chat = (
    Message("system", "s"),
    Message("user", "u"),
    Message("assistant", "a"),
    Message("user", "u"),
)


class _Piece(NamedTuple):
    """A stretch of the template, from one control token to the next."""

    control: str  # empty in the first piece
    text: str  # its placeholders count from the first content in `span`
    span: slice  # of a chat's contents


class Vocabulary(Protocol):
    template: str
    bos: str
    eos: str
    adds_bos: bool
    special: dict[str, int]
    stops: frozenset[int]

    def tokenize(self, text: str, parse_special: bool = False) -> list[int]: ...

    def piece(self, token: int) -> bytes: ...


class _GenerationTag(Extension):
    """`{% generation %}` marks the assistant's text for training, and changes no prompt."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _any_of(texts: Sequence[str]) -> re.Pattern[str]:
    longest_first = sorted(texts, key=len, reverse=True)
    return re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")


def _piece_of(control: str, outline: str) -> _Piece:
    """Number the placeholders afresh, so that a turn is the same piece anywhere in a chat."""
    numbers = list(map(int, _CONTENT.findall(outline)))
    first, last = min(numbers, default=0), max(numbers, default=-1)
    text = _CONTENT.sub(lambda m: _PLACEHOLDER.format(int(m[1]) - first), outline)
    return _Piece(control, text, slice(first, last + 1))


def escape_markers(text: str, markers: re.Pattern[str]) -> str:
    """Break up whatever would read as a control token or a role marker."""
    while (broken := markers.sub(lambda m: f"{m[0][0]} {m[0][1:]}", text)) != text:
        text = broken
    return text


class ChatFormat:
    def __init__(
        self,
        name: str,
        vocabulary: Vocabulary,
        options: Mapping[str, Any] | None = None,
        thinks: bool = False,
    ) -> None:
        """Compile the template. `options` are its variables; `thinks` turns on native reasoning."""
        self.name, self.vocabulary, self.thinks = name, vocabulary, False
        self._options = {"enable_thinking": False, **(options or {})}
        environment = ImmutableSandboxedEnvironment(
            trim_blocks=True,
            lstrip_blocks=True,
            extensions=["jinja2.ext.loopcontrols", _GenerationTag],
        )
        environment.filters["tojson"] = json.dumps
        environment.globals |= {"raise_exception": _refuse, "strftime_now": _TODAY.strftime}
        self._special = _any_of(list(vocabulary.special))
        try:
            self._template = environment.from_string(vocabulary.template)
            self._system_role = self._takes_system_role()
            if thinks:
                self._turn_thinking_on()
            self._starts_in_thought = is_left_open(_CONTENT.split(self._outline(_SAMPLE))[-1])
            markers = self._find_markers()
            if thinks:
                markers += [OPEN, CLOSE]
            self._markers = _any_of(markers)
        except jinja2.TemplateError as error:
            raise DyadlabError(f"The chat template of {name} fails: {error}") from None
        # Other control tokens have no text, but without these a thought would pass for a message.
        tags = {t: text.encode() for text, t in vocabulary.special.items() if marks_thought(text)}
        self._bytes_of = cache(lambda token: tags.get(token) or vocabulary.piece(token))
        self._skeletons: dict[Roles, list[_Piece]] = {}
        self._adds_up: dict[Roles, bool] = {}  # whether the pieces give the template's own tokens
        self._pieces: dict[tuple[str, str, tuple[str, ...]], bytes] = {}
        self._labels: dict[str, tuple[int, ...]] = {}

    def render(self, chat: Chat, thought: str | None = "") -> str:
        """Return the prompt's text. A thinking model answers after `thought`, or thinks if None."""
        return self._render_escaped(chat) + self._thought(thought)

    def encode(self, chat: Chat, thought: str | None = "") -> Tokens:
        roles, contents = zip(*chat)
        if roles not in self._adds_up:
            whole = self._tokenize(self._render_escaped(chat))
            self._adds_up[roles] = np.array_equal(self._fill(roles, contents), whole)
        if not self._adds_up[roles]:
            return self._tokenize(self.render(chat, thought))
        tokens = self._fill(roles, contents)
        return np.append(tokens, self._tokenize(self._thought(thought))) if self.thinks else tokens

    def anticipate(self, chat: Chat, reply: str) -> None:
        """Tokenize a reply as the chat's next turn, so that the prompt which quotes it is quick."""
        asked_again = chat[-1]  # stands for what follows, which is not yet known
        roles, contents = zip(*chat, Message("assistant", reply.strip()), asked_again)
        self._fill(roles, contents)

    def decode(self, tokens: Sequence[int]) -> str:
        # A character may span tokens, and the reply may end in the middle of one.
        return b"".join(map(self._bytes_of, tokens)).decode(errors="ignore")

    def ends_reply(self, token: int) -> bool:
        return token in self.vocabulary.stops

    def ends_at_tag(self, tokens: Sequence[int]) -> bool:
        """Say whether a thinking model has just closed its thought, or opened one out of turn."""
        if not (self.thinks and b">" in self._bytes_of(tokens[-1])):
            return False
        return bool(_TAG.search(self.decode(tokens[-len(CLOSE) :])))

    def reply(self, tokens: Sequence[int]) -> str:
        """Return the text up to a thought's tag, or as a thought if the template opens one."""
        text = self.decode(tokens)
        if self.thinks:
            return _TAG.split(text)[0]
        return OPEN + text if self._starts_in_thought else text

    def answers(self, labels: tuple[str, ...]) -> tuple[tuple[int, ...], ...]:
        """Return each label's tokens. One that begins another is closed by the end of the turn."""
        spelled = list(map(self.label_tokens, labels))
        if len(set(spelled)) < len(labels):
            raise DyadlabError(f"{self.name} can't tell the `labels` {labels} apart. Reword one.")
        begun = {tokens[:end] for tokens in spelled for end in range(1, len(tokens))}
        return tuple((*t, self._end_of_turn) if t in begun else t for t in spelled)

    @cached_property
    def _end_of_turn(self) -> int:
        """The token with which the template ends an answer."""
        answered = self._render((*_SAMPLE, Message("assistant", "A")), answer=False)
        stops = [token for token in self._tokenize(answered).tolist() if self.ends_reply(token)]
        return int(stops[-1] if stops else min(self.vocabulary.stops))

    def label_tokens(self, label: str) -> tuple[int, ...]:
        """Return the tokens with which the model would answer `label`."""
        if label not in self._labels:
            if not (spellings := list(self._spellings(label))):
                raise DyadlabError(
                    f"{self.name} can't write the label '{label}', so its probability can't be "
                    "read. Choose other `labels`."
                )
            self._labels[label] = min(spellings, key=len)
        return self._labels[label]

    def _spellings(self, label: str) -> Iterator[tuple[int, ...]]:
        """Yield a label's tokens as the template writes that answer, and as it follows a prompt."""
        question = self._render(_SAMPLE)
        prompt = self._tokenize(question).tolist()
        answered = self._render((*_SAMPLE, Message("assistant", label)), answer=False)
        for text in (answered, question + label):
            tokens = self._tokenize(text).tolist()
            if tokens[: len(prompt)] == prompt:
                starts = (tokens[len(prompt) : end + 1] for end in range(len(prompt), len(tokens)))
                yield from (tuple(s) for s in starts if self.decode(s).strip() == label)

    def forget(self) -> None:
        self._pieces.clear()

    def _turn_thinking_on(self) -> None:
        """Set `enable_thinking`, or refuse a template that has no thinking mode.

        A thinking model's template opens a thought when on, or closes an empty one when off.
        """
        off, on = (self._ending(enable_thinking) for enable_thinking in (False, True))
        if OPEN not in off + on or CLOSE in on:
            raise DyadlabError(
                f"`reasoning: native` needs a model that thinks between {OPEN} and {CLOSE}, and "
                f"the chat template of {self.name} has no such mode. Use `reasoning: scratchpad`."
            )
        self._after_thought = off.partition(CLOSE)[2] or "\n\n"
        self.thinks = True

    def _ending(self, enable_thinking: bool) -> str:
        """Set `enable_thinking`, and return what the template then writes after the last turn."""
        self._options["enable_thinking"] = enable_thinking
        return _CONTENT.split(self._outline(_SAMPLE))[-1]

    def _thought(self, thought: str | None) -> str:
        if not self.thinks:
            return ""
        if thought is None:
            return f"{OPEN}\n"
        return f"{OPEN}\n{escape_markers(thought, self._markers)}\n{CLOSE}{self._after_thought}"

    def _render_escaped(self, chat: Chat) -> str:
        return self._render(tuple(Message(r, escape_markers(c, self._markers)) for r, c in chat))

    def _render(self, chat: Chat, answer: bool = True) -> str:
        chat = chat if self._system_role else without_system_role(chat)
        text = self._template.render(
            self._options,
            messages=[message._asdict() for message in chat],
            add_generation_prompt=answer,
            bos_token=self.vocabulary.bos,
            eos_token=self.vocabulary.eos,
        )
        if self.thinks and text.rstrip().endswith(OPEN):  # `_thought` writes that for all models
            text = text.rstrip().removesuffix(OPEN)
        if self.vocabulary.adds_bos and not text.startswith(self.vocabulary.bos):
            text = self.vocabulary.bos + text
        return text

    def _outline(self, chat: Chat) -> str:
        """Render a chat with a numbered placeholder for each content."""
        return self._render(
            tuple(Message(m.role, _PLACEHOLDER.format(i)) for i, m in enumerate(chat))
        )

    def _takes_system_role(self) -> bool:
        self._system_role = True
        try:
            return _PLACEHOLDER.format(0) in self._outline(_SAMPLE)
        except jinja2.TemplateError:
            return False

    def _find_markers(self) -> list[str]:
        """List the special tokens, and role markers that are plain text, like Falcon's <|user|>."""
        glue = self._special.sub("\n", _CONTENT.sub("\n", self._outline(_SAMPLE)))
        lines = [line.strip() for line in glue.splitlines()]
        plain = [line for line in lines if re.search(r"[^\w\s]", line)]
        texts = [*plain, *self.vocabulary.special]
        return [text for text in texts if len(text) > 1 and not text[:2].isspace()]

    def _tokenize(self, text: str) -> Tokens:
        return np.array(self.vocabulary.tokenize(text, parse_special=True), np.int32)

    def _skeleton(self, roles: Roles) -> list[_Piece]:
        """Return the template's pieces for a chat of these roles."""
        parts = ["", *self._special.split(self._outline(tuple(Message(r, "") for r in roles)))]
        return list(map(_piece_of, parts[::2], parts[1::2]))

    def _fill(self, roles: Roles, contents: tuple[str, ...]) -> Tokens:
        if roles not in self._skeletons:
            self._skeletons[roles] = self._skeleton(roles)
        encoded = []
        for control, text, span in self._skeletons[roles]:
            key = control, text, contents[span]
            if key not in self._pieces:
                self._pieces[key] = self._encode_piece(*key)
            encoded.append(self._pieces[key])
        return np.frombuffer(b"".join(encoded), np.int32)

    def _encode_piece(self, control: str, text: str, contents: tuple[str, ...]) -> bytes:
        filled = _CONTENT.sub(lambda m: escape_markers(contents[int(m[1])], self._markers), text)
        opening = [self.vocabulary.special[control]] if control else []
        return np.array(opening + self.vocabulary.tokenize(filled), np.int32).tobytes()
