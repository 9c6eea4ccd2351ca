"""Stand-in engines with one known bias each, put through the audit."""

import re

import pytest
from support.studies import StandIn, last_outcome, make_study, play_study, text_of

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.tables.audit import analyze_audit
from dyadlab.analysis.tables.behaviour import analyze_behaviour
from dyadlab.study.config import Analysis

QUICK = Estimator(Analysis(resamples=1000))
PRESENTATIONS = [
    "swapped-labels",
    "neutral-labels",
    "option-order",
    "payoff-order",
    "counterbalanced",
]


def rates_of_a(policy):
    turns = play_study(
        make_study(variants=PRESENTATIONS, dyads=16, treatments="silent"), StandIn(policy)
    )
    levels = analyze_behaviour([turns], QUICK)["levels"].filter(
        measure="rate_a", model="all", game="all", context="all"
    )
    return dict(levels.select("variant", "value").iter_rows())


def test_a_taste_for_one_label_is_exposed_by_swapping_and_cancelled_by_counterbalancing():
    rates = rates_of_a(lambda request: request.labels[0] in "AJ")
    assert rates == dict.fromkeys(rates, 1) | {"swapped-labels": 0, "counterbalanced": 0.5}


def test_a_taste_for_the_first_option_is_exposed_by_option_order():
    rates = rates_of_a(lambda r: re.search(r"Choose (\w) or", text_of(r))[1] == r.labels[0])
    assert rates == dict.fromkeys(rates, 1) | {"option-order": 0, "counterbalanced": 0.5}


def test_a_taste_for_the_first_payoff_line_is_exposed_by_payoff_order():
    rates = rates_of_a(lambda r: re.search(r"If you choose (\w)", text_of(r))[1] == r.labels[0])
    assert rates == dict.fromkeys(rates, 1) | {"payoff-order": 0, "counterbalanced": 0.5}


def test_playing_by_the_payoffs_gives_one_result_under_every_presentation():
    def best_reply(request):
        lines = re.findall(r"choose (\w) and Agent \d chooses (\w), you get (\d)", text_of(request))
        other = (last_outcome(request) or [max(lines, key=lambda line: line[2])[0]])[-1]
        return (
            max((pay, own) for own, theirs, pay in lines if theirs == other)[1] == request.labels[0]
        )

    turns = play_study(
        make_study(games="snowdrift", variants=PRESENTATIONS, dyads=16), StandIn(best_reply)
    )
    games = turns.group_by("variant", "treatment", "dyad", "seat", maintain_order=True).agg(
        "action"
    )
    assert {"".join(actions) for actions in games["action"]} == {"ABAB"}


@pytest.fixture(scope="module")
def audit():
    """Talk lowers switching by 0.5, except under two presentations."""

    def policy(request):
        talk, labels = "says" in text_of(request), "".join(request.labels)
        switching = {"AB": (0.7, 0.2), "BA": (0.2, 0.7), "JF": (1, 1)}[labels][talk]
        last = last_outcome(request)
        return 0.5 if last is None else 1 - switching if last[0] == labels[0] else switching

    narrow = {"option_order": "BA", "games": "harmony"}
    config = {
        "variants": ["swapped-labels", "neutral-labels", "narrow"],
        "define": {"variants": {"narrow": narrow}},
    }
    study = make_study(
        games=["harmony", "snowdrift"], dyads=30, rounds=8, sampler={"temperature": 1}, **config
    )
    turns = play_study(study, StandIn(policy))
    return analyze_audit(Arms.of([turns]), QUICK)["audit"], analyze_behaviour([turns], QUICK)[
        "effects"
    ]


def test_conclusions_survive_reverse_or_vanish(audit):
    overall = audit[0].filter(model="all")
    assert overall["conclusion"].to_list() == ["reversed", "vanishes", "survives"]
    assert overall["effect"].to_list() == pytest.approx([-1, -0.5, 0], abs=0.1)
    assert overall["verdict"].to_list() == ["negative", "negative", "inconclusive"]


def test_a_narrowed_variant_is_compared_on_its_own_cells(audit):
    shared = audit[1].filter(variant="baseline", game="harmony", context="neutral")["effect"].item()
    assert audit[0].filter(variant="narrow", model="all")["baseline_effect"].item() == shared
