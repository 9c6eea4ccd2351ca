"""Loading a network into Transformers, whole or not at all."""

import io
import platform
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from gguf import GGUFReader, get_tensor_name_map

from dyadlab.engines.gguf_header import Header, read_header
from dyadlab.engines.memory import Machine
from dyadlab.errors import DyadlabError

_FROM_SAFETENSORS = "Give the model a `safetensors:` repository or folder (config/README.md)."


def choose_device(device: str) -> torch.device:
    if device == "gpu" and not torch.cuda.is_available():
        raise DyadlabError(
            "A GPU was asked for, but PyTorch sees none: it is a CPU-only build, or this machine "
            "has no GPU. See docs/install.md, or set `engine: {device: cpu}`."
        )
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def load_network(
    gguf: Path, safetensors: Path | None, machine: Machine, attention: str
) -> tuple[Any, int]:
    """The GGUF's own weights, dequantized, or else a safetensors folder's; and their bytes."""
    device = choose_device(machine.device)
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    header = read_header(gguf)
    size = header.parameters * dtype.itemsize
    _check_memory(size, device, machine)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    source, file = (safetensors, {}) if safetensors else (gguf.parent, {"gguf_file": gguf.name})
    try:
        with _quick_and_quiet():
            config = transformers.AutoConfig.from_pretrained(source, **file)
            if not safetensors:
                _complete(config, header)
            network, report = transformers.AutoModelForCausalLM.from_pretrained(
                source, config=config, dtype=dtype, output_loading_info=True, **file
            )
    except (ValueError, KeyError, OSError, RuntimeError) as error:
        raise DyadlabError(
            f"Transformers can't load {safetensors or gguf} (architecture "
            f"'{header.architecture}'): {str(error).splitlines()[0]} {_FROM_SAFETENSORS}"
        ) from error
    if missing := sorted(report["missing_keys"]):
        raise DyadlabError(
            f"{safetensors or gguf} loads only in part: {len(missing)} tensors would be left "
            f"random, {missing[0]} among them. {_FROM_SAFETENSORS}"
        )
    network.set_attn_implementation(attention)
    if network.config._attn_implementation != attention or not hasattr(network.model, "layers"):
        raise DyadlabError(f"Activations don't support the architecture '{header.architecture}'.")
    network.to(device).eval().requires_grad_(False)
    if (
        device.type == "cpu"
        and platform.machine() == "x86_64"
        and torch.backends.mkldnn.is_available()
    ):
        for module in network.model.layers.modules():
            for name, child in module.named_children():
                if isinstance(child, torch.nn.Linear):
                    setattr(module, name, _PackedLinear(child))
    return network, size


@contextmanager
def _quick_and_quiet() -> Iterator[None]:
    """Transformers would parse a GGUF twice, and build gguf's table of names for every module."""
    with (
        patch("gguf.GGUFReader", cache(GGUFReader)),
        patch("gguf.get_tensor_name_map", cache(get_tensor_name_map)),
        redirect_stderr(io.StringIO()),  # a progress bar that can't be switched off
    ):
        yield


class _PackedLinear(torch.nn.Module):
    """The same float32 product through oneDNN: up to three times MKL's speed on AMD processors."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.packed, self.bias = torch.ops.mkldnn._reorder_linear_weight(linear.weight), linear.bias

    def forward(self, inputs: torch.Tensor) -> Any:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.packed, self.bias, "none", [], "")


def _complete(config: Any, header: Header) -> None:
    """Set what llama.cpp reads from a GGUF and Transformers doesn't, or refuse the file."""
    settings = header.settings
    scaled = settings.get("rope.scaling.type", "none") != "none"
    if scaled or "rope_freqs.weight" in header.tensors:
        raise ValueError("It would drop this file's RoPE scaling.")
    if header.architecture == "gemma2":
        config.attn_logit_softcapping = settings.get("attn_logit_softcapping", 50.0)
        config.final_logit_softcapping = settings.get("final_logit_softcapping", 30.0)
        per_head = config.hidden_size // config.num_attention_heads
        config.query_pre_attn_scalar = per_head if header.depth == 46 else config.head_dim  # 27B


def _check_memory(needed: int, device: torch.device, machine: Machine) -> None:
    # Transformers dequantizes in host memory, wherever the network then goes.
    free = {"host": machine.host_memory(0)}
    if device.type == "cuda":
        free["GPU"] = torch.cuda.mem_get_info()[0]
    for where, available in free.items():
        if needed > available:
            raise DyadlabError(
                f"Too little memory: Transformers needs {needed / 1e9:.1f} GB for these weights, "
                f"and {max(0, available) / 1e9:.1f} GB of {where} memory is free. Ask for more, "
                "or choose a smaller model under `activations: {models: [...]}`."
            )
