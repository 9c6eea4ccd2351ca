"""The two libraries that run a local model, and whether each can use a GPU here."""

import os
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

Library = Literal["llama.cpp", "transformers"]
Choice = Library | Literal["auto"]
TITLES: dict[Library, str] = {"llama.cpp": "llama.cpp", "transformers": "PyTorch"}
_GPU_BUILDS = ("cuda", "hip", "vulkan", "sycl", "metal")
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")  # NVIDIA's, AMD's and WSL's


def uses_gpu(library: Library) -> bool:
    """Ask the library itself whether it sees a GPU."""
    if library == "llama.cpp":
        from dyadlab.engines.llamacpp.library import find_gpu

        return find_gpu() is not None
    if not (shutil.which("nvidia-smi") or any(map(os.path.exists, _GPU_DRIVERS))):
        return False  # which spares a machine without one the seconds that torch takes to import
    import torch

    return torch.cuda.is_available()


def preferred_library(device: str) -> Library:
    """Return llama.cpp, unless there is a GPU that only PyTorch can use."""
    if device != "cpu" and not uses_gpu("llama.cpp") and uses_gpu("transformers"):
        return "transformers"
    return "llama.cpp"


def expected_library(choice: Choice, gpu: bool) -> Library:
    """Predict what a job will take on a machine with or without a GPU.

    This loads neither library, since a cluster's login node may have no driver for them.
    """
    if choice != "auto":
        return choice
    return "transformers" if gpu and not _llama_is_built_for_gpu() else "llama.cpp"


@cache
def _llama_is_built_for_gpu() -> bool:
    package = find_spec("llama_cpp")
    installed = Path(package.origin if package and package.origin else ".").parent / "lib"
    folder = Path(os.environ.get("LLAMA_CPP_LIB_PATH") or installed)
    return any(any(folder.glob(f"*ggml-{kind}*")) for kind in _GPU_BUILDS)
