"""The Transformers backend: a KV cache of slots, and hooks on the residual stream."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn import functional

from dyadlab.engines.memory import Machine, fit_slots
from dyadlab.engines.sampler import Logits
from dyadlab.engines.slots import Rectangle
from dyadlab.engines.torch_loading import load_network
from dyadlab.errors import DyadlabError

# Given slots and their residual streams (float32), a hook returns the streams to go on with.
Hook = Callable[[list[int], Tensor], Tensor]
_GPU_CACHE_BYTES = 16e9  # a larger batch is no faster, and a 7B model stays under 40 GB
_SCRATCH_BYTES_PER_WIDTH = 200


class Pass:
    """One rectangle on its way through the network."""

    def __init__(self, rectangle: Rectangle, cache: Tensor) -> None:
        first, tokens, starts, lengths, _ = rectangle
        device, (rows, width) = cache.device, tokens.shape
        self.cache = cache[:, :, first : first + rows, :, : max(starts) + width]
        self.tokens = torch.as_tensor(tokens, device=device).long()
        offsets = torch.arange(width, device=device)
        self.positions = torch.tensor(starts, device=device)[:, None] + offsets
        self.rows = torch.arange(rows, device=device)[:, None]
        real = [row for row, length in enumerate(lengths) if length]
        self.slots = [first + row for row in real]
        last = torch.tensor([real, [lengths[row] - 1 for row in real]], device=device)
        self.last = last[0], last[1]
        self._masks: dict[int | None, Tensor] = {}

    def mask(self, groups: int, window: int | None) -> Tensor:
        if window not in self._masks:
            keys = torch.arange(self.cache.shape[4], device=self.cache.device)
            behind = self.positions.repeat(1, groups)[:, None, :, None] - keys
            hidden = (behind < 0) | (behind >= (window or len(keys)))
            mask = torch.zeros(hidden.shape, dtype=self.cache.dtype, device=keys.device)
            self._masks[window] = mask.masked_fill_(hidden, -torch.inf)
        return self._masks[window]


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Attention over the slots. Padding lands past a slot's end, where nothing reads it."""
    current: Pass = options["dyadlab_pass"]
    keys, values = current.cache[module.layer_idx]
    keys[current.rows, :, current.positions] = key.transpose(1, 2)
    values[current.rows, :, current.positions] = value.transpose(1, 2)
    rows, heads, width, size = query.shape
    # Heads that share keys are folded into one long query, so that the cache isn't copied.
    query = query.reshape(rows, keys.shape[1], -1, size)
    mask = current.mask(heads // keys.shape[1], options.get("sliding_window"))
    scale = options.get("scaling") or size**-0.5
    if cap := options.get("softcap"):
        scores = cap * torch.tanh((query @ keys.mT).float() * scale / cap) + mask
        mixed = scores.softmax(-1).to(values.dtype) @ values
    else:
        mixed = functional.scaled_dot_product_attention(query, keys, values, mask, scale=scale)
    return mixed.reshape(rows, heads, width, size).transpose(1, 2), None


transformers.AttentionInterface.register("dyadlab", _attend)


class _Head(torch.nn.Module):
    """Logits at chosen positions only, in float32: bfloat16 would round them to eighths."""

    def __init__(self, head: torch.nn.Linear) -> None:
        super().__init__()
        self.weight32 = head.weight.float()
        self.bias32 = None if head.bias is None else head.bias.float()
        self.at: tuple[Tensor, Tensor]

    def forward(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden[self.at].float(), self.weight32, self.bias32)


class TorchBackend:
    editable = True

    def __init__(self, gguf: Path, machine: Machine, safetensors: Path | None = None) -> None:
        torch.set_num_threads(machine.threads)
        self.machine = machine
        self.network, self._bytes = load_network(gguf, safetensors, machine, "dyadlab")
        self.network.lm_head = _Head(self.network.lm_head)
        self.device, self.blocks = self.network.device, self.network.model.layers
        self.gpu = self.device.type == "cuda"
        self.trained_tokens = self.network.config.max_position_embeddings
        self.pass_cost, self.pass_tokens = (512, 8192) if self.gpu else (16, 1024)
        self.hooks: Mapping[int, Hook] = {}  # by layer, counted from 1
        self._cache = self._logits = torch.empty(0)

    @torch.inference_mode()
    def allocate(self, slots: int, capacity: int) -> int:
        config, dtype = self.network.config, self.network.dtype
        self._cache = torch.empty(0)
        heads, size = config.num_key_value_heads, self.blocks[0].self_attn.head_dim
        slot_bytes = len(self.blocks) * 2 * heads * capacity * size * dtype.itemsize
        scratch = self.pass_tokens * config.hidden_size * _SCRATCH_BYTES_PER_WIDTH
        if self.gpu:
            torch.cuda.empty_cache()
            free = min(torch.cuda.mem_get_info()[0] - scratch, _GPU_CACHE_BYTES)
        else:
            free = self.machine.host_memory(self._bytes) - scratch
        slots = fit_slots(slots, slot_bytes, free)
        shape = (len(self.blocks), 2, slots, heads, capacity, size)
        self._cache = torch.zeros(shape, dtype=dtype, device=self.device)
        self._logits = torch.empty((slots, config.vocab_size), pin_memory=self.gpu)
        return slots

    @torch.inference_mode()
    def forward(self, rectangle: Rectangle) -> Logits:
        current = Pass(rectangle, self._cache)
        self.network.lm_head.at = current.last
        # Hooks live for one pass, so that none can be forgotten.
        handles = [
            self.blocks[layer - 1].register_forward_hook(_at_last_token(hook, current))
            for layer, hook in (self.hooks if rectangle.read else {}).items()
        ]
        try:
            logits = self.network(
                input_ids=current.tokens,
                position_ids=current.positions,
                use_cache=False,
                dyadlab_pass=current,
            ).logits
        except torch.OutOfMemoryError as error:
            raise DyadlabError(
                "The GPU ran out of memory. Set a smaller `engine: {batch_size: N}`."
            ) from error
        finally:
            for handle in handles:
                handle.remove()
        result: Logits = self._logits[: len(logits)].copy_(logits).numpy()
        return result

    @torch.inference_mode()
    def copy(self, source: int, target: int, length: int) -> None:
        self._cache[:, :, target, :, :length] = self._cache[:, :, source, :, :length]

    def truncate(self, slot: int, length: int) -> None:
        """Nothing to do: a pass reads no further than where it writes."""

    def provenance(self) -> dict[str, Any]:
        build = f"{transformers.__version__} (torch {torch.__version__}, {self.network.dtype})"
        return {"engine": "transformers", "build": build} | self.machine.describe(
            torch.cuda.get_device_name() if self.gpu else None
        )


def _at_last_token(hook: Hook, current: Pass) -> Callable[[Any, Any, Tensor], None]:
    def fire(_block: Any, _inputs: Any, hidden: Tensor) -> None:
        hidden[current.last] = hook(current.slots, hidden[current.last].float()).to(hidden.dtype)

    return fire
