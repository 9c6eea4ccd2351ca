"""A fused block against Transformers' own, in Triton's interpreter. Weights are random."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.tiny_models import FAMILIES, WIDTH

from dyadlab.engines.llamacpp.gguf_header import read_header
from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.fast.fused_layers import FusedBlock
from dyadlab.engines.pytorch.gguf_network import read_network
from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS
from dyadlab.engines.pytorch.paged_cache import PagedCache

TOKENS = 9


@torch.inference_mode()
def largest_gap(path):
    network = read_network(path, read_header(path), torch.device("cpu"), torch.float32)[0]
    blocks, config = network.model.layers[:3], network.config
    hidden = torch.randn(1, TOKENS, WIDTH, generator=torch.Generator().manual_seed(0))
    expected, rope = hidden, network.model.rotary_emb(hidden, torch.arange(TOKENS)[None])
    network.set_attn_implementation("eager")
    causal = torch.full((1, 1, TOKENS, TOKENS), -torch.inf).triu(1)
    cache = PagedCache(torch.zeros(3, 2, 1, 1, PAGE_TOKENS, config.head_dim), 1, PAGE_TOKENS)
    pack = Pack([Feed(0, 0, np.zeros(TOKENS, np.int32))], cache, keep=True)
    for layer, (block, following) in enumerate(zip(blocks, [*blocks[1:], None])):
        if layer == 2:  # an edit, after which the norm that the last block left no longer holds
            hidden, expected = hidden + 1, expected + 1
        expected = block(expected, position_embeddings=rope, attention_mask=causal)
        hidden = FusedBlock(block, following, config)(hidden, rope, pack)
    return float((hidden - expected).abs().max())


@pytest.mark.slow
def test_it_computes_what_the_original_block_does_in_each_architecture(tiny):
    """In a process of its own, since Triton chooses its interpreter on import."""
    command = [sys.executable, __file__, *tiny.values()]
    env = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    gaps = subprocess.check_output(command, env=env).split()
    assert list(map(float, gaps)) == pytest.approx([0] * len(FAMILIES), abs=1e-4)


if __name__ == "__main__":
    print(*(largest_gap(Path(path)) for path in sys.argv[1:]))
