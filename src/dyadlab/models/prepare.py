"""Turning what was fetched into one checked GGUF: converted, quantized, joined or just linked."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from filelock import FileLock

from dyadlab.engines.chat import ChatFormat
from dyadlab.engines.gguf_header import read_header
from dyadlab.engines.llama_library import LlamaModel, quantize
from dyadlab.errors import DyadlabError
from dyadlab.files import atomic
from dyadlab.models.fetch import SHARD
from dyadlab.models.llama_source import llama_source
from dyadlab.models.locations import ModelFiles

_WRITTEN_DIRECTLY = ("F32", "F16", "BF16", "Q8_0")


def prepare(files: ModelFiles, threads: int = 1) -> None:
    source = Path(json.loads(files.source.read_text())["path"])
    if not source.exists():
        raise DyadlabError(f"{source} is gone. Delete {files.folder} to have it fetched again.")
    with atomic(files.weights) as scratch:
        if files.model.converted:
            _convert(files, source, scratch, threads)
        elif SHARD.search(source.name):
            # Transformers would read only the first shard.
            quantize(_whole_shards(source)[0], scratch, None, threads)
        else:
            read_header(source)
            scratch.symlink_to(source)
        ChatFormat(files.name, LlamaModel(scratch, vocab_only=True))
        depth = read_header(scratch).depth
        if files.model.depth not in (None, depth):
            raise DyadlabError(f"{files.name} has {depth} layers. Correct its `depth`.")
    files.fingerprint()


def dequantized(files: ModelFiles, threads: int = 1) -> Path:
    """The same weights in 16 bits, which a GPU multiplies faster in large batches. Made once."""
    path = files.folder / f"f16-{str(files.fingerprint()['sha256'])[:12]}.gguf"
    with FileLock(f"{path}.lock"):
        if not path.exists():
            with atomic(path) as scratch:
                quantize(files.weights, scratch, "F16", threads)
    return path


def _whole_shards(one: Path) -> list[Path]:
    total = int(SHARD.findall(one.name)[0][1])
    shards = [
        one.with_name(SHARD.sub(f"-{number:05}-of-{total:05}", one.name))
        for number in range(1, total + 1)
    ]
    for shard in shards:
        if not shard.exists():
            raise DyadlabError(f"The shard {shard} is missing. Fetch it.")
        read_header(shard)
    return shards


def _convert(files: ModelFiles, folder: Path, target: Path, threads: int) -> None:
    kind = files.model.quantization or "Q8_0"
    first = kind if kind in _WRITTEN_DIRECTLY else "F16"
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        # The converter copies a folder's name into the file, so give it one that is the same
        # on every machine: the SHA-256 must be too.
        source, converted = Path(scratch) / "model", Path(scratch) / "converted.gguf"
        source.mkdir()
        for file in folder.iterdir():
            if file.name != "README.md":
                (source / file.name).symlink_to(file.resolve())
        converter = [sys.executable, str(llama_source() / "convert_hf_to_gguf.py"), str(source)]
        options = ["--outfile", str(converted), "--outtype", first.lower()]
        run = subprocess.run([*converter, *options], capture_output=True, text=True)
        if run.returncode:
            reason = (run.stderr.strip().splitlines() or ["it was killed"])[-1]
            raise DyadlabError(
                f"llama.cpp's converter failed on {folder}: {reason}. If a file there is "
                "truncated, fetch it again; else use a ready GGUF of the model."
            )
        if first == kind:
            converted.replace(target)
        else:
            quantize(converted, target, kind, threads)
