"""A GGUF as a Transformers network, dequantized on the device that will run it.

Transformers' own loader takes minutes for a 7B model, has no Granite, and drops RoPE scaling.
Settings and their defaults are llama.cpp's, so that both engines run the same network.
"""

from pathlib import Path
from typing import Any

import gguf
import numpy as np
import torch
import transformers
from accelerate import init_empty_weights
from torch import Tensor
from transformers.integrations.gguf import dequant

from dyadlab.engines.llamacpp.gguf_header import Header

ARCHITECTURES = ("llama", "qwen2", "granite", "gemma2")
_ROWS_AT_ONCE = 24_576  # whole heads of any usual size, and a sixth of a large vocabulary
_ROPE_DIVISORS = "rope_freqs.weight"  # how llama.cpp stores Llama 3's scaling
_ROPE_SCALING = ("type", "factor", "original_context_length", "finetuned")
_MODULES = {
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
    "blk": "model.layers",
    "attn_norm": "input_layernorm",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "ffn_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
}
_GEMMA_MODULES = _MODULES | {
    "post_attention_norm": "post_attention_layernorm",
    "ffn_norm": "pre_feedforward_layernorm",
    "post_ffw_norm": "post_feedforward_layernorm",
}


def read_network(
    path: Path, header: Header, device: torch.device, dtype: torch.dtype
) -> tuple[Any, list[str]]:
    """Return the network and the parameters that the file lacks, or raise ValueError.

    On the device "meta" no weights are read.
    """
    config = _config(header)
    with init_empty_weights(include_buffers=False):
        network = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    # Allocated first: between the temporaries they would leave gigabytes of gaps.
    tensors = {
        name: torch.empty(stored.rows, stored.columns, dtype=dtype, device=device)
        for name, stored in header.tensors.items()
        if name != _ROPE_DIVISORS
    }
    if device.type != "meta":
        _read_weights(path, header, network, tensors, device)
    modules = _GEMMA_MODULES if header.architecture == "gemma2" else _MODULES
    state = {
        ".".join(modules.get(part, part) for part in name.split(".")): values.squeeze(0)
        for name, values in tensors.items()
    }
    if unused := network.load_state_dict(state, strict=False, assign=True).unexpected_keys:
        raise ValueError(f"It would ignore the tensor {unused[0]}.")
    network.tie_weights()
    # A tied parameter is listed once, under the embedding's name.
    return network, [name for name, _ in network.named_parameters() if name not in state]


def _read_weights(
    path: Path, header: Header, network: Any, tensors: dict[str, Tensor], device: torch.device
) -> None:
    config = network.config
    file = np.memmap(path, np.uint8, mode="r")
    for name, stored in header.tensors.items():
        data = file[stored.start : stored.end].reshape(stored.rows, -1)
        if name == _ROPE_DIVISORS:
            network.model.rotary_emb.inv_freq /= _dequantize(data, stored.kind, device)[0].cpu()
            continue
        for first in range(0, stored.rows, _ROWS_AT_ONCE):
            values = _dequantize(data[first : first + _ROWS_AT_ONCE], stored.kind, device)
            tensors[name][first : first + len(values)] = _as_in_transformers(name, values, config)


def _dequantize(data: np.ndarray, kind: int, device: torch.device) -> Tensor:
    """Turn rows of bytes into rows of float32."""
    if kind not in dequant.GGML_BLOCK:
        return torch.tensor(gguf.dequantize(data, gguf.GGMLQuantizationType(kind)), device=device)
    values: Tensor = dequant.dequantize(torch.tensor(data, device=device), kind)
    return values.view(len(data), -1)


def _as_in_transformers(name: str, values: Tensor, config: Any) -> Tensor:
    """Undo what llama.cpp's converter did."""
    module = name.split(".")[-2]
    if config.model_type == "gemma2" and module.endswith("norm"):
        return values - 1
    if config.model_type in ("llama", "granite") and module in ("attn_q", "attn_k"):
        # There RoPE turns neighbours; here it turns one half of a head against the other.
        columns = values.shape[1] if name.endswith("weight") else 1
        pairs = values.reshape(-1, config.head_dim // 2, 2, columns)
        return pairs.transpose(1, 2).reshape(values.shape)
    return values


def _config(header: Header) -> Any:
    settings, tensors = header.settings, header.tensors
    width, heads = settings["embedding_length"], settings["attention.head_count"]
    head = settings.get("attention.key_length", width // heads)
    if settings.get("rope.dimension_count", head) != head:
        raise ValueError("Its RoPE turns only a part of each head.")
    options = {
        "vocab_size": tensors["token_embd.weight"].rows,
        "tie_word_embeddings": "output.weight" not in tensors,
        "max_position_embeddings": settings["context_length"],
        "num_hidden_layers": header.depth,
        "hidden_size": width,
        "intermediate_size": settings["feed_forward_length"],
        "num_attention_heads": heads,
        "num_key_value_heads": settings.get("attention.head_count_kv", heads),
        "head_dim": head,
        "rms_norm_eps": settings["attention.layer_norm_rms_epsilon"],
        "rope_parameters": _rope(settings),
        "attention_bias": "blk.0.attn_q.bias" in tensors,
        "mlp_bias": "blk.0.ffn_up.bias" in tensors,
    }
    if header.architecture == "gemma2":
        options |= {
            "sliding_window": settings.get("attention.sliding_window", 4096),
            "attn_logit_softcapping": settings.get("attn_logit_softcapping", 50.0),
            "final_logit_softcapping": settings.get("final_logit_softcapping", 30.0),
            "query_pre_attn_scalar": width // heads if header.depth == 46 else head,  # 27B
        }
    if header.architecture == "granite":
        if not settings.get("rope.scaling.finetuned", True):
            raise ValueError("It is a Granite without RoPE.")
        options |= {
            "logits_scaling": settings["logit_scale"],
            "residual_multiplier": settings.get("residual_scale") or 1.0,
            "embedding_multiplier": settings.get("embedding_scale") or 1.0,
            "attention_multiplier": settings.get("attention.scale") or head**-0.5,
        }
    return transformers.AutoConfig.for_model(header.architecture, **options)


def _rope(settings: dict[str, Any]) -> dict[str, Any]:
    prefix = "rope.scaling."
    scaling = {k.removeprefix(prefix): v for k, v in settings.items() if k.startswith(prefix)}
    kind = scaling.get("type", "linear")
    factor = scaling.get("factor", settings.get("rope.scale_linear")) or 1.0
    if kind not in ("none", "linear", "yarn") or scaling.keys() - _ROPE_SCALING:
        raise ValueError("It would drop this file's RoPE scaling.")
    rope = {"rope_type": "default", "rope_theta": settings.get("rope.freq_base", 10_000.0)}
    if kind != "none" and factor != 1:
        rope |= {"rope_type": kind, "factor": factor}
    if rope["rope_type"] == "yarn":
        trained = scaling.get("original_context_length", settings["context_length"])
        rope["original_max_position_embeddings"] = trained
    return rope
