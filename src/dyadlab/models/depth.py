"""A model's number of layers, for planning, which must not load llama.cpp."""

import json
import re
import struct
from pathlib import Path

from dyadlab.study.models import Model

_HEAD_BYTES = 1 << 20  # a model's shape is written before its vocabulary
_BLOCK_COUNT = re.compile(rb"\.block_count\x04\x00\x00\x00(.{4})", re.DOTALL)  # a uint32's entry


def declared_depth(model: Model) -> int | None:
    """Return the depth that a model's entry declares, or else that its local file has."""
    path = Path(model.path or "").expanduser()
    if model.depth or not model.path or not path.exists():
        return model.depth
    if not path.is_dir():
        return gguf_depth(path)
    file = path / "config.json"
    return json.loads(file.read_text()).get("num_hidden_layers") if file.exists() else None


def gguf_depth(path: Path) -> int | None:
    with path.open("rb") as file:
        entry = _BLOCK_COUNT.search(file.read(_HEAD_BYTES))
    return struct.unpack("<I", entry[1])[0] if entry else None
