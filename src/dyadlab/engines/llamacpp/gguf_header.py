"""What a GGUF says about itself, read through llama.cpp: gguf's own reader takes ten seconds."""

import ctypes
from pathlib import Path
from typing import Any, NamedTuple

from dyadlab.engines.llamacpp.library import c_function, last_warnings, start
from dyadlab.errors import DyadlabError

_UINT32, _INT32, _FLOAT32, _BOOL, _STRING = 4, 5, 6, 7, 8


class StoredTensor(NamedTuple):
    kind: int  # a ggml type
    rows: int
    columns: int
    start: int  # in bytes, from the start of the file
    end: int


class Header(NamedTuple):
    architecture: str
    settings: dict[str, Any]  # the architecture's own keys, without its prefix
    tensors: dict[str, StoredTensor]
    lists: tuple[str, ...] = ()  # its other keys, such as those with a value for each layer

    @property
    def parameters(self) -> int:
        return sum(tensor.rows * tensor.columns for tensor in self.tensors.values())

    @property
    def depth(self) -> int:
        return int(self.settings["block_count"])

    @property
    def cache_bytes(self) -> int:
        """The size of one token's keys and values, at 16 bits."""
        heads = self.settings.get("attention.head_count", 1)  # absent if it differs by layer
        size = self.settings.get("attention.key_length", self.settings["embedding_length"] // heads)
        return int(4 * self.depth * size * self.settings.get("attention.head_count_kv", heads))


class _Options(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.POINTER(ctypes.c_void_p)))


def read_header(path: Path) -> Header:
    """Read a GGUF's settings and list its tensors. Raises if it is no GGUF, or is cut short."""
    start()
    pointer, text, number = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int64
    shapes = pointer()
    file = c_function("gguf_init_from_file", pointer, text, _Options)(
        bytes(path), _Options(True, ctypes.pointer(shapes))
    )
    if not file:
        raise DyadlabError(
            f"{path} is not a GGUF, or is truncated: {last_warnings()} Fetch it again."
        )

    def get(name: str, result: Any, *index: int) -> Any:
        value = c_function(f"gguf_get_{name}", result, pointer, *[number] * len(index))(
            file, *index
        )
        return value.decode(errors="replace") if result is text else value

    def stored(name: str, index: int) -> StoredTensor:
        tensor = c_function("ggml_get_tensor", pointer, pointer, text)(shapes, name.encode())
        rows, size = (
            c_function(f"ggml_n{n}", number, pointer)(tensor) for n in ("rows", "elements")
        )
        begin = get("data_offset", number) + get("tensor_offset", number, index)
        end = begin + get("tensor_size", number, index)
        return StoredTensor(get("tensor_type", ctypes.c_int, index), rows, size // rows, begin, end)

    readers = {
        _UINT32: ("val_u32", ctypes.c_uint32),
        _INT32: ("val_i32", ctypes.c_int32),
        _FLOAT32: ("val_f32", ctypes.c_float),
        _BOOL: ("val_bool", ctypes.c_bool),
        _STRING: ("val_str", text),
    }
    try:
        kinds = {i: get("kv_type", ctypes.c_int, i) for i in range(get("n_kv", number))}
        keys = {get("key", text, i): get(*readers[k], i) for i, k in kinds.items() if k in readers}
        unread = [get("key", text, i) for i, kind in kinds.items() if kind not in readers]
        names = [get("tensor_name", text, i) for i in range(get("n_tensors", number))]
        tensors = {name: stored(name, index) for index, name in enumerate(names)}
    finally:
        c_function("gguf_free", None, pointer)(file)
        c_function("ggml_free", None, pointer)(shapes)
    expected = max((tensor.end for tensor in tensors.values()), default=0)
    if (size := path.stat().st_size) < expected:
        raise DyadlabError(
            f"{path.resolve()} is truncated: it has {size:,} of {expected:,} bytes. Fetch it again."
        )
    architecture = keys.get("general.architecture", "")
    prefix = f"{architecture}."
    settings = {k.removeprefix(prefix): v for k, v in keys.items() if k.startswith(prefix)}
    lists = tuple(key.removeprefix(prefix) for key in unread if key.startswith(prefix))
    return Header(architecture, settings, tensors, lists)
