"""The engine for a model. Libraries are imported only here, and only when one is needed."""

from pathlib import Path
from typing import Any

from dyadlab.engines.base import Engine
from dyadlab.engines.local.backend import Backend
from dyadlab.engines.local.chat import ChatFormat, Vocabulary
from dyadlab.engines.local.engine import LocalEngine
from dyadlab.engines.memory import Machine
from dyadlab.engines.server.kept import KeptReplies
from dyadlab.engines.server.ledger import Ledger
from dyadlab.models.locations import ModelFiles
from dyadlab.study.cell import Cell
from dyadlab.study.config import Runtime, Settings

Options = dict[str, Any] | None  # for the chat template


def open_engine(
    files: ModelFiles,
    cell: Cell,
    runtime: Runtime,
    machine: Machine,
    library: str = "llama.cpp",
    may_read_safetensors: bool = False,
) -> LocalEngine:
    settings, options = cell.settings, files.model.chat_options
    if library == "llama.cpp":
        from dyadlab.models.prepare import dequantized

        path = dequantized(files, machine.threads) if runtime.dequantize else files.weights
        return llama_engine(files.name, path, settings, machine, options)
    reads_folder = may_read_safetensors and files.model.safetensors
    folder = files.safetensors_folder() if reads_folder else None
    return transformers_engine(files.name, files.weights, settings, machine, folder, options)


def open_server(
    files: ModelFiles,
    cell: Cell,
    runtime: Runtime,
    kept: KeptReplies | None = None,
    ledger: Ledger | None = None,
) -> Engine:
    from dyadlab.engines.server.engine import HttpEngine

    settings = cell.settings
    return HttpEngine(
        files.name,
        files.model,
        settings.sampler,
        runtime.concurrency,
        settings.context_tokens,
        cell.varied,
        settings.action_tokens if settings.reasoning == "native" else None,
        kept,
        ledger,
    )


def reopen_engine(engine: LocalEngine, files: ModelFiles, cell: Cell) -> LocalEngine:
    """Return an engine with this cell's settings, over the weights that `engine` has loaded."""
    vocabulary, options = engine.format.vocabulary, files.model.chat_options
    return _local_engine(engine.backend, files.name, vocabulary, options, cell.settings)


def llama_engine(
    name: str, gguf: Path, settings: Settings, machine: Machine, options: Options = None
) -> LocalEngine:
    from dyadlab.engines.llamacpp.backend import LlamaBackend

    backend = LlamaBackend(gguf, machine)
    return _local_engine(backend, name, backend.model, options, settings)


def transformers_engine(
    name: str,
    gguf: Path,
    settings: Settings,
    machine: Machine,
    safetensors: Path | None = None,
    options: Options = None,
) -> LocalEngine:
    from dyadlab.engines.llamacpp.library import LlamaModel
    from dyadlab.engines.pytorch.backend import TorchBackend

    # llama.cpp's tokenizer, so that both engines read the very same tokens.
    vocabulary = LlamaModel(gguf, vocab_only=True)
    backend = TorchBackend(gguf, machine, safetensors)
    return _local_engine(backend, name, vocabulary, options, settings)


def check_torch_can_load(files: ModelFiles) -> None:
    """Raise if Experiment 3 won't be able to load the model. This reads none of its weights."""
    from dyadlab.engines.pytorch.loading import check_loadable

    folder = files.safetensors_folder().absolute() if files.model.safetensors else None
    check_loadable(files.weights.absolute(), folder)


def _local_engine(
    backend: Backend, name: str, vocabulary: Vocabulary, options: Options, settings: Settings
) -> LocalEngine:
    format = ChatFormat(name, vocabulary, options, thinks=settings.reasoning == "native")
    return LocalEngine(backend, format, settings.sampler, settings.context_tokens)
