"""The top-k kernel against NumPy's sort, in Triton's interpreter. The logits are synthetic."""

import numpy as np
import pytest
import torch
from support.running import in_tritons_interpreter

from dyadlab.engines.pytorch.fast import kernel_check
from dyadlab.engines.pytorch.fast.top_k import fused_top_k


def awkward_logits(size):
    rng = np.random.default_rng(size)
    logits = rng.normal(0, 3, (6, size)).astype(np.float32)
    logits[0] = logits[0].round()  # ties
    logits[1, 5::2048] += 30  # the likeliest fold into one column
    logits[2] = -abs(logits[2])
    logits[2, [9, 4, size - 1]] = 0.0, -0.0, -0.0  # which are equal
    logits[3, 3:] = -np.inf
    logits[4, size // 2], logits[5, size - 1] = np.nan, -np.nan
    return logits


def check(size, k):
    logits = awkward_logits(size)
    merits = np.where(np.isnan(logits), np.inf, logits)
    expected = np.argsort(-merits, kind="stable")[:, :k]
    values, tokens = fused_top_k(torch.tensor(logits), k)
    assert tokens.tolist() == expected.tolist()
    found = torch.where(values.isnan(), torch.inf, values)
    assert found.tolist() == np.take_along_axis(merits, expected, 1).tolist()


@pytest.mark.slow
def test_it_ranks_as_a_stable_sort_does_and_hides_no_nan():
    in_tritons_interpreter(__file__)  # which raises if a `check` fails


def test_a_kernel_that_breaks_ties_otherwise_is_refused(monkeypatch):
    def last_first(logits, k):
        values, tokens = logits.flip(1).sort(descending=True, stable=True)
        return values[:, :k], logits.shape[1] - 1 - tokens[:, :k]

    monkeypatch.setattr(kernel_check, "fused_top_k", last_first)
    with pytest.raises(ArithmeticError, match="top-k is wrong"):
        kernel_check.check_top_k(1000, "cpu")


if __name__ == "__main__":
    for case in [(20, 20), (2048, 1), (2049, 40), (49_159, 40), (5000, 500)]:
        check(*case)
    kernel_check.check_top_k(5000, "cpu")
