"""The engines to beat: one call at a time, as a plain script would make them."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest.mock import patch

import llama_cpp
import numpy as np

from dyadlab.engines.base import Chat, Reply, Request, Score
from dyadlab.engines.interventions import Edit
from dyadlab.engines.llamacpp.library import LlamaModel, may_repack
from dyadlab.engines.local.chat import ChatFormat
from dyadlab.engines.memory import Machine
from dyadlab.study.config import Sampler


class OneAtATime:
    format: ChatFormat

    def reserve(self, agents: int, longest: Chat, spare: int) -> int:
        return agents

    def reset(self) -> None:
        pass

    def provenance(self) -> dict[str, Any]:
        return {}

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        return [Reply(self._write(self._tokens(r), r), truncated=False) for r in requests]

    def score(self, requests: Sequence[Request]) -> list[Score]:
        return [self._score(request) for request in requests]

    def _tokens(self, request: Request) -> list[int]:
        return self.format.vocabulary.tokenize(self.format.render(request.chat), True)

    def _score(self, request: Request) -> Score:
        logits = self._logits(self._tokens(request), request.edit)
        a, b = (float(logits[token]) for (token,) in self.format.answers(request.labels))
        mass = (
            np.exp([a - logits.max(), b - logits.max()]).sum() / np.exp(logits - logits.max()).sum()
        )
        return Score((a, b), float(mass), censored=False, prompt_hash="")

    def _write(self, tokens: list[int], request: Request) -> str:
        raise NotImplementedError

    def _logits(self, tokens: list[int], edit: Edit | None = None) -> np.ndarray:
        raise NotImplementedError


def high_level_llama(path: Path, **options: Any) -> llama_cpp.Llama:
    """It repacks only where our engine does, for which it has no argument."""
    params = llama_cpp.llama_model_default_params()
    params.use_extra_bufts = may_repack()
    with patch("llama_cpp.llama_cpp.llama_model_default_params", return_value=params):
        return llama_cpp.Llama(str(path), verbose=False, **options)


class SerialLlama(OneAtATime):
    """`llama_cpp.Llama`, which keeps what a prompt shares with the one before it."""

    def __init__(self, path: Path, sampler: Sampler, machine: Machine) -> None:
        gpu, self.sampler = machine.device == "gpu", sampler
        self.format = ChatFormat(path.name, LlamaModel(path, vocab_only=True))
        self.pass_tokens = 2048 if gpu else 512
        self.llama = high_level_llama(
            path,
            n_ctx=4096,
            n_batch=self.pass_tokens,
            n_ubatch=self.pass_tokens,
            n_gpu_layers=-1 if gpu else 0,
            flash_attn=True,
            n_threads=machine.threads,
            n_threads_batch=machine.threads,
        )

    def _write(self, tokens: list[int], request: Request) -> str:
        settings = self.sampler.model_dump(exclude={"repeat_last_n"})
        seed = 1 + int(request.place.draw() * 2**30)
        done: Any = self.llama(tokens, max_tokens=request.max_tokens, seed=seed, **settings)
        return str(done["choices"][0]["text"])

    def _logits(self, tokens: list[int], edit: Edit | None = None) -> np.ndarray:
        next(self.llama.generate(tokens))
        row = llama_cpp.llama_get_logits_ith(self.llama.ctx, -1)
        return np.ctypeslib.as_array(row, (self.llama.n_vocab(),))

    def prompt_rate(self) -> float:
        """Tokens a second on one long prompt, as llama-bench measures it."""
        seconds = []
        for start in range(4):
            tokens = [100 + (start + place) % 100 for place in range(self.pass_tokens)]
            began = time.perf_counter()
            self._logits(tokens)
            seconds.append(time.perf_counter() - began)
        return self.pass_tokens / float(np.median(seconds[1:]))


class SerialTransformers(OneAtATime):
    """`generate`, and a forward hook for the edit of each action."""

    def __init__(self, path: Path, sampler: Sampler, machine: Machine) -> None:
        from dyadlab.engines.pytorch.loading import load_network

        self.format = ChatFormat(path.name, LlamaModel(path, vocab_only=True))
        self.network, self.sampler = load_network(path, None, machine, "sdpa")[0], sampler

    def _input(self, tokens: list[int]) -> Any:
        import torch

        return torch.tensor([tokens], device=self.network.device)

    def _write(self, tokens: list[int], request: Request) -> str:
        written = self.network.generate(
            self._input(tokens),
            max_new_tokens=request.max_tokens,
            do_sample=True,
            temperature=self.sampler.temperature,
            top_k=self.sampler.top_k,
        )
        return self.format.decode(written[0, len(tokens) :].tolist())

    def _logits(self, tokens: list[int], edit: Edit | None = None) -> np.ndarray:
        assert edit

        def ablate(_block: Any, _inputs: Any, hidden: Any) -> None:
            read, write = hidden.new_tensor(edit.read), hidden.new_tensor(edit.write)
            hidden[0, -1] += (edit.target - hidden[0, -1] @ read) * write

        with self.network.model.layers[edit.layer - 1].register_forward_hook(ablate):
            logits = self.network(self._input(tokens), logits_to_keep=1).logits
        return np.asarray(logits[0, -1].float().cpu())
