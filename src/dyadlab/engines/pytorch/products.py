"""The precision of a network's matrix products, and the fastest way to do them on a CPU."""

import platform
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_LARGE_NETWORK = 1e9  # parameters. A smaller one is quick enough in float32, which is more exact


def precision(device: torch.device, parameters: int) -> torch.dtype:
    """Return bfloat16 on a GPU, and for a large network on a processor with AMX."""
    if device.type == "cuda":
        return torch.bfloat16
    has_amx = torch.cpu.get_capabilities().get("amx_bf16", False)
    return torch.bfloat16 if has_amx and parameters > _LARGE_NETWORK else torch.float32


def speed_up_products(network: Any) -> None:
    """Replace the blocks' linear layers with ones that suit an x86 processor."""
    if platform.machine() != "x86_64" or not torch.backends.mkldnn.is_available():
        return
    faster = _OneDnnLinear if network.dtype == torch.float32 else _AmxLinear
    for module in network.base_model.layers.modules():
        for name, child in module.named_children():
            if isinstance(child, torch.nn.Linear):
                setattr(module, name, faster(child))


class _OneDnnLinear(torch.nn.Module):
    """The same float32 product through oneDNN, which is faster than MKL on AMD processors."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = linear.weight.to_mkldnn()
        self.bias = None if linear.bias is None else linear.bias.to_mkldnn()

    def forward(self, inputs: Tensor) -> Tensor:
        return functional.linear(inputs.to_mkldnn(), self.weight, self.bias).to_dense()


class _AmxLinear(torch.nn.Module):
    """The same product with the weights on the left, since AMX repacks what is on the right."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = linear.weight, linear.bias

    def forward(self, inputs: Tensor) -> Tensor:
        product = (self.weight @ inputs[0].T).T[None]
        return product if self.bias is None else product + self.bias
