"""A Transformers block again, in as few kernels as it can be."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from dyadlab.engines.pytorch.fast import fused_kernels
from dyadlab.engines.pytorch.fast.caching import rotate_and_cache
from dyadlab.engines.pytorch.fast.flash_attention import flash_attention
from dyadlab.engines.pytorch.pack import Pack

_FEW_TOKENS = 256  # up to here, an H100 takes longer to read weights than to multiply by them


def fuse(model: Any) -> None:
    """Replace a base model's blocks and its final norm."""
    following_norms = [*(block.input_layernorm for block in model.layers[1:]), model.norm]
    for index, norm in enumerate(following_norms):
        torch.cuda.empty_cache()  # or new weights would settle in the old ones' larger gaps
        model.layers[index] = FusedBlock(model.layers[index], norm, model.config)
    model.norm = FusedNorm(model.norm, model.config)


class FusedNorm(nn.Module):
    """RMSNorm of the residual stream, which the block before it has usually done already.

    A block leaves that on its result, as `normed`. So a hook that edits the stream must return a
    new tensor, and never change the old one in place.
    """

    def __init__(self, original: Any, config: Any) -> None:
        super().__init__()
        self.weight, self.epsilon = _norm_weight(original, config), config.rms_norm_eps

    def forward(self, hidden: Tensor) -> Tensor:
        if (normed := getattr(hidden, "normed", None)) is None:
            normed = fused_kernels.norm(hidden[0], self.weight, self.epsilon)
        return normed[None]


def _norm_weight(norm: Any, config: Any) -> Tensor:
    weight: Tensor = norm.weight.float()
    return weight + 1 if config.model_type == "gemma2" else weight  # Gemma stores them less one


class FusedBlock(nn.Module):
    """Takes and returns the residual stream as the original does, so that hooks work on both."""

    def __init__(self, original: Any, following_norm: Any, config: Any) -> None:
        super().__init__()
        gemma = config.model_type == "gemma2"
        self.self_attn, self.mlp = _Attention(original.self_attn), _FeedForward(original.mlp, gemma)
        self.is_last = self.self_attn.layer == config.num_hidden_layers - 1
        self.epsilon = config.rms_norm_eps
        self.update_scale = getattr(config, "residual_multiplier", 1.0)

        def weight_of(norm: str) -> Tensor:
            return _norm_weight(getattr(original, f"{norm}_layernorm"), config)

        # Gemma has a norm after each part of a block too.
        self.norm = FusedNorm(original.input_layernorm, config)
        self.after_attention = weight_of("post_attention") if gemma else None
        self.before_mlp = weight_of("pre_feedforward" if gemma else "post_attention")
        self.after_mlp = weight_of("post_feedforward") if gemma else None
        self.before_following = _norm_weight(following_norm, config)

    def forward(
        self, hidden: Tensor, position_embeddings: Any, dyadlab_pack: Pack, **_: Any
    ) -> Tensor:
        stream, scale, epsilon = hidden[0], self.update_scale, self.epsilon
        heads = self.self_attn.cached(self.norm(hidden)[0], position_embeddings, dyadlab_pack)
        if self.is_last and dyadlab_pack.only_caches:
            return hidden  # which nobody reads
        update = self.self_attn(heads, dyadlab_pack)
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
        self.size, self.scale = original.head_dim, original.scaling
        self.window = getattr(original, "sliding_window", None)
        self.cap = getattr(original, "attn_logit_softcapping", None)

    def cached(self, hidden: Tensor, rope: tuple[Tensor, Tensor], pack: Pack) -> Tensor:
        """Return the heads of queries, keys and values, once any that are kept are in the cache."""
        heads: Tensor = self.project(hidden).view(len(hidden), -1, self.size)
        rotate_and_cache(pack, self.layer, heads, *rope)
        return heads

    def forward(self, heads: Tensor, pack: Pack) -> Any:
        mixed = flash_attention(pack, self.layer, heads, self.scale, self.window, self.cap)
        return self.output(mixed.flatten(1))


class _FeedForward(nn.Module):
    """Returns its result as summands, which the block adds to the stream."""

    def __init__(self, original: Any, gelu: bool) -> None:
        super().__init__()
        self.project = _Product(original.gate_proj, original.up_proj)
        self.output, self.gelu = _Product(original.down_proj), gelu

    def forward(self, hidden: Tensor) -> Tensor:
        return self.output.summands(fused_kernels.gate(self.project(hidden), self.gelu))
