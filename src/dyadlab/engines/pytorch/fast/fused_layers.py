"""A Transformers block again, in as few kernels as it can be."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dyadlab.engines.pytorch.fast import fused_kernels
from dyadlab.engines.pytorch.fast.flash_attention import flash_attention
from dyadlab.engines.pytorch.pack import Pack


class FusedBlock(nn.Module):
    """Takes and returns the residual stream as the original does, so that hooks work on both."""

    def __init__(self, original: Any, config: Any) -> None:
        super().__init__()
        gemma = config.model_type == "gemma2"
        self.self_attn, self.mlp = _Attention(original.self_attn), _FeedForward(original.mlp, gemma)
        self.is_last = self.self_attn.layer == config.num_hidden_layers - 1
        self.epsilon = config.rms_norm_eps
        self.update_scale = getattr(config, "residual_multiplier", 1.0)

        def weight_of(norm: str) -> Tensor:
            weight: Tensor = getattr(original, f"{norm}_layernorm").weight.float()
            return weight + 1 if gemma else weight  # Gemma stores them less one

        # Gemma has a norm after each part of a block too.
        self.before_attention = weight_of("input")
        self.after_attention = weight_of("post_attention") if gemma else None
        self.before_mlp = weight_of("pre_feedforward" if gemma else "post_attention")
        self.after_mlp = weight_of("post_feedforward") if gemma else None

    def forward(
        self, hidden: Tensor, position_embeddings: Any, dyadlab_pack: Pack, **_: Any
    ) -> Tensor:
        stream, scale, epsilon = hidden[0], self.update_scale, self.epsilon
        normed = fused_kernels.norm(stream, self.before_attention, epsilon)
        update = self.self_attn(normed, position_embeddings, dyadlab_pack)
        if self.is_last and dyadlab_pack.only_caches:
            return hidden
        stream, normed = fused_kernels.add_and_norm(
            stream, update, scale, self.after_attention, self.before_mlp, epsilon
        )
        gated, output = self.mlp(normed), self.mlp.output
        if self.after_mlp is None and output.bias is None:  # then the product itself can add
            return stream.addmm_(gated, output.weight.T, alpha=scale)[None]
        stream, _normed = fused_kernels.add_and_norm(
            stream, output(gated), scale, self.after_mlp, None, epsilon
        )
        return stream[None]


class _Product(nn.Module):
    """One or more linear layers with the same input, as one product."""

    def __init__(self, *layers: nn.Linear) -> None:
        super().__init__()
        # Stored transposed, which cuBLAS reads faster when it multiplies few tokens.
        self.weight = torch.cat([layer.weight.T for layer in layers], dim=1).contiguous().T
        self.bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])

    def forward(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.weight, self.bias)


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
    """Stops short of `output`, which the block joins with its sum."""

    def __init__(self, original: Any, gelu: bool) -> None:
        super().__init__()
        self.project = _Product(original.gate_proj, original.up_proj)
        self.output, self.gelu = _Product(original.down_proj), gelu

    def forward(self, hidden: Tensor) -> Tensor:
        return fused_kernels.gate(self.project(hidden), self.gelu)
