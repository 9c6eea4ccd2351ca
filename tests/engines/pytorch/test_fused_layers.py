"""A fused block against Transformers' own, in Triton's interpreter. Weights are random."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.tiny_models import DEPTH, FAMILIES, WIDTH

from dyadlab.engines.llamacpp.gguf_header import read_header
from dyadlab.engines.local.backend import Feed
from dyadlab.engines.pytorch.fast.fused_layers import fuse
from dyadlab.engines.pytorch.gguf_network import read_network
from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS
from dyadlab.engines.pytorch.paged_cache import PagedCache, PageFormat

TOKENS = 9
PASSES = [slice(0, 6), slice(6, 8), slice(8, 9)]  # a prompt, one that continues it, and a step


@torch.inference_mode()
def gaps(path):
    """Each pass's largest error, as a share of the largest number that it should give."""
    network = read_network(path, read_header(path), torch.device("cpu"), torch.float32)[0]
    network.set_attn_implementation("eager")
    base = network.model
    embedded = torch.randn(1, TOKENS, WIDTH, generator=torch.Generator().manual_seed(0))

    def run(tokens, **options):
        hidden = embedded[:, tokens]
        rope = base.rotary_emb(hidden, torch.arange(TOKENS)[None, tokens])
        for layer, block in enumerate(base.layers):
            if layer == 2:  # an edit, after which the norm that the last block left no longer holds
                hidden = hidden + 1
            hidden = block(hidden, position_embeddings=rope, **options)
        return base.norm(hidden)

    expected = run(
        slice(None), attention_mask=torch.full((1, 1, TOKENS, TOKENS), -torch.inf).triu(1)
    )
    fuse(base)
    format = PageFormat(DEPTH, 1, network.config.head_dim, embedded.dtype, embedded.device, True)
    cache = PagedCache(format, pages=1, slots=1, capacity=PAGE_TOKENS)
    for tokens in PASSES:
        feeds = [Feed(0, tokens.start, np.zeros(TOKENS, np.int32)[tokens])]
        cache.prepare(feeds, keep=True)
        found = run(tokens, dyadlab_pack=Pack(feeds, cache, keep=True))
        yield float((found - expected[:, tokens]).abs().max() / expected.abs().max())


@pytest.mark.slow
def test_it_computes_what_the_original_block_does_in_each_architecture(tiny):
    """In a process of its own, since Triton chooses its interpreter on import."""
    command = [sys.executable, __file__, *tiny.values()]
    env = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    found = np.loadtxt(subprocess.check_output(command, env=env).splitlines())
    assert found.shape == (len(FAMILIES), len(PASSES))
    assert found[:, 0].max() < 1e-5
    assert found[:, 1:].max() < 0.01  # these read cached values, which have 8 bits


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(*gaps(Path(path)))
