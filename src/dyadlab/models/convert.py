"""A safetensors folder as a GGUF, through llama.cpp's own converter."""

import re
import subprocess
import sys
import tempfile
from math import prod
from pathlib import Path

from safetensors import SafetensorError, safe_open

from dyadlab.engines.llamacpp.library import quantize
from dyadlab.errors import DyadlabError
from dyadlab.files import require_space
from dyadlab.models.llama_source import llama_source
from dyadlab.progress import Progress
from dyadlab.study.models import BYTES_PER_WEIGHT

_WRITTEN_DIRECTLY = ("F32", "F16", "BF16", "Q8_0")


def convert(name: str, folder: Path, target: Path, kind: str, threads: int) -> None:
    """Write the model in `folder` to `target` at the quantization `kind`."""
    first = kind if kind in _WRITTEN_DIRECTLY else "F16"
    size = _parameters(folder) * sum(BYTES_PER_WEIGHT[step] for step in {first, kind})
    require_space(target.parent, size, f"Converting {name}")
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        # The converter copies a folder's name into the file, so give it one that is the same
        # on every machine: the SHA-256 must be too.
        source, converted = Path(scratch) / "model", Path(scratch) / "converted.gguf"
        source.mkdir()
        for file in folder.iterdir():
            if file.name != "README.md":
                (source / file.name).symlink_to(file.resolve())
        if reason := _run_converter(source, converted, first, Progress(f"Converting {name}", 100)):
            if unknown := re.search(r"Model (\w+) is not supported", reason):
                raise DyadlabError(
                    f"{name} has the architecture '{unknown[1]}', which the llama.cpp in dyadlab "
                    "doesn't know. Put it behind a server, and give it a `url`."
                )
            raise DyadlabError(
                f"llama.cpp's converter failed on {folder}: {reason}. If a file there is "
                "truncated, fetch it again; else use a ready GGUF of the model."
            )
        if first == kind:
            converted.replace(target)
        else:
            quantize(converted, target, kind, threads, Progress(f"Quantizing {name}", 100).reach)


def _parameters(folder: Path) -> int:
    total = 0
    for path in folder.glob("*.safetensors"):
        try:
            with safe_open(path, "numpy") as file:
                total += sum(prod(file.get_slice(key).get_shape()) for key in file.offset_keys())
        except SafetensorError as error:
            raise DyadlabError(
                f"{path} is truncated or damaged ({error}). Fetch it again."
            ) from None
    return total


def _run_converter(source: Path, target: Path, kind: str, progress: Progress) -> str | None:
    """Run llama.cpp's converter, and return why it failed, if it did."""
    command = [sys.executable, str(llama_source() / "convert_hf_to_gguf.py"), str(source)]
    command += ["--outfile", str(target), "--outtype", kind.lower()]
    last = "it was killed"
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, errors="replace") as run:
        for line in filter(None, map(str.strip, run.stderr or ())):
            if written := re.match(r"Writing: +(\d+)%", line):
                progress.reach(int(written[1]))
            elif not line.startswith("INFO"):
                last = line
    return last if run.returncode else None
