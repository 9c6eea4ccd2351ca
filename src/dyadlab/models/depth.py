"""A GGUF's number of layers, for planning, which must not load llama.cpp."""

import re
import struct
from pathlib import Path

_HEAD_BYTES = 1 << 20  # a model's shape is written before its vocabulary
_BLOCK_COUNT = re.compile(rb"\.block_count\x04\x00\x00\x00(.{4})", re.DOTALL)  # a uint32's entry


def gguf_depth(path: Path) -> int | None:
    with path.open("rb") as file:
        found = _BLOCK_COUNT.search(file.read(_HEAD_BYTES))
    return struct.unpack("<I", found[1])[0] if found else None
