"""llama.cpp's C library: its devices, its log, and a GGUF's model and vocabulary."""

import ctypes
import re
import weakref
from collections import deque
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp as llama

from dyadlab.errors import DyadlabError

_GPU_TYPES = (1, 2)  # discrete and integrated, in ggml_backend_dev_type
_WARNING_LEVELS = (3, 4)
_warnings: deque[str] = deque(maxlen=3)
_on_percent: list[Callable[[int], None]] = []  # while a file is being quantized


@llama.llama_log_callback  # type: ignore[untyped-decorator]
def _log(level: int, text: bytes, _: Any) -> None:
    if level in _WARNING_LEVELS:
        _warnings.append(text.decode(errors="replace").strip())
    elif _on_percent and (tensor := re.match(rb"\[ *(\d+)/ *(\d+)\]", text)):
        _on_percent[0](100 * int(tensor[1]) // int(tensor[2]))


@cache
def start() -> None:
    llama.llama_log_set(_log, ctypes.c_void_p())
    llama.llama_backend_init()


def last_warnings() -> str:
    """Return what llama.cpp last said was wrong."""
    return " ".join(_warnings)


class Gpu(NamedTuple):
    name: str
    free: int


def c_function(name: str, result: Any, *arguments: Any) -> Any:
    """Return one of ggml's functions, which the bindings leave out but libllama links."""
    return ctypes.CFUNCTYPE(result, *arguments)((name, llama.llama_cpp._lib))


def find_gpu() -> Gpu | None:
    """Return the GPU that llama.cpp would use, if it sees one."""
    start()
    size, pointer = ctypes.c_size_t, ctypes.c_void_p
    for index in range(c_function("ggml_backend_dev_count", size)()):
        device = c_function("ggml_backend_dev_get", pointer, size)(index)
        if c_function("ggml_backend_dev_type", ctypes.c_int, pointer)(device) in _GPU_TYPES:
            free, total = size(), size()
            c_function("ggml_backend_dev_memory", None, pointer, pointer, pointer)(
                device, ctypes.byref(free), ctypes.byref(total)
            )
            name = c_function("ggml_backend_dev_description", ctypes.c_char_p, pointer)(device)
            return Gpu(name.decode(), free.value)
    return None


def choose_gpu(device: str) -> Gpu | None:
    gpu = None if device == "cpu" else find_gpu()
    if device == "gpu" and gpu is None:
        raise DyadlabError(
            "A GPU was asked for, but llama-cpp-python sees none: it is a CPU-only build, or this "
            "machine has no GPU. Install a CUDA build (docs/install.md), or run on the CPU with "
            "`engine: {device: cpu}` or the slurm-cpu profile."
        )
    return gpu


def build_info() -> str:
    return f"{llama.__version__} ({llama.llama_print_system_info().decode().strip(' |')})"


def may_repack() -> bool:
    """Say whether llama.cpp may repack weights, which is safe in a build without AMX.

    Repacked weights go to the AMX kernels, and those can crash: GCC 12 drops their tile
    configuration as a dead store.
    """
    return "AMX_INT8 = 1" not in build_info()


class LoadError(DyadlabError):
    def __init__(self, path: Path) -> None:
        self.reason = last_warnings() or "no such file"
        super().__init__(
            f"llama.cpp can't load {path}: {self.reason}. If memory ran out, choose a smaller "
            "quantization; if the file is damaged, fetch it again."
        )


class LlamaModel:
    """A loaded GGUF. With `vocab_only` it is just the tokenizer; `shapes_only` reads no weights."""

    def __init__(
        self, path: Path, gpu: bool = False, vocab_only: bool = False, shapes_only: bool = False
    ) -> None:
        start()
        params = llama.llama_model_default_params()
        params.vocab_only, params.n_gpu_layers = vocab_only, -1 if gpu else 0
        params.split_mode = llama.LLAMA_SPLIT_MODE_NONE
        params.main_gpu = 0 if gpu else -1
        params.use_extra_bufts = may_repack() and not shapes_only  # repacking reads every weight
        _warnings.clear()
        self.handle: Any = llama.llama_model_load_from_file(bytes(path), params)
        if not self.handle:
            raise LoadError(path)
        weakref.finalize(self, llama.llama_model_free, self.handle)
        self._vocab: Any = llama.llama_model_get_vocab(self.handle)
        self.size = llama.llama_vocab_n_tokens(self._vocab)
        self.template = (llama.llama_model_chat_template(self.handle, None) or b"").decode()
        if not self.template:
            raise DyadlabError(f"{path} has no chat template. Use an instruction-tuned model.")
        self.bos = self._text(llama.llama_vocab_bos(self._vocab))
        self.eos = self._text(llama.llama_vocab_eos(self._vocab))
        self.adds_bos = bool(llama.llama_vocab_get_add_bos(self._vocab))
        self._read_special_tokens()

    @property
    def can_roll_back(self) -> bool:
        """Whether a chat's last tokens can be dropped from its cache, as batching needs."""
        tests_for_other_kinds = (
            llama.llama_model_is_recurrent,
            llama.llama_model_is_hybrid,
            llama.llama_model_is_diffusion,
            llama.llama_model_has_encoder,
        )
        return not any(test(self.handle) for test in tests_for_other_kinds)

    def _text(self, token: int) -> str:
        text = llama.llama_vocab_get_text(self._vocab, token) if token >= 0 else b""
        return text.decode(errors="ignore")

    def _read_special_tokens(self) -> None:
        control = llama.LLAMA_TOKEN_ATTR_CONTROL | llama.LLAMA_TOKEN_ATTR_UNKNOWN
        special = control | llama.LLAMA_TOKEN_ATTR_USER_DEFINED
        kinds = (llama.llama_vocab_get_attr(self._vocab, token) for token in range(self.size))
        marked = {token: kind for token, kind in enumerate(kinds) if kind & special}
        # Gemma's runs of spaces and newlines are user-defined tokens too, but ordinary text.
        self.special = {text: t for t in marked if (text := self._text(t)).strip()}
        self.stops = frozenset(
            token
            for token, kind in marked.items()
            if kind & control or llama.llama_vocab_is_eog(self._vocab, token)
        ) | {llama.llama_vocab_eos(self._vocab)}

    def tokenize(self, text: str, parse_special: bool = False) -> list[int]:
        data = text.encode(errors="ignore")
        tokens = (llama.llama_token * (len(data) + 8))()
        count = llama.llama_tokenize(
            self._vocab, data, len(data), tokens, len(tokens), False, parse_special
        )
        assert count >= 0, "a token is at least a byte long"
        return list(tokens[:count])

    def piece(self, token: int) -> bytes:
        buffer = ctypes.create_string_buffer(1024)
        length = llama.llama_token_to_piece(self._vocab, token, buffer, len(buffer), 0, False)
        return buffer.raw[: max(0, length)]

    def setting(self, key: str) -> str | None:
        buffer = ctypes.create_string_buffer(256)
        length = llama.llama_model_meta_val_str(self.handle, key.encode(), buffer, len(buffer))
        return buffer.value.decode() if length >= 0 else None


def quantize(
    source: Path,
    target: Path,
    kind: str | None,
    threads: int,
    on_percent: Callable[[int], None] = lambda percent: None,
) -> None:
    """Rewrite a GGUF at another precision, or with None just join its shards."""
    start()
    params = llama.llama_model_quantize_default_params()
    params.nthread, params.allow_requantize, params.only_copy = threads, True, kind is None
    if kind:
        params.ftype = getattr(llama, f"LLAMA_FTYPE_{'ALL' if kind == 'F32' else 'MOSTLY'}_{kind}")
    _warnings.clear()
    _on_percent.append(on_percent)
    failed = llama.llama_model_quantize(bytes(source), bytes(target), ctypes.pointer(params))
    _on_percent.clear()
    if failed:
        raise DyadlabError(f"llama.cpp can't rewrite {source}: {last_warnings()}")
