"""Verdicts and conclusions on synthetic data: their level under the null, and planted effects."""

import null_simulation as null
import pytest

from dyadlab.analysis.audit import conclusion

DESIGNS = [(dyads, equal) for dyads in null.SIZES for equal in (True, False)]


def allowed(runs, errors=2.5):
    """The stated 5%, and some standard errors of a share over so many runs."""
    return 0.05 + errors * (0.05 * 0.95 / runs) ** 0.5


def marked(designs):
    return [pytest.param(*d, marks=[pytest.mark.slow] * (d[0] == 100)) for d in designs]


@pytest.mark.parametrize(("dyads", "equal"), marked([*DESIGNS, (12, False)]))
def test_effects_hold_their_level_on_every_measure(dyads, equal):
    assert max(null.effects(dyads, equal, runs=200).values()) <= allowed(200, errors=3)  # of 14


@pytest.mark.parametrize("dyads", [4, 20, pytest.param(100, marks=pytest.mark.slow)])
def test_effects_hold_their_level_between_fixed_and_random_endings(dyads):
    assert max(null.random_endings(dyads, runs=200).values()) <= allowed(200, errors=3)


def test_pooled_effects_hold_their_level_on_unlike_arms():
    assert max(null.effects(4, False, runs=150, cells=3).values()) <= allowed(150, errors=3)


@pytest.mark.parametrize(("dyads", "equal"), marked(DESIGNS))
def test_the_audits_conclusions_hold_their_level(dyads, equal):
    runs = 120 if dyads == 100 else 40
    assert max(null.false_conclusions(dyads, equal, runs).values()) <= allowed(runs)


def test_the_audits_own_verdicts_hold_their_level_on_few_dyads():
    for table in null.audits(4, False, 150, 0, 0):
        assert (table["verdict"] != "inconclusive").mean() <= allowed(150)


@pytest.mark.parametrize("dyads", null.SIZES)
def test_paired_tests_hold_their_level(dyads):
    assert max(null.paired(dyads, runs=400).values()) <= allowed(400)


@pytest.mark.parametrize(
    ("baseline", "variant", "expected"),
    [(0.4, 0.4, "survives"), (0.4, -0.4, "reversed"), (0, 0.4, "appears"), (0.4, 0, "vanishes")],
)
@pytest.mark.parametrize("equal", [True, False])
def test_each_conclusion_is_found_where_it_is_planted(baseline, variant, expected, equal):
    assert (null.audits(20, equal, 10, baseline, variant)[0]["conclusion"] == expected).sum() >= 8


def test_one_effect_that_passes_concludes_nothing_unless_the_two_differ():
    assert conclusion("stabilizing", "inconclusive", "inconclusive") == "inconclusive"
    assert conclusion("inconclusive", "stabilizing", "inconclusive") == "inconclusive"
    assert conclusion("inconclusive", "inconclusive", "positive") == "inconclusive"


def test_a_larger_effect_that_fails_its_test_has_not_vanished():
    assert conclusion("inconclusive", "stabilizing", "positive") == "inconclusive"
    assert conclusion("stabilizing", "inconclusive", "negative") == "inconclusive"
    assert conclusion("inconclusive", "destabilizing", "positive") == "vanishes"
    assert conclusion("negative", "inconclusive", "negative") == "appears"


def test_a_rare_kind_of_dyad_defeats_small_arms_as_the_methods_say():
    assert null.with_rare_dyads(6, runs=200) > 0.2
    assert null.with_rare_dyads(100, runs=200) <= allowed(200)
