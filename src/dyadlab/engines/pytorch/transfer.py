"""Moving arrays to and from PyTorch's device without waiting for its queue of work to empty."""

from collections.abc import Callable
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_device(values: NDArray[Any], device: torch.device) -> Tensor:
    """Queue a copy behind the GPU's work. From unpinned memory, the host would wait for both."""
    tensor = torch.from_numpy(values)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor


def to_host(values: Tensor) -> Callable[[], NDArray[Any]]:
    """Queue a copy, and return a function that waits for it, but for no work queued after it."""
    if not values.is_cuda:
        return values.numpy
    copy, copied = values.to("cpu", non_blocking=True), torch.cuda.Event()
    copied.record()

    def read() -> NDArray[Any]:
        copied.synchronize()
        return copy.numpy()

    return read
