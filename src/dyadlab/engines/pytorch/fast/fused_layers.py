"""A Transformers block again, in as few kernels as it can be."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dyadlab.engines.pytorch.fast import fused_kernels
from dyadlab.engines.pytorch.fast.flash_attention import flash_attention
from dyadlab.engines.pytorch.pack import Pack

_FEW_TOKENS = 256  # up to here, an H100 takes longer to read weights than to multiply by them


class FusedBlock(nn.Module):
    """Takes and returns the residual stream as the original does, so that hooks work on both.

    A block also leaves the next one's norm on its result, as `normed`. So a hook that edits the
    stream must return a new tensor, and never change the old one in place.
    """

    def __init__(self, original: Any, following: Any | None, config: Any) -> None:
        super().__init__()
        gemma = config.model_type == "gemma2"
        self.self_attn, self.mlp = _Attention(original.self_attn), _FeedForward(original.mlp, gemma)
        self.is_last = following is None
        self.epsilon = config.rms_norm_eps
        self.update_scale = getattr(config, "residual_multiplier", 1.0)

        def weight_of(norm: str, block: Any = original) -> Tensor:
            weight: Tensor = getattr(block, f"{norm}_layernorm").weight.float()
            return weight + 1 if gemma else weight  # Gemma stores them less one

        # Gemma has a norm after each part of a block too.
        self.before_attention = weight_of("input")
        self.after_attention = weight_of("post_attention") if gemma else None
        self.before_mlp = weight_of("pre_feedforward" if gemma else "post_attention")
        self.after_mlp = weight_of("post_feedforward") if gemma else None
        self.before_following = None if self.is_last else weight_of("input", following)

    def forward(
        self, hidden: Tensor, position_embeddings: Any, dyadlab_pack: Pack, **_: Any
    ) -> Tensor:
        stream, scale, epsilon = hidden[0], self.update_scale, self.epsilon
        if (normed := getattr(hidden, "normed", None)) is None:
            normed = fused_kernels.norm(stream, self.before_attention, epsilon)
        update = self.self_attn(normed, position_embeddings, dyadlab_pack)
        if self.is_last and dyadlab_pack.only_caches:
            return hidden
        stream, normed = fused_kernels.add_and_norm(
            stream, update[None], scale, self.after_attention, self.before_mlp, epsilon
        )
        stream, normed = fused_kernels.add_and_norm(
            stream, self.mlp(normed), scale, self.after_mlp, self.before_following, epsilon
        )
        result = stream[None]
        result.normed = normed  # type: ignore[attr-defined]
        return result


class _Product(nn.Module):
    """One or more linear layers with the same input, as one product."""

    def __init__(self, *layers: nn.Linear) -> None:
        super().__init__()
        # Stored transposed, which cuBLAS reads faster when it multiplies few tokens.
        self.weight = torch.cat([layer.weight.T for layer in layers], dim=1).contiguous().T
        self.bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])

    def forward(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.weight, self.bias)

    def summands(self, hidden: Tensor) -> Tensor:
        """Return parts × tokens × width, whose sum is the product.

        Few tokens leave much of the GPU idle in a narrow product, so each half of the input gets
        a product of its own.
        """
        if len(hidden) > _FEW_TOKENS or self.bias is not None:
            return self.forward(hidden)[None]
        halves = hidden.unflatten(1, (2, -1)).transpose(0, 1)
        return torch.bmm(halves, self.weight.T.unflatten(0, (2, -1)))


class _Attention(nn.Module):
    def __init__(self, original: Any) -> None:
        super().__init__()
        self.project = _Product(original.q_proj, original.k_proj, original.v_proj)
        self.output, self.layer = _Product(original.o_proj), original.layer_idx
        self.turned = original.config.num_attention_heads + original.config.num_key_value_heads
        self.size, self.scale = original.head_dim, original.scaling
        self.window = getattr(original, "sliding_window", None)
        self.cap = getattr(original, "attn_logit_softcapping", None)

    def forward(self, hidden: Tensor, rope: tuple[Tensor, Tensor], pack: Pack) -> Any:
        projected = self.project(hidden).view(len(hidden), -1, self.size)
        fused_kernels.rotate(projected, *rope, self.turned)  # queries and keys, but not values
        mixed = flash_attention(pack, self.layer, projected, self.scale, self.window, self.cap)
        return self.output(mixed.flatten(1))


class _FeedForward(nn.Module):
    """Returns its result as summands, which the block adds to the stream."""

    def __init__(self, original: Any, gelu: bool) -> None:
        super().__init__()
        self.project = _Product(original.gate_proj, original.up_proj)
        self.output, self.gelu = _Product(original.down_proj), gelu

    def forward(self, hidden: Tensor) -> Tensor:
        return self.output.summands(fused_kernels.gate(self.project(hidden), self.gelu))
