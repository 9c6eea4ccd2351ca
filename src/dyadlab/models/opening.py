"""The engine for a model. Libraries are imported only here, and only when one is needed."""

import json
from pathlib import Path

from dyadlab.engines.base import Engine
from dyadlab.engines.chat import ChatFormat
from dyadlab.engines.local import LocalEngine
from dyadlab.engines.memory import Machine
from dyadlab.engines.slots import Backend
from dyadlab.models.locations import ModelFiles
from dyadlab.study.config import Runtime, Settings


def open_engine(
    files: ModelFiles,
    settings: Settings,
    runtime: Runtime,
    machine: Machine,
    library: str = "llama.cpp",
) -> Engine:
    if files.model.url:
        from dyadlab.engines.http import HttpEngine

        return HttpEngine(files.name, files.model, settings.sampler, runtime.concurrency)
    if library == "llama.cpp":
        from dyadlab.models.prepare import dequantized

        path = dequantized(files, machine.threads) if runtime.dequantize else files.weights
        return llama_engine(files.name, path, settings, machine)
    folder = None
    if files.model.safetensors:
        folder = Path(json.loads(files.safetensors.read_text())["path"])
    return transformers_engine(files.name, files.weights, settings, machine, folder)


def llama_engine(name: str, gguf: Path, settings: Settings, machine: Machine) -> LocalEngine:
    from dyadlab.engines.llamacpp import LlamaBackend

    backend = LlamaBackend(gguf, machine)
    return _local(backend, ChatFormat(name, backend.model), settings, machine)


def transformers_engine(
    name: str, gguf: Path, settings: Settings, machine: Machine, safetensors: Path | None = None
) -> LocalEngine:
    from dyadlab.engines.llama_library import LlamaModel
    from dyadlab.engines.torch_backend import TorchBackend

    backend = TorchBackend(gguf, machine, safetensors)
    # llama.cpp's tokenizer, so that both engines read the very same tokens.
    return _local(backend, ChatFormat(name, LlamaModel(gguf, vocab_only=True)), settings, machine)


def _local(
    backend: Backend, format: ChatFormat, settings: Settings, machine: Machine
) -> LocalEngine:
    return LocalEngine(backend, format, settings.sampler, settings.context_tokens, machine.threads)
