"""Edited copies of feeds, each of which shares the layers below its edit with the original."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dyadlab.engines.local.backend import Feed


class Branches:
    """Feeds in a pack's order: unedited, then edited by layer. Each block runs a prefix of it."""

    def __init__(self, asked: Sequence[Feed], device: torch.device) -> None:
        originals = {_text(feed): feed for feed in asked}
        original_of = {text: number for number, text in enumerate(originals)}
        edited = sorted((f.edit.layer, index) for index, f in enumerate(asked) if f.edit)
        self.feeds = [feed._replace(edit=None) for feed in originals.values()]
        self.feeds += [asked[index] for _, index in edited]
        # Where each feed that was asked for lies in the pack.
        self.order = [original_of[_text(feed)] for feed in asked]
        for number, (_, index) in enumerate(edited, len(originals)):
            self.order[index] = number

        offsets = np.cumsum([0, *(len(feed.tokens) for feed in self.feeds)])
        self._unedited = int(offsets[len(originals)])
        # For each edited token: the token that it copies, and its edit.
        copies = [
            (offsets[original_of[_text(feed)]] + at, feed.edit)
            for feed in self.feeds
            if feed.edit
            for at in range(len(feed.tokens))
        ]
        edits = {edit: number for number, edit in enumerate(dict.fromkeys(e for _, e in copies))}
        put = partial(torch.as_tensor, device=device)
        which = put([edits[edit] for _, edit in copies], dtype=torch.long)
        self._layers = np.array([edit.layer for _, edit in copies])
        self._source = put([source for source, _ in copies], dtype=torch.long)
        self._read = put(np.array([edit.read for edit in edits], np.float32))[which]
        self._write = put(np.array([edit.write for edit in edits], np.float32))[which]
        self._target = put(np.array([edit.target for edit in edits], np.float32))[which]

    @contextmanager
    def hooked(self, blocks: Sequence[torch.nn.Module]) -> Iterator[None]:
        """Hook the edits into the blocks for one pass, so that no hook can be forgotten."""
        with ExitStack() as hooks:
            for layer, block in enumerate(blocks, 1):
                begin, end = map(int, self._layers.searchsorted([layer, layer + 1]))
                before = partial(_first_tokens, self._unedited + begin)
                hooks.enter_context(block.register_forward_pre_hook(before, with_kwargs=True))
                if begin < end:
                    after = partial(self._append_edited, slice(begin, end))
                    hooks.enter_context(block.register_forward_hook(after))
            yield

    def _append_edited(self, tokens: slice, _block: Any, _inputs: Any, hidden: Tensor) -> Tensor:
        stream = hidden[0, self._source[tokens]].float()
        distance = self._target[tokens] - (stream * self._read[tokens]).sum(1)
        edited = stream + distance[:, None] * self._write[tokens]
        return torch.cat([hidden, edited.to(hidden.dtype)[None]], dim=1)


def _text(feed: Feed) -> tuple[int, int, bytes]:
    return feed.slot, feed.start, feed.tokens.tobytes()


def _first_tokens(count: int, _block: Any, inputs: Any, options: dict[str, Any]) -> Any:
    options["position_embeddings"] = tuple(x[:, :count] for x in options["position_embeddings"])
    if "position_ids" in options:
        options["position_ids"] = options["position_ids"][:, :count]
    return (inputs[0][:, :count], *inputs[1:]), options
