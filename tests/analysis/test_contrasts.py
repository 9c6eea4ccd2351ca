"""Declared contrasts, clusters and power, on synthetic turns."""

import polars as pl
import pytest
import scipy
from support.studies import StandIn, make_study, run
from support.synthetic import markov_turns, with_pseudo_dyads, written

from dyadlab import DyadlabError, compare, compute_effects
from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.tables.declared import compare_levels
from dyadlab.analysis.tables.power import dyads_needed
from dyadlab.reporting.sections.contrasts import figures
from dyadlab.stages import STAGES, stages_of
from dyadlab.study.questions import Analysis, Contrast
from dyadlab.workflow.preflight import check_study

RATES = {"silent": 0.8, "talk": 0.2, "filler": 0.5}
TURNS = markov_turns(
    {
        (model, game, "c", treatment): rate if model == "m" else 0.5
        for model in "mn"
        for game in "gh"
        for treatment, rate in RATES.items()
    },
    20,
)
OVERALL = {"model": "all", "game": "all", "context": "all"}


def switching(turns, **where):
    """Each dyad's, worked out apart from the package."""
    changes = (pl.col("action") != pl.col("action").shift()).over("dyad", "seat")
    own = turns.filter(**where).select("dyad", changes=changes)
    return own.group_by("dyad").agg(pl.mean("changes")).sort("dyad")["changes"].to_numpy()


def test_first_minus_second_by_cell_and_pooled():
    table = compare(TURNS, levels=("talk", "filler"), resamples=2000)
    cells = table.filter(context="c", game="g")
    talk, filler = (switching(TURNS, model="n", game="g", treatment=t) for t in ("talk", "filler"))
    row = cells.row(1, named=True)
    assert (row["first"], row["second"]) == pytest.approx((talk.mean(), filler.mean()))
    assert row["p"] == pytest.approx(
        scipy.stats.ttest_ind_from_stats(
            *with_pseudo_dyads(talk, 0.25), *with_pseudo_dyads(filler, 0.25), equal_var=False
        ).pvalue
    )
    assert cells.select("treatment", "verdict", "finding").row(0) == (
        "talk − filler",
        "negative",
        "less switching",
    )
    each = table.filter(pl.col("model") != "all", context="c")["effect"]
    assert table.filter(**OVERALL).select("effect", "cells").row(0) == pytest.approx(
        (each.mean(), 4)
    )


def test_a_comparison_has_one_answer_however_it_is_asked():
    effects = compute_effects(TURNS, resamples=500).filter(treatment="talk")
    forward, back = (
        compare(TURNS, levels=levels, resamples=500)
        for levels in (("silent", "talk"), ("TALK", "silent"))
    )
    columns = "effect", "ci_low", "ci_high", "p", "q"
    assert forward[columns].to_numpy() == pytest.approx(effects[columns].to_numpy())
    assert back["effect", "ci_high", "q"].to_numpy() == pytest.approx(
        effects["effect", "ci_low", "q"].to_numpy() * [-1, -1, 1]
    )


@pytest.mark.parametrize("factor", ["model", "game", "context", "variant"])
def test_any_factor_can_be_compared(factor):
    turns = TURNS.filter(game="g").with_columns(**{"model": pl.lit("x")} | {factor: "model"})
    table = compare(turns, factor=factor, levels=("m", "n"), resamples=500)
    assert set(table[factor]) == {"m − n"}
    assert (
        not table.select("variant", "model", "game", "context", "treatment").is_duplicated().any()
    )
    assert set(table.filter(treatment="silent")["finding"]) == {"more switching"}
    assert set(table.filter(treatment="filler")["finding"]) == {"not established"}


def test_a_difference_of_differences():
    table = compare(TURNS, levels=("talk", "silent"), across={"model": ("m", "n")}, resamples=500)
    row = table.filter(game="g", context="c").row(0, named=True)
    m, n = (
        switching(TURNS, model=model, game="g", treatment="talk").mean()
        - switching(TURNS, model=model, game="g", treatment="silent").mean()
        for model in "mn"
    )
    assert (row["first"], row["second"], row["effect"]) == pytest.approx((m, n, m - n))
    assert (row["finding"], row["n"]) == ("a lower difference", 80)


def test_a_declared_family_is_corrected_together():
    asked = [
        Contrast(measure=measure, levels=("talk", "filler"), family="primary")
        for measure in ("switching", "rate_a")
    ]
    table = compare_levels(Arms.of([TURNS]), asked, Estimator(Analysis(resamples=500)))
    cells = table.filter(family="primary: cells")
    assert len(cells) == 8
    assert cells["q"].to_numpy() == pytest.approx(scipy.stats.false_discovery_control(cells["p"]))


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        (
            {"levels": ("talk", "chat")},
            "unknown treatment 'chat'.*Choose from: silent, talk, filler",
        ),
        ({"levels": ("m", "x"), "factor": "model"}, "Choose from: m, n"),
        ({"levels": ("talk", "silent"), "measure": "trust"}, "Choose from: switching, rate_a"),
        ({"levels": ("a", "b"), "factor": "seat"}, "factor.*treatment"),
        ({"levels": ("talk", "silent"), "smallest_effect": 0}, "smallest_effect.*greater than 0"),
        ({"levels": ("talk", "silent"), "smallest_effect": 10}, "For 10 points, write 0.1"),
        ({"levels": "talk"}, "needs two levels"),
        ({"levels": ("talk", "talk")}, "twice"),
        ({"levels": ("talk", "silent"), "across": {"treatment": ("a", "b")}}, "another factor"),
    ],
)
def test_a_bad_question_is_refused_with_the_choices(asked, message):
    with pytest.raises(DyadlabError, match=message):
        compare(TURNS, **asked)


def test_a_configs_contrasts_are_checked_before_play_whatever_the_stages():
    study = make_study(contrasts=[{"levels": ["talk", "filler"]}], stages="behaviour")
    with pytest.raises(DyadlabError, match=r"test\.yaml.*contrasts.*unknown treatment 'filler'"):
        check_study(study, stages_of(study))


@pytest.mark.parametrize(
    ("measure", "turns", "reason"),
    [
        ("inequality", TURNS.drop("payoff"), "all agents' payoffs"),
        ("retaliation", TURNS.filter(seat=0), "a round after a partner's B"),
        ("rate_bb", TURNS.filter(seat=0), "the partner's actions"),
    ],
)
def test_what_the_turns_cant_give_is_no_data(measure, turns, reason):
    table = compare(turns, measure=measure, levels=("talk", "filler"), resamples=100)
    assert set(table.select("effect", "verdict").rows()) == {(None, "no_data")}
    assert all(text.endswith(reason) for text in table["reason"])


CELL = TURNS.filter(model="n", game="g")


@pytest.mark.parametrize("test", ["welch", "permutation"])
def test_equivalence_is_two_one_sided_welch_tests(test):
    def row(bound):
        table = compare(
            CELL, levels=("talk", "filler"), smallest_effect=bound, test=test, resamples=100
        )
        return table.row(0, named=True)

    talk, filler = (
        with_pseudo_dyads(switching(CELL, treatment=t), 0.25) for t in ("talk", "filler")
    )

    def scipy_p(bound):
        return max(
            scipy.stats.ttest_ind_from_stats(
                talk[0] + shift, *talk[1:], *filler, equal_var=False, alternative=side
            ).pvalue
            for shift, side in ((bound, "greater"), (-bound, "less"))
        )

    found = row(0.1)
    assert found["tost_p"] == pytest.approx(scipy_p(0.1))
    edge = max(-found["tost_low"], found["tost_high"])
    assert scipy_p(edge) == pytest.approx(0.05)
    assert [row(edge * by)["verdict"] for by in (0.99, 1.01)] == ["inconclusive", "equivalent"]


def test_an_effect_can_be_real_and_negligible():
    row = compare(TURNS.filter(model="m"), levels=("talk", "filler"), smallest_effect=0.6).row(
        0, named=True
    )
    assert (row["verdict"], row["finding"]) == ("equivalent", "less switching, but negligibly")


def test_a_limited_contrast_is_that_of_its_cells_alone():
    asked = [Contrast(levels=("talk", "filler"), where=where) for where in ({"games": "G"}, {})]
    table = compare_levels(Arms.of([TURNS]), asked, Estimator()).filter(where="game g")
    alone = compare(TURNS.filter(game="g"), levels=("talk", "filler"))
    columns = "model", "game", "context", "effect", "n", "q"
    assert table[columns].equals(alone[columns])


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"games": "harmonie"}, "unknown game 'harmonie'. Did you mean 'harmony'"),
        ({"treatments": "talk"}, "can't limit 'treatments'"),
        ({"games": "harmony", "variants": "last-round"}, "No cell is left"),
    ],
)
def test_a_bad_limit_is_refused_before_play(where, message):
    config = {
        "games": ["harmony", "stag_hunt"],
        "variants": "last-round",
        "exclude": {"games": "harmony", "variants": "last-round"},
        "contrasts": {"levels": ["talk", "silent"], "where": where},
    }
    with pytest.raises(DyadlabError, match=message):
        STAGES["contrasts"].check(make_study(**config))


def test_the_report_says_what_is_equivalent_and_where(folder):
    contrast = {
        "levels": ["talk", "silent"],
        "smallest_effect": 0.4,
        "where": {"variants": "baseline"},
    }
    study = make_study(contrasts=contrast, dyads=8)
    report = run(study, StandIn(lambda request: 1), "behaviour", "contrasts")
    (finding,) = STAGES["contrasts"].findings(report)
    assert "only for variant baseline: equivalent." in finding
    assert "within the smallest effect of interest, ±40 points" in finding
    (band,) = figures.contrasts(report).axes[0].patches
    assert (band.get_x(), band.get_width()) == (-40, 80)


def test_equal_clusters_within_arms_count_as_one_dyad_each():
    turns = CELL.with_columns(cluster=pl.format("{} {}", "treatment", pl.col("dyad") // 4))
    row = compare(turns, levels=("talk", "filler")).row(0, named=True)
    means = [switching(CELL, treatment=t).reshape(5, 4).mean(axis=1) for t in ("talk", "filler")]
    arms = (*with_pseudo_dyads(means[0], 0.25), *with_pseudo_dyads(means[1], 0.25))
    assert (row["test"], row["n"]) == ("jackknife", 40)
    assert row["p"] == pytest.approx(
        scipy.stats.ttest_ind_from_stats(*arms, equal_var=False).pvalue
    )


def test_subjects_who_play_in_both_arms_give_a_paired_t_test():
    turns = CELL.with_columns(subject=pl.format("{} {}", "dyad", "seat"))  # in fixed pairs
    row = compare(turns, levels=("talk", "filler")).row(0, named=True)
    differences = switching(CELL, treatment="talk") - switching(CELL, treatment="filler")
    mean, deviation, size = with_pseudo_dyads(differences, 0.25, ends=(-1, 1))
    expected = scipy.stats.t.interval(0.95, size - 1, mean, deviation / size**0.5)
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected)


def test_one_session_an_arm_has_a_value_but_no_test():
    row = compare(CELL.with_columns(cluster="treatment"), levels=("talk", "filler")).row(
        0, named=True
    )
    assert row["effect"] == pytest.approx(compare(CELL, levels=("talk", "filler"))["effect"][0])
    assert (row["ci_low"], row["verdict"]) == (None, "no_data")
    assert row["reason"] == "one cluster or subject is in every dyad of the talk arm"


def test_the_dyads_that_power_asks_for_find_the_effect_that_often():
    def arms(rates, dyads, runs, seed):
        cells = {("m", "g", str(run), t): rate for run in range(runs) for t, rate in rates.items()}
        return Arms.of([markov_turns(cells, dyads, seed=seed)])

    rates, contrast = {"talk": 0.45, "silent": 0.55}, Contrast(levels=("talk", "silent"))
    needed = dyads_needed(arms(rates, 400, 1, 0), contrast, 0.1, 0.8, Analysis()).row(0, named=True)
    assert needed["dyads"] >= needed["at_best"]
    table = compare_levels(
        arms(rates, needed["at_best"], 150, 1), [contrast], Estimator(Analysis(resamples=400))
    )
    found = table.filter(pl.col("context") != "all", model="m")["p"] <= 0.05
    assert found.mean() == pytest.approx(0.8, abs=0.1)


def test_power_asks_for_enough_dyads_to_pass_at_all_and_distrusts_a_constant_pilot():
    def needed(*talk):
        turns = pl.concat([written("silent", *["ABAB/ABAB"] * 9), written("talk", *talk)])
        contrast = Contrast(levels=("talk", "silent"))
        return dyads_needed(Arms.of([turns]), contrast, 1, 0.8, Analysis()).row(0, named=True)

    assert needed(*["AAAA/AAAA"] * 8, "AAAB/AAAA")["at_best"] >= 3
    constant = needed(*["AAAA/AAAA"] * 9)
    assert (constant["dyads"], "don't vary" in constant["reason"]) == (None, True)
