"""Fused blocks against Transformers' own, in Triton's interpreter. Weights are random."""

import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from support.running import in_tritons_interpreter
from support.tiny_models import DEPTH, FAMILIES, WIDTH

from dyadlab.engines.interventions import add
from dyadlab.engines.local.backend import Feed
from dyadlab.engines.memory import Machine
from dyadlab.engines.pytorch import backend, loading
from dyadlab.engines.pytorch.fast.fused_layers import fuse

TOKENS = np.random.default_rng(0).integers(200, size=70)  # over a page, and over Gemma's window
DIRECTION = np.random.default_rng(1).normal(0, 0.2, WIDTH).astype(np.float32)


def backend_for(path, fused):
    with patch.object(loading, "speed_up_products"):
        opened = backend.TorchBackend(path, Machine("cpu"))
    if fused:
        network = opened.network
        fuse(network.model.base_model)
        network.why_plain = None
        network.page_format = network.page_format._replace(eight_bit_values=True)
    with patch.object(backend, "StepGraphs", return_value=None):
        opened.allocate(3, 128, expected=128)
    return opened


def passes(opened):
    """Yield the logits of a whole prompt, of forks from a cached one, and of edited tokens."""
    yield from opened.extend([Feed(0, 0, TOKENS)], read=True)
    opened.truncate(0, 60)
    list(opened.extend([Feed(0, 60, TOKENS[60:])], read=False))
    opened.copy(0, 1, 66)
    opened.copy(0, 2, 69)
    yield from opened.extend([Feed(1, 66, TOKENS[:4]), Feed(2, 69, TOKENS[:1])], read=True)
    # After an edit, the norm that a block left for the next no longer holds.
    edits = [None, add(1, DIRECTION), add(DEPTH, DIRECTION)]
    yield from opened.branch([Feed(0, 70, TOKENS[:1], edit) for edit in edits])


def gaps(path):
    """Each pass's largest error, as a share of its largest logit."""
    for plain, fused in zip(*(passes(backend_for(path, fused)) for fused in (False, True))):
        yield float((fused.values - plain.values).abs().max() / plain.values.abs().max())


@pytest.mark.slow
def test_they_compute_what_the_original_blocks_do_in_each_architecture(tiny):
    found = np.loadtxt(in_tritons_interpreter(__file__, *tiny.values()).splitlines())
    assert found.shape == (len(FAMILIES), 3)
    assert found[:, 0].max() < 1e-5
    assert found[:, 1:].max() < 0.02  # these read cached values, which have 8 bits


if __name__ == "__main__":
    for path in sys.argv[1:]:
        print(*gaps(Path(path)))
