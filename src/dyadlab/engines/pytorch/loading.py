"""Loading a network into Transformers, whole or not at all."""

import io
from contextlib import redirect_stderr
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError

from dyadlab.engines.llamacpp.gguf_header import Header, read_header
from dyadlab.engines.memory import Machine
from dyadlab.engines.pytorch.gguf_checks import check_settings, check_tensors
from dyadlab.engines.pytorch.gguf_network import ARCHITECTURES, read_network
from dyadlab.engines.pytorch.products import precision, speed_up_products
from dyadlab.errors import DyadlabError

_CURE = (
    "For Experiment 3, give the model a `safetensors:` repository or folder (config/README.md), "
    "or leave it out of `activations: {models: [...]}`. "
    "For play and replay, use `engine: {backend: llama.cpp}`."
)


def choose_device(device: str) -> torch.device:
    if device == "gpu" and not torch.cuda.is_available():
        raise DyadlabError(
            "A GPU was asked for, but PyTorch sees none: it is a CPU-only build, or this machine "
            "has no GPU. See docs/install.md, or set `engine: {device: cpu}`."
        )
    return torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")


def gpu_name() -> str:
    """Return the name of the GPU that PyTorch would use. Raises if it sees none."""
    return torch.cuda.get_device_name(choose_device("gpu"))


def load_network(
    gguf: Path, safetensors: Path | None, machine: Machine, attention: str
) -> tuple[Any, int]:
    """Load the safetensors folder if there is one, or else the GGUF. Return its bytes too."""
    device = choose_device(machine.device)
    header = read_header(gguf)
    dtype = precision(device, header.parameters)
    size = header.parameters * dtype.itemsize
    direct = _is_read_directly(header, safetensors)
    if device.type == "cuda":
        if direct:  # seconds of imports, done while another job still has the GPU
            name = header.architecture
            import_module(f"transformers.models.{name}.modeling_{name}")
        machine.wait_for_gpu()
        _check_memory(size, torch.cuda.mem_get_info()[0], "GPU")
    if device.type == "cpu" or not direct:
        _check_memory(size, machine.host_memory(), "host")
    network = _checked_network(gguf, safetensors, header, device, dtype)
    network.set_attn_implementation(attention)
    if network.config._attn_implementation != attention:
        raise _unsupported(header)
    network.to(device).eval().requires_grad_(False)
    if device.type == "cpu":
        speed_up_products(network)
    return network, size


def _is_read_directly(header: Header, safetensors: Path | None) -> bool:
    """Say whether our GGUF reader loads the model, and not Transformers' loader."""
    return not safetensors and header.architecture in ARCHITECTURES


@cache
def check_loadable(gguf: Path, safetensors: Path | None = None) -> None:
    """Raise as `load_network` would for a model that it can't run, without reading the weights."""
    _checked_network(gguf, safetensors, read_header(gguf), torch.device("meta"), torch.float32)


def _checked_network(
    gguf: Path, safetensors: Path | None, header: Header, device: torch.device, dtype: torch.dtype
) -> Any:
    direct = _is_read_directly(header, safetensors)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        if direct:
            network, missing = read_network(gguf, header, device, dtype)
        else:
            network, missing = _from_pretrained(safetensors or gguf, header, device, dtype)
        if not (safetensors or missing):
            check_settings(header, network.config, scales_rope=direct)
    except torch.OutOfMemoryError:
        raise
    except (ValueError, KeyError, OSError, RuntimeError, SafetensorError) as error:
        raise DyadlabError(
            f"Transformers can't load {safetensors or gguf} (architecture "
            f"'{header.architecture}'): {str(error).splitlines()[0]} {_CURE}"
        ) from error
    if missing:
        raise DyadlabError(
            f"{safetensors or gguf} loads only in part: {len(missing)} tensors would be left "
            f"random, {min(missing)} among them. {_CURE}"
        )
    # Any other layer that looks back, such as a convolution, would see other chats in a pack.
    kinds = set(getattr(network.config, "layer_types", None) or ())
    if kinds - {"full_attention", "sliding_attention"} or not hasattr(network.base_model, "layers"):
        raise _unsupported(header)
    return network


def _unsupported(header: Header) -> DyadlabError:
    return DyadlabError(
        f"The torch backend doesn't support the architecture '{header.architecture}'."
    )


def _from_pretrained(
    source: Path, header: Header, device: torch.device, dtype: torch.dtype
) -> tuple[Any, list[str]]:
    """Load a folder, or a GGUF of any other architecture, with Transformers' loader."""
    folder, file = source, {}
    if not source.is_dir():
        folder, file = source.parent, {"gguf_file": source.name}
        scaled = header.settings.get("rope.scaling.type", "none") != "none"
        if scaled or any(name.startswith("rope_") for name in header.tensors):
            raise ValueError("It would drop this file's RoPE scaling.")
    only_checks = device.type == "meta"  # of a folder, Transformers then reads just the headers
    if only_checks and file:
        config = transformers.AutoConfig.from_pretrained(folder, **file)
        with device:
            network, missing = transformers.AutoModelForCausalLM.from_config(config), []
    else:
        with redirect_stderr(io.StringIO()):  # a progress bar that can't be switched off
            # By default it would swap layers for code that it downloads.
            network, report = transformers.AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=dtype,
                device_map="meta" if only_checks else None,
                use_kernels=False,
                output_loading_info=True,
                **file,
            )
        missing = list(report["missing_keys"])
    if file and not missing:
        check_tensors(header, network)
    return network, missing


def _check_memory(needed: int, available: float, where: str) -> None:
    if needed > available:
        raise DyadlabError(
            f"Too little memory: Transformers needs {needed / 1e9:.1f} GB for these weights, "
            f"and {max(0, available) / 1e9:.1f} GB of {where} memory is free. Ask for more, "
            "or choose a smaller model under `activations: {models: [...]}`."
        )
