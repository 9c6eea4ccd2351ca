"""Whether a Transformers network holds all that its GGUF says. Its loader drops what it lacks."""

from math import isclose
from typing import Any

from dyadlab.engines.llamacpp.gguf_header import Header

# Sizes that the tensors' own shapes bear out, and limits that change no logit.
_SHAPES = {
    *("block_count", "context_length", "vocab_size", "embedding_length", "feed_forward_length"),
    *("attention.head_count", "attention.head_count_kv", "attention.value_length"),
    *("expert_count", "expert_feed_forward_length", "expert_shared_feed_forward_length"),
}
# Every other setting that can be honoured, with the names that a network's config may give it.
_NAMES = {
    "attention.layer_norm_rms_epsilon": ["rms_norm_eps"],
    "attention.layer_norm_epsilon": ["layer_norm_eps", "norm_eps", "norm_epsilon"],
    "attention.sliding_window": ["sliding_window"],
    "attention.scale": ["attention_multiplier"],
    "attn_logit_softcapping": ["attn_logit_softcapping"],
    "final_logit_softcapping": ["final_logit_softcapping"],
    "embedding_scale": ["embedding_multiplier"],
    "residual_scale": ["residual_multiplier"],
    "logit_scale": ["logits_scaling"],
    "expert_used_count": ["num_experts_per_tok"],
    "use_parallel_residual": ["use_parallel_residual"],
}


def check_tensors(header: Header, network: Any) -> None:
    """Raise ValueError if the file has more weights than the network, or fewer."""
    surplus = header.parameters - sum(each.numel() for each in network.parameters())
    if surplus > 0:
        raise ValueError(f"It would ignore {surplus:,} of this file's weights.")
    if surplus < 0:
        raise ValueError(f"It would leave {-surplus:,} weights random, which this file lacks.")


def check_settings(header: Header, config: Any, scales_rope: bool) -> None:
    """Raise ValueError for a setting that the config doesn't have as the file does.

    `scales_rope` says that the loader has dealt with the file's RoPE scaling.
    """
    loaded = _as_loaded(config)
    for name, value in (header.settings | dict.fromkeys(header.lists, "a list")).items():
        is_off = value in (0, "none") and name != "attention.causal"
        is_scaling = name.startswith(("rope.scaling.", "rope.scale_"))
        if (name in _SHAPES and name not in header.lists) or is_off or (is_scaling and scales_rope):
            continue
        used = loaded.get(name)
        if used is None or isinstance(value, str) or not isclose(used, value, rel_tol=1e-6):
            raise ValueError(f"It would ignore this file's setting {name} ({value}).")


def _as_loaded(config: Any) -> dict[str, float | None]:
    head = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    rope = getattr(config, "rope_parameters", None) or {}
    full, sliding = (rope.get(kind, rope) for kind in ("full_attention", "sliding_attention"))
    return {
        "attention.causal": True,
        "attention.key_length": head,
        "rope.dimension_count": int(head * full.get("partial_rotary_factor", 1)),
        "rope.freq_base": full.get("rope_theta"),
        "rope.freq_base_swa": sliding.get("rope_theta"),
    } | {
        setting: getattr(config, name)
        for setting, names in _NAMES.items()
        for name in names
        if hasattr(config, name)
    }
