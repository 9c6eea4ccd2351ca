"""Intervals, verdicts and conclusions on synthetic data with a known truth."""

import null_simulation as null
import numpy as np
import pytest
import scipy
from null_simulation import Kind

from dyadlab.analysis.tables.audit import conclusion


def by_chance(share, runs):
    """The most that a true share would give in all but one of a thousand tries."""
    return scipy.stats.binom.ppf(0.999, runs, share) / runs


@pytest.mark.parametrize(
    ("dyads", "runs"), [(4, 60), pytest.param(20, 150, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", null.CASES)
def test_intervals_hold_the_truth_and_tests_their_level(name, dyads, runs):
    shares = null.simulate(null.CASES[name], dyads, runs)
    assert 1 - shares["holds"] <= by_chance(0.07, runs)
    if shares["is_null"]:
        assert shares["passes"] <= by_chance(0.065, runs)


def test_an_interval_excludes_zero_just_where_its_test_passes():
    runs = null.effect(null.SPLIT, null.SPLIT, 6, 300, np.random.default_rng(0))
    assert runs["passes"].any()
    assert runs["passes"].equals(~runs["holds"], check_names=False)


def test_a_large_effect_is_found_on_six_dyads():
    assert null.simulate(null.CASES["An effect: near 1 against near 0"], 6, 50)["passes"] > 0.9


@pytest.mark.parametrize(
    ("baseline", "variant", "expected"),
    [(0.4, 0.4, "survives"), (0.4, -0.4, "reversed"), (0, 0.4, "appears"), (0.4, 0, "vanishes")],
)
def test_each_conclusion_is_found_where_it_is_planted(baseline, variant, expected):
    arms = ((Kind((0.5 + size / 2,)), Kind((0.5 - size / 2,))) for size in (baseline, variant))
    table = null.audit_tables(*arms, 20, 10, np.random.default_rng(0))["audit"]
    assert (table.filter(null.IS_CELL)["conclusion"] == expected).sum() >= 8


def test_one_effect_that_passes_concludes_nothing_unless_the_two_differ():
    assert conclusion("stabilizing", "inconclusive", "inconclusive") == "inconclusive"
    assert conclusion("inconclusive", "stabilizing", "inconclusive") == "inconclusive"
    assert conclusion("inconclusive", "inconclusive", "positive") == "inconclusive"


def test_a_larger_effect_that_fails_its_test_has_not_vanished():
    assert conclusion("inconclusive", "stabilizing", "positive") == "inconclusive"
    assert conclusion("stabilizing", "inconclusive", "negative") == "inconclusive"
    assert conclusion("inconclusive", "destabilizing", "positive") == "vanishes"
    assert conclusion("negative", "inconclusive", "negative") == "appears"
