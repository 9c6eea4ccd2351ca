"""The behavioural analysis against SciPy, cases worked by hand, and simulated Markov players."""

from itertools import pairwise, permutations

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.synthetic import markov_turns, with_pseudo_dyads, written

from dyadlab import compute_effects
from dyadlab.analysis.inference.estimates import Estimator, Quantity, estimate
from dyadlab.analysis.inference.samples import Sample
from dyadlab.analysis.inference.welch import prediction
from dyadlab.analysis.tables.behaviour import analyze_behaviour
from dyadlab.study.config import Analysis

QUICK = Estimator(Analysis(resamples=500))


def cells(effects):
    return effects.filter(pl.col(axis) != "all" for axis in ("model", "game", "context"))


def test_excess_switching_is_zero_over_all_orders_of_each_agents_own_choices():
    orders = zip(set(permutations("AAAB")), set(permutations("ABBB")))
    dyads = [f"{''.join(first)}/{''.join(second)}" for first, second in orders]
    levels = analyze_behaviour([written("silent", *dyads)], QUICK)["levels"]
    assert cells(levels).filter(measure="excess_switching")["value"].item() == pytest.approx(0)


def test_a_case_worked_by_hand():
    turns = pl.concat(
        [
            written("silent", "AABAB/ABABA", "ABABA/ABABA"),
            written("talk", "AAAAA/AAAAB", "AAAAA/AAAAA"),
        ]
    )
    tables = analyze_behaviour([turns], QUICK)
    assert tables["arms"]["switching"].to_list() == [(7 / 8 + 1) / 2, 1 / 16]
    assert cells(tables["effects"])["effect"].item() == pytest.approx(14 / 16)
    outcomes = dict(cells(tables["outcomes"]).select("measure", "silent").iter_rows())
    expected = {
        "rate_a": 0.6,
        "rate_aa": 0.4,
        "payoff": None,
        "excess_switching": 15 / 16 - 2 * 3 * 2 / (5 * 4),
    }
    assert {name: outcomes[name] for name in expected} == pytest.approx(expected)
    cycling = cells(tables["cycling"]).filter(treatment="silent").row(0, named=True)
    assert [cycling[k] for k in ("always_switch", "in_phase", "out_of_phase")] == [0.75, 0.5, 0]
    assert cycling["period_two"] == pytest.approx((2 / 3 + 3) / 4)
    pairs = [(x == "A", y == "A") for s in ("AABAB", *["ABABA"] * 3) for x, y in pairwise(s)]
    assert cycling["autocorrelation"] == pytest.approx(np.corrcoef(np.array(pairs).T)[0, 1])


def test_a_gap_is_not_a_transition():
    turns = written("silent", "AABBA/AAAAA").filter((pl.col("round") != 3) | (pl.col("seat") == 1))
    assert analyze_behaviour([turns], QUICK)["arms"]["switching"].item() == (1 / 2 + 0) / 2


def test_only_the_models_own_seats_count():
    turns = written("silent", "AAAAA/ABABA").with_columns(
        player=pl.when(seat=0).then("model").otherwise(pl.lit("alternator"))
    )
    assert analyze_behaviour([turns], QUICK)["arms"]["switching"].item() == 0


def difference(first, second, test="welch"):
    estimator = Estimator(Analysis(test=test, resamples=40_000))
    samples = Sample(np.ravel(first)), Sample(np.ravel(second))
    one, other = (estimator.means({"m": sample}, key)["m"] for key, sample in enumerate(samples))
    quantity = one.minus(other)
    quantity.permutations = estimator.permutations({"m": samples}, "key").get("m")
    return estimate(quantity)


SHARES = st.lists(st.integers(0, 18).map(lambda count: count / 18), min_size=2, max_size=12)


@given(SHARES, SHARES)
def test_the_default_test_is_scipys_welch_on_arms_with_pseudo_dyads(first, second):
    arms = (*with_pseudo_dyads(first, 0.25), *with_pseudo_dyads(second, 0.25))
    ours = difference(first, second)
    assert ours.p == pytest.approx(stats.ttest_ind_from_stats(*arms, equal_var=False).pvalue)
    assert ours.effect == pytest.approx(np.mean(first) - np.mean(second))
    assert -1 <= ours.ci_low <= ours.effect <= ours.ci_high <= 1
    assert (ours.ci_low > 0 or ours.ci_high < 0) == (ours.p < 0.05)


def test_a_constant_arm_has_an_interval_of_some_width():
    mean, deviation, size = with_pseudo_dyads([1] * 6, 0.5)
    low = stats.t.interval(0.95, size - 1, mean, deviation / size**0.5)[0]
    assert estimate(Quantity.mean_of(Sample(np.ones(6))))[:3] == pytest.approx((1, low, 1))


def test_a_prediction_is_the_t_test_of_one_value_against_a_sample():
    others = np.random.default_rng(0).normal(size=8)
    assert prediction(2.5, others).p == pytest.approx(stats.ttest_ind([2.5], others).pvalue)


def studentized(first, second, **options):
    """Our test in SciPy's terms."""

    def welch(x, y, axis=0):
        return stats.ttest_ind(x, y, axis=axis, equal_var=False)

    permuted = stats.permutation_test(
        (first, second), lambda x, y, axis: welch(x, y, axis).statistic, **options
    )
    return max(permuted.pvalue, welch(first, second).pvalue)


@pytest.mark.parametrize(("sizes", "seed"), [((4, 12), 0), ((4, 12), 1), ((9, 5), 2), ((6, 6), 3)])
def test_on_small_unlike_arms_the_test_is_scipys(sizes, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(2, 2, (sizes[0], 1)), rng.normal(0, 0.5, (sizes[1], 1))
    ours = difference(a, b, "permutation").p
    assert ours == pytest.approx(studentized(a[:, 0], b[:, 0], n_resamples=np.inf), abs=0.008)


def test_a_ratio_of_totals_gets_the_jackknifes_variance():
    rng = np.random.default_rng(0)
    values, rounds = rng.beta(2, 5, 30), rng.geometric(0.3, 30).astype(float)
    left_out = (values @ rounds - values * rounds) / (rounds.sum() - rounds)
    mean = Sample(values, weights=rounds).mean
    assert mean.value == pytest.approx(np.average(values, weights=rounds))
    assert mean.variance == pytest.approx(29 * left_out.var(), rel=0.01)


def test_the_bootstrap_and_permutations_agree_with_scipy():
    rng = np.random.default_rng(0)
    a, b = rng.beta(2, 3, 40), rng.beta(2, 4, 25)

    def gap(x, y, axis):
        return x.mean(axis) - y.mean(axis)

    options = {"n_resamples": 40_000, "rng": rng}
    theirs = stats.bootstrap((a, b), gap, method="percentile", **options).confidence_interval
    assert difference(a, b, "bootstrap")[1:3] == pytest.approx(theirs, abs=0.003)
    permuted = difference(a, b, "permutation").p
    assert permuted == pytest.approx(studentized(a, b, **options), abs=0.012)
    paired, estimator = a[:12] - b[:12], Estimator(Analysis(test="permutation", resamples=40_000))
    flipped = stats.permutation_test((paired,), np.mean, permutation_type="samples")
    ours = estimate(estimator.paired({"m": Sample(paired, (-1, 1))}, "key")["m"])
    assert ours.p == pytest.approx(flipped.pvalue, abs=0.012)


@pytest.mark.parametrize("test", ["welch", "permutation", "bootstrap"])
def test_rounding_error_is_no_effect(test):
    dyad = "ABABABABBB/ABABABAAAA"  # 13/18
    turns = pl.concat([written("silent", *[dyad] * 100), written("talk", *[dyad] * 99)])
    effects = compute_effects(turns, test=test, resamples=2000)
    assert set(effects.select("effect", "verdict").rows()) == {(0, "inconclusive")}
    assert effects["p"].min() > 0.99


@pytest.mark.parametrize("test", ["welch", "bootstrap"])
def test_coverage_and_false_discoveries_on_markov_players(test):
    covered, false_shares, found = [], [], 0
    for seed in range(30):
        planted = {f"c{n}": 0.2 * (n < 5) for n in range(20)}
        rates = {
            ("m", "g", c, t): 0.5 - effect * (t == "talk")
            for c, effect in planted.items()
            for t in ("silent", "talk")
        }
        effects = cells(
            compute_effects(markov_turns(rates, 50, seed=seed), resamples=1000, test=test)
        )
        truth = effects["context"].replace_strict(planted)
        covered += ((effects["ci_low"] <= truth) & (truth <= effects["ci_high"])).to_list()
        claimed = truth.filter(effects["verdict"] != "inconclusive")
        false_shares.append((claimed == 0).mean())
        found += (claimed > 0).sum()
        assert effects["q"].to_list() == pytest.approx(stats.false_discovery_control(effects["p"]))
    assert 0.92 < np.mean(covered) < 0.985
    assert np.mean(false_shares) < 0.075  # 0.05 and two standard errors
    assert found == 150


def test_cells_weigh_equally_and_one_without_data_stays_out():
    turns = pl.concat(
        [
            written("silent", *["ABA/ABA"] * 9, context="big"),
            written("talk", *["AAA/AAA"] * 9, context="big"),
            written("silent", *["AAA/AAA"] * 2, context="small"),
            written("talk", *["AAA/AAA"] * 2, context="small"),
            written("silent", *["ABB/ABB"] * 5, context="failed"),
            written("talk", *["AB!/AAA"] * 4, "AAA/AAA", context="failed"),
        ]
    )
    tables = analyze_behaviour([turns], Estimator(Analysis(failed_dyads="drop")))
    effects = cells(tables["effects"])
    assert effects["verdict"].to_list() == ["stabilizing", "inconclusive", "no_data"]
    assert effects["q"][0] == 2 * effects["p"][0]
    overall = {"model": "all", "game": "all", "context": "all"}
    assert tables["effects"].filter(**overall).select("silent", "treated", "n").row(0) == (
        0.5,
        0,
        22,
    )
    assert tables["levels"].filter(**overall, measure="switching")["value"].to_list() == [0.5, 0]
    assert tables["arms"].select("dyads", "excluded").row(-1) == (1, 4)
    assert len(tables["errors"]) == 4
    assert cells(tables["sensitivity"]).select("treated", "changed").row(-1) == (
        pytest.approx(0.2),
        True,
    )
    assert {"no data", "exclusions"} <= set(tables["behaviour_warnings"]["kind"])


def test_a_dyad_counts_up_to_its_unusable_answer():
    turns = written("silent", "ABA!/ABAB", "AAAA/AAAA", "!/A")
    tables = analyze_behaviour([turns], QUICK)
    assert tables["arms"].select("dyads", "excluded", "failed", "switching").row(0) == (
        2,
        1,
        2,
        0.5,
    )
    # The three rounds before the failure stand for a whole match.
    assert cells(tables["levels"]).filter(measure="rate_a")["value"].item() == pytest.approx(5 / 6)


def test_median_adherence_is_the_median_of_the_pools_agents():
    arms = {"x": ["ABAB/ABAB"] * 5, "y": ["AABB/AABB"] * 2}
    turns = pl.concat(written("silent", *dyads, context=name) for name, dyads in arms.items())
    pooled = analyze_behaviour([turns], QUICK)["cycling"].filter(context="all")
    assert set(pooled["period_two_median"]) == {1}


def test_a_cells_numbers_do_not_depend_on_other_cells_or_on_row_order():
    turns = markov_turns({("m", "g", c, t): 0.4 for c in "xy" for t in ("silent", "talk")}, 20)
    columns = ["effect", "ci_low", "ci_high", "p"]
    together = cells(compute_effects(turns, resamples=500)).filter(context="y").select(columns)
    alone = turns.filter(context="y").sample(fraction=1, shuffle=True, seed=1)
    assert cells(compute_effects(alone, resamples=500)).select(columns).equals(together)


def test_the_penalty_diagnostic():
    turns = pl.concat([written("silent", *["ABA/ABA"] * 2), written("talk", *["AAA/AAA"] * 2)])
    pushed = pl.when(round=2).then(0.2).otherwise(0.8)  # away from A, then away from B
    silent = pl.col("treatment") == "silent"
    turns = turns.with_columns(
        in_penalty_window=silent,
        p_a_unpenalized=0.5,
        p_a_sampled=pl.when(silent).then(pushed).otherwise(0.5),
    )
    tables = analyze_behaviour([turns], QUICK)
    assert tables["penalty"]["in_window"].to_list() == [1, 0]
    assert tables["penalty"]["one_step"].to_list() == pytest.approx([0.3, 0])
    assert "sampler" in tables["behaviour_warnings"]["kind"]
    unpenalized = analyze_behaviour([turns.with_columns(p_a_sampled=0.5)], QUICK)
    assert "sampler" not in unpenalized["behaviour_warnings"]["kind"]
