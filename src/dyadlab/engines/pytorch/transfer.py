"""Moving arrays to and from PyTorch's device without waiting for its queue of work to empty."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor


def to_device(values: NDArray[Any], device: torch.device) -> Tensor:
    """Copy beside the GPU's queue of work, so that neither it nor the host has to pause."""
    tensor = torch.from_numpy(values)
    if device.type != "cuda":
        return tensor
    queue = torch.cuda.current_stream()
    with torch.cuda.stream(_copy_stream()):
        copy = tensor.pin_memory().to(device, non_blocking=True)
    queue.wait_stream(_copy_stream())
    copy.record_stream(queue)  # or its memory could be reused while queued work still needs it
    return copy


@cache
def _copy_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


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
