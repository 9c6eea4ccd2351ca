"""A Transformers network that takes packs, on the fast path where that is known to work."""

import logging
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor
from torch.nn import functional

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.gguf_network import ARCHITECTURES
from dyadlab.engines.pytorch.logits import TopK, folded_top_k
from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS
from dyadlab.engines.pytorch.paged_cache import PagedCache, PageFormat
from dyadlab.engines.pytorch.plain_attention import PlainAttention
from dyadlab.errors import DyadlabError

ATTENTION = "dyadlab"
_FIXED_ROPE = ("default", "linear", "yarn", "llama3")  # the others change with a chat's length
log = logging.getLogger("dyadlab")


class Network:
    def __init__(self, model: Any) -> None:
        self.model, self.config, self.blocks = model, model.config, model.base_model.layers
        self.head_size = self.blocks[0].self_attn.head_dim
        shape = len(self.blocks), self.config.num_key_value_heads, self.head_size
        self.page_format = PageFormat(*shape, model.dtype, model.device)
        self.top_k: TopK = folded_top_k
        model.lm_head = _Float32Head(model.lm_head)
        self.why_plain = self._unsupported() or self._start_fast_path()
        if self.why_plain:
            log.info("The torch backend takes its plain path: %s.", self.why_plain)
            model.lm_head.to_float32()

    def run(self, pack: Pack) -> None:
        """Make a pass without computing logits."""
        self.model.base_model(**self._inputs(pack))

    def logits(self, pack: Pack, order: list[int] | None = None) -> Tensor:
        """Return the logits after each feed, or after those that `order` picks."""
        at = pack.last if order is None else pack.last[order]
        logits: Tensor = self.model(**self._inputs(pack), logits_to_keep=at).logits[0]
        return logits

    def _inputs(self, pack: Pack) -> dict[str, Any]:
        row = {"input_ids": pack.tokens[None], "position_ids": pack.positions[None]}
        if self.why_plain:
            return row | {"use_cache": False, "dyadlab_attention": PlainAttention(pack)}
        return row | {"use_cache": False, "dyadlab_pack": pack}

    def _unsupported(self) -> str | None:
        """Say why the fast path doesn't cover this network or device, if it doesn't."""
        if self.model.device.type != "cuda":
            return "it runs on the CPU"
        if self.config.model_type not in ARCHITECTURES:
            return f"the fast one doesn't cover the architecture '{self.config.model_type}'"
        if (rope := self.config.rope_parameters["rope_type"]) not in _FIXED_ROPE:
            return f"the fast one doesn't cover the RoPE scaling '{rope}'"
        gemma = self.config.model_type == "gemma2"
        activation = self.config.hidden_activation if gemma else self.config.hidden_act
        if activation != ("gelu_pytorch_tanh" if gemma else "silu"):
            return f"the fast one doesn't cover the activation '{activation}'"
        if self.head_size not in (64, 128, 256):
            return f"the fast one doesn't cover heads of size {self.head_size}"
        if torch.version.hip or torch.cuda.get_device_capability() < (8, 0):
            return "the fast one needs an NVIDIA GPU of compute capability 8.0 or more"
        if torch.__version__ < "2.11":  # torch compares these as versions
            return "the fast one needs torch 2.11 or later"
        return None

    def _start_fast_path(self) -> str | None:
        """Fuse the blocks, if the kernels work on one. Else say why not."""
        base, eight_bit = self.model.base_model, self.page_format._replace(eight_bit_values=True)
        try:
            from dyadlab.engines.pytorch.fast.fused_layers import FusedBlock, fuse
            from dyadlab.engines.pytorch.fast.kernel_check import check_attention, check_top_k
            from dyadlab.engines.pytorch.fast.top_k import fused_top_k

            trial = FusedBlock(self.blocks[0], base.norm, self.config)
            heads = self.config.num_attention_heads, self.config.num_key_value_heads
            # Layers with a sliding window and those without have a kernel each.
            for slides in {bool(getattr(b.self_attn, "sliding_window", 0)) for b in self.blocks}:
                check_attention(*heads, self.head_size, slides, trial.self_attn.cap)
            check_top_k(self.config.vocab_size)
            cache = PagedCache(eight_bit, pages=1, slots=1, capacity=PAGE_TOKENS)
            pack = Pack([Feed(0, 0, np.zeros(1, np.int32))], cache, keep=False)
            hidden = base.embed_tokens(pack.tokens[None])
            rope = base.rotary_emb(hidden, pack.positions[None])
            self.model.lm_head(trial(hidden, position_embeddings=rope, dyadlab_pack=pack))
        except torch.OutOfMemoryError:  # the plain path would need still more
            raise
        except Exception as error:  # Triton fails in many ways, as without a C compiler
            return f"the fast one failed to start ({error!r:.200})"
        del trial
        fuse(base)
        self.page_format, self.top_k = eight_bit, fused_top_k
        return None


def _attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, _mask: Any, **options: Any
) -> tuple[Tensor, None]:
    if options.get("s_aux") is not None:
        raise DyadlabError("The torch backend doesn't support models with attention sinks.")
    query, key, value = (x[0].transpose(0, 1).contiguous() for x in (query, key, value))
    scale = options.get("scaling") or query.shape[-1] ** -0.5
    window, cap = options.get("sliding_window"), options.get("softcap")
    mixed = options["dyadlab_attention"](module.layer_idx, query, key, value, scale, window, cap)
    return mixed[None], None


transformers.AttentionInterface.register(ATTENTION, _attend)


class _Float32Head(torch.nn.Module):
    """Logits in float32: bfloat16 would round them to eighths."""

    def __init__(self, head: torch.nn.Linear) -> None:
        super().__init__()
        self.weight = head.weight.data
        self.bias = None if head.bias is None else head.bias.data.float()

    def to_float32(self) -> None:
        """Widen the weights, for devices that can't sum a product of bfloat16 into float32."""
        self.weight = self.weight.float()

    def forward(self, hidden: Tensor) -> Tensor:
        if self.weight.dtype == torch.float32:
            return functional.linear(hidden.float(), self.weight, self.bias)
        # No architecture of the fast path has a bias here.
        return torch.mm(hidden[0], self.weight.T, out_dtype=torch.float32)[None]
