"""The attention kernels against plain attention in float32, on the head shapes of real models."""

import re
from collections import defaultdict

import numpy as np
import pytest
import torch
import triton
from support.engines import ask
from support.running import in_tritons_interpreter
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from dyadlab.engines.local.backend import Feed
from dyadlab.engines.memory import Machine
from dyadlab.engines.pytorch.fast import flash_attention, kernel_check
from dyadlab.engines.pytorch.pack import Pack
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS
from dyadlab.engines.pytorch.paged_cache import PagedCache, PageFormat
from dyadlab.models.opening import transformers_engine
from dyadlab.study.config import Settings

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

# Heads, heads of keys, head size, whether a window slides, and the soft cap.
SHAPES = {
    "qwen2.5-7b": (28, 4, 128, False, None),
    "falcon3-7b": (12, 4, 256, False, None),
    "granite3.3-8b": (32, 8, 128, False, None),
    "gemma2-9b, with a tighter cap": (16, 8, 256, True, 2.0),
    "smollm2-135m": (9, 3, 64, False, None),
    "smollm2-1.7b": (32, 32, 64, False, None),
}


@needs_gpu
@pytest.mark.parametrize("shape", SHAPES)
def test_it_gives_and_caches_what_plain_attention_does(shape):
    assert kernel_check.check_attention(*SHAPES[shape]) < 0.007


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(3, 1, 128, False, None), (2, 2, 256, True, 2.0)])
def test_so_it_does_in_tritons_interpreter(shape):
    """That needs no GPU, but has no bfloat16."""
    code = f"""
import torch
from dyadlab.engines.pytorch.fast.kernel_check import check_attention
print(check_attention(*{shape}, "cpu", torch.float16))
"""
    assert float(in_tritons_interpreter("-c", code)) < 0.001


def compiled(monkeypatch, capability, tokens, heads, kv_heads, size, slides, cap):
    """The kernel as it would be launched on a feed of `tokens`. Compiling needs no GPU."""
    name, options = "attend_step" if tokens == 1 else "attend_prompt", {}
    kernel = getattr(flash_attention, name)
    launchers = defaultdict(lambda: lambda *_, **given: options.update(given))
    monkeypatch.setattr(flash_attention, name, launchers)
    format = PageFormat(1, kv_heads, size, torch.bfloat16, torch.device("cpu"), True)
    cache = PagedCache(format, pages=1, slots=1, capacity=PAGE_TOKENS)
    pack = Pack([Feed(0, 0, np.zeros(tokens, int))], cache, True)
    projected = torch.empty(tokens, heads + 2 * kv_heads, size)
    flash_attention.flash_attention(pack, 0, projected, 1.0, 100 if slides else None, cap)
    constants = {name: options.pop(name) for name in kernel.arg_names if name.isupper()}
    pointers = ["*bf16", "*bf16", "*i8", "*fp32", "*bf16", "*i64", "*i64"]
    types = [*pointers, "i32", "fp32", "i32"] + ["constexpr"] * len(constants)
    aligned = {(index,): [["tt.divisibility", 16]] for index in range(len(pointers))}
    source = ASTSource(kernel, dict(zip(kernel.arg_names, types, strict=True)), constants, aligned)
    return triton.compile(source, GPUTarget("cuda", capability, 32), options)


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_no_tile_is_refilled_while_a_product_reads_it(monkeypatch, shape):
    """An H100 goes on to load the next tile before a product ends, so each needs two buffers.

    With one the result is almost always right, so no comparison of results would show it.
    """
    code = compiled(monkeypatch, 90, 2, *SHAPES[shape]).asm["ttgir"]
    buffers = re.findall(r"local_alloc : \(\) -> !ttg.memdesc<(\d+)x\d+x\d+xbf16", code)
    assert len(buffers) == 3  # cached keys, and new keys and values
    assert min(map(int, buffers)) >= 2
    # Cached values are widened into a single buffer, so there each product is waited for.
    cached_loop = code.split("scf.for")[1].split("scf.yield")[0]
    steps = re.findall(r"warp_group_dot |warp_group_dot_wait .*pendings = 0", cached_loop)
    assert ["wait" in step for step in steps] == [False, True, False, True]


@pytest.mark.slow
@pytest.mark.parametrize("tokens", [1, 2])
@pytest.mark.parametrize("shape", ["qwen2.5-7b", "falcon3-7b"])
def test_its_tiles_fit_the_shared_memory_of_a_small_gpu(monkeypatch, shape, tokens):
    """An A10 or an RTX 3090 gives a program 99 KiB."""
    assert compiled(monkeypatch, 86, tokens, *SHAPES[shape]).metadata.shared <= 99 * 1024


@needs_gpu
def test_a_kernel_that_is_wrong_is_never_used(tiny, monkeypatch):
    fast = transformers_engine("tiny", tiny["gemma"], Settings(), Machine())
    right = kernel_check.flash_attention
    monkeypatch.setattr(kernel_check, "flash_attention", lambda *inputs: 1.02 * right(*inputs))
    plain = transformers_engine("tiny", tiny["gemma"], Settings(), Machine())
    assert "plain path: the fast one failed to start" in plain.provenance()["build"]
    assert "flash attention is wrong on prompts" in plain.provenance()["build"]
    requests = [ask("Choose one short message. " * n, n) for n in (1, 8, 20)]
    for ours, theirs in zip(plain.score(requests), fast.score(requests), strict=True):
        assert ours.logits == pytest.approx(theirs.logits, abs=0.12)
