import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from dyadlab.engines.base import Place
from dyadlab.engines.llamacpp.logits import NumpyLogits
from dyadlab.engines.local.sampler import NO_TOKEN, distributions, sample
from dyadlab.engines.pytorch.fast.top_k import fused_top_k
from dyadlab.engines.pytorch.logits import TorchLogits
from dyadlab.study.config import Sampler

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WRAPS = {
    "numpy": lambda rows: NumpyLogits(rows.copy()),
    "torch": lambda rows: TorchLogits(torch.tensor(rows).to(DEVICE)),
}
if DEVICE == "cuda":
    WRAPS["fused"] = lambda rows: TorchLogits(torch.tensor(rows).cuda(), fused_top_k)
on_each_backend = pytest.mark.parametrize("wrap", WRAPS.values(), ids=WRAPS)


def one_by_one(logits, history, sampler):
    """Ollama's steps, written out for one row."""
    logits = dict(enumerate(logits.tolist()))
    for token in set(history[::-1][: sampler.repeat_last_n].tolist()):
        logits[token] *= 1 / sampler.repeat_penalty if logits[token] > 0 else sampler.repeat_penalty
    ranked = sorted(logits, key=logits.get, reverse=True)[: sampler.top_k or None]
    total, so_far, kept = sum(math.exp(logits[token]) for token in ranked), 0, []
    for token in ranked:
        if so_far < sampler.top_p and math.exp(logits[token] - logits[ranked[0]]) >= sampler.min_p:
            kept.append(token)
        so_far += math.exp(logits[token]) / total
    weights = {token: math.exp(logits[token] / sampler.temperature) for token in kept}
    return {token: weight / sum(weights.values()) for token, weight in weights.items()}


@on_each_backend
@given(
    st.integers(0, 99),
    st.sampled_from([7, 300, 4096, 4099]),
    st.builds(
        Sampler,
        temperature=st.sampled_from([0.3, 0.8, 2]),
        top_k=st.sampled_from([0, 1, 5, 40]),
        top_p=st.sampled_from([0.5, 0.9, 1]),
        min_p=st.sampled_from([0, 0.05]),
        repeat_penalty=st.sampled_from([1, 1.1, 2]),
        repeat_last_n=st.sampled_from([0, 3, 64]),
    ),
)
def test_a_batch_is_sampled_as_each_row_would_be(wrap, seed, size, sampler):
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (3, size)).astype(np.float32)
    logits[0, -1] = 12  # in the remainder that doesn't fold
    histories = [rng.choice(np.argsort(row)[-30:], 80).astype(np.int32) for row in logits]
    tokens, cumulative = distributions(wrap(logits), histories, sampler)
    for row in range(3):
        expected = one_by_one(logits[row], histories[row], sampler)
        chances = dict(zip(tokens[row].tolist(), np.diff(cumulative[row].tolist(), prepend=0)))
        assert [chances[token] for token in expected] == pytest.approx(
            list(expected.values()), abs=1e-5
        )
        assert sum(chances[token] for token in expected) == pytest.approx(1)


@on_each_backend
def test_a_draw_picks_the_token_whose_share_it_falls_in(wrap):
    """Likeliest first, and equals in the order of their numbers."""
    logits = wrap(np.log([[0.25, 0.5, 0.25], [0.1, 0.2, 0.7]]).astype(np.float32))
    rows, draws = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0.49, 0.51, 0.76, 0.69, 0.95])
    picked = sample(logits, [], Sampler(temperature=1, top_p=1, repeat_penalty=1), rows, draws)
    assert picked.read().tolist() == picked.tokens.tolist() == [1, 1, 0, 2, 2, 0]


@on_each_backend
@pytest.mark.parametrize("size", [49_159, 152_064])
def test_a_whole_vocabulary_is_ranked_as_a_plain_sort_ranks_it(wrap, size):
    rng = np.random.default_rng(size)
    logits = rng.normal(0, 3, (4, size)).astype(np.float32)
    logits[0, rng.choice(size, 9)] = logits[0, -1] = 20  # ties
    logits[1, 5 :: size // 64] += 30  # the likeliest all fold into one column
    expected = np.argsort(-logits, kind="stable")[:, :40]
    tokens, values = wrap(logits).top(40)
    assert tokens.tolist() == expected.tolist()
    assert values.tolist() == np.take_along_axis(logits, expected, 1).tolist()


@on_each_backend
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("damage", [np.nan, -np.nan, np.inf])
def test_one_logit_that_is_not_a_number_draws_no_token(wrap, damage):
    logits = np.random.default_rng(0).normal(0, 3, (2, 49_159)).astype(np.float32)
    logits[0, 777] = logits[1, -1] = damage
    drawn = sample(wrap(logits), [], Sampler(repeat_penalty=1), np.arange(2), np.zeros(2))
    assert drawn.read().tolist() == [NO_TOKEN] * 2


@on_each_backend
def test_labels_are_read_with_their_mass_and_whether_they_are_among_the_top_20(wrap):
    logits = np.random.default_rng(0).normal(0, 3, (3, 1024)).astype(np.float32)
    ranked, rows = np.argsort(-logits), np.array([2, 2, 0])
    pairs = np.array([ranked[2, [0, 19]], ranked[2, [20, 1]], ranked[0, [4, 3]]])
    raw, log_total, censored = wrap(logits).labels(rows, pairs)
    assert np.array_equal(raw, logits[rows[:, None], pairs])
    assert log_total == pytest.approx(special.logsumexp(logits, 1)[rows], rel=1e-6)
    assert censored.tolist() == [[False, False], [True, False], [False, False]]


@on_each_backend
def test_temperature_zero_takes_the_likeliest(wrap):
    tokens, cumulative = distributions(
        wrap(np.array([[1, 3, 2]], np.float32)), [], Sampler(temperature=0)
    )
    assert (tokens.tolist(), cumulative.tolist()) == ([[1]], [[1.0]])


def test_draws_are_uniform_and_depend_on_every_part_of_their_place():
    place = Place("0/cell", 1, 0, 2, "action")
    changes = {"stream": "1/cell", "dyad": 2, "seat": 1, "round": 3, "phase": "message"}
    draws = {
        place.draw(),
        place.draw(1),
        *(place._replace(**{k: v}).draw() for k, v in changes.items()),
    }
    assert len(draws) == 7
    assert (
        stats.kstest([place._replace(dyad=n).draw() for n in range(5000)], "uniform").pvalue > 0.01
    )
