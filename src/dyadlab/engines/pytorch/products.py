"""The precision of a network's matrix products, and the fastest way to do them on a CPU."""

import platform
from typing import Any

import torch
from torch import Tensor

_LARGE_NETWORK = 1e9  # parameters. A smaller one is quick enough in float32, which is more exact


def precision(device: torch.device, parameters: int) -> torch.dtype:
    """Return bfloat16 on a GPU, and for a large network on a processor that multiplies in it."""
    if device.type == "cuda":
        return torch.bfloat16
    is_quicker = _processor_has("avx512_bf16") and parameters > _LARGE_NETWORK
    return torch.bfloat16 if is_quicker else torch.float32


def _processor_has(feature: str) -> bool:
    return bool(torch.cpu.get_capabilities().get(feature))


def speed_up_products(network: Any) -> None:
    """Replace the blocks' linear layers with ones that suit an x86 processor."""
    if platform.machine() != "x86_64" or not torch.backends.mkldnn.is_available():
        return
    on_amx = network.dtype == torch.bfloat16 and _processor_has("amx_bf16")
    faster = _AmxLinear if on_amx else _OneDnnLinear
    for module in network.base_model.layers.modules():
        for name, child in module.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(module, name, faster(child))


class _OneDnnLinear(torch.nn.Module):
    """The same product through oneDNN, on weights that are laid out for it once."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight, None)
        self.bias = linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            inputs, self.weight, self.bias, "none", [], ""
        )
        return product


class _AmxLinear(torch.nn.Module):
    """The same product with the weights on the left, since AMX repacks what is on the right."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        product = (self.weight @ inputs[0].T).T[None]
        return product if self.bias is None else product + self.bias
