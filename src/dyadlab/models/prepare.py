"""Turning what was fetched into one checked GGUF: converted, quantized, joined or just linked."""

import json
import os
from pathlib import Path

from filelock import FileLock

from dyadlab.engines.llamacpp.gguf_header import read_header
from dyadlab.engines.llamacpp.library import LlamaModel, quantize
from dyadlab.engines.local.chat import ChatFormat
from dyadlab.errors import DyadlabError
from dyadlab.files import atomic
from dyadlab.models.architecture import check_architecture
from dyadlab.models.convert import convert
from dyadlab.models.fetch import SHARD
from dyadlab.models.locations import ModelFiles


def prepare(files: ModelFiles, threads: int = 1) -> None:
    source = (files.local or Path(json.loads(files.source.read_text())["path"])).absolute()
    if not source.exists():
        raise DyadlabError(f"{source} is gone. Delete {files.folder} to have it fetched again.")
    with atomic(files.weights) as scratch:
        if files.model.converted:
            convert(files.name, source, scratch, files.model.quantization or "Q8_0", threads)
        elif SHARD.search(source.name):
            # Transformers would read only the first shard.
            quantize(_whole_shards(source)[0], scratch, None, threads)
        else:
            read_header(source)
            # A relative path gets a relative link, which still holds when the study is moved.
            is_relative = files.local and not files.local.is_absolute()
            scratch.symlink_to(
                os.path.relpath(source, files.folder.resolve()) if is_relative else source
            )
        check_architecture(files.name, files.model, scratch)
        chat_format(files, scratch)
        depth = read_header(scratch).depth
        if files.model.depth not in (None, depth):
            raise DyadlabError(f"{files.name} has {depth} layers. Correct its `depth`.")
    files.fingerprint()


def chat_format(files: ModelFiles, gguf: Path | None = None, thinks: bool = False) -> ChatFormat:
    """Load the model's tokenizer and chat template, without its network."""
    vocabulary = LlamaModel(gguf or files.weights, vocab_only=True)
    return ChatFormat(files.name, vocabulary, files.model.chat_options, thinks)


def dequantized(files: ModelFiles, threads: int = 1) -> Path:
    """Return a 16-bit copy of the weights, made once. A GPU is faster on it in large batches."""
    path = files.folder / f"f16-{str(files.fingerprint()['sha256'])[:12]}.gguf"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with atomic(path) as scratch:
                quantize(files.weights, scratch, "F16", threads)
    return path


def _whole_shards(any_shard: Path) -> list[Path]:
    """Return all of a model's shards, or raise if one is missing or cut short."""
    total = int(SHARD.findall(any_shard.name)[0][1])
    shards = [
        any_shard.with_name(SHARD.sub(f"-{number:05}-of-{total:05}", any_shard.name))
        for number in range(1, total + 1)
    ]
    for shard in shards:
        if not shard.exists():
            raise DyadlabError(f"The shard {shard} is missing. Fetch it.")
        read_header(shard)
    return shards
