"""Opening an engine on a GGUF, asking it, and a fresh evaluation to compare it with."""

import llama_cpp
import numpy as np
from scipy.special import log_softmax

from benchmarks.baselines import high_level_llama
from dyadlab.engines.base import Message, Place, Request
from dyadlab.engines.memory import Machine
from dyadlab.game.agent import Agent
from dyadlab.game.view import as_seen
from dyadlab.models.fetch import fetch
from dyadlab.models.locations import ModelFiles
from dyadlab.models.opening import llama_engine
from dyadlab.models.prepare import prepare
from dyadlab.study.config import Settings
from dyadlab.study.models import Model


def engine_for(path, **settings):
    return llama_engine("tiny", path, Settings(**settings), Machine())


class Fresh:
    """llama-cpp-python's own high-level model, on the CPU, with its cache emptied each time."""

    def __init__(self, path, format):
        self.llama = high_level_llama(
            path, n_ctx=2048, n_threads=1, n_threads_batch=1, op_offload=False
        )
        self.format = format

    def tokens(self, chat):
        return self.llama.tokenize(self.format.render(chat).encode(), add_bos=False, special=True)

    def logits(self, tokens):
        self.llama.reset()
        self.llama.eval(tokens)
        row = llama_cpp.llama_get_logits_ith(self.llama.ctx, -1)
        return np.ctypeslib.as_array(row, (self.llama.n_vocab(),)).astype(np.float64)

    def log_probability(self, chat, answer):
        prompt = self.tokens(chat)
        tokens = self.llama.tokenize(answer.encode(), add_bos=False, special=True)
        return sum(log_softmax(self.logits(prompt + tokens[:n]))[t] for n, t in enumerate(tokens))

    def labels(self):
        return [self.llama.tokenize(label, add_bos=False)[0] for label in (b"A", b"B")]


def played_requests(cell, turns):
    for turn in turns:
        rounds = as_seen(cell.game, [t for t in turns if t.dyad == turn.dyad], turn.seat)
        yield Agent(cell, turn.dyad, turn.seat).request("action", rounds[: turn.round])


def ask(text, dyad=0, phase="action", max_tokens=1):
    chat = (Message("system", "You choose."), Message("user", text))
    return Request(chat, Place("test", dyad, 0, 1, phase), ("A", "B"), max_tokens)


def ready(**source):
    files = ModelFiles("m", Model(**source))
    fetch(files)
    prepare(files)
    return files
