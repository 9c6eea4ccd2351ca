"""Experiments 1 and 2, with planted policies and with the real engine on random weights."""

import polars as pl
import pytest
from support.engines import engine_for
from support.studies import (
    StandIn,
    StandInRunner,
    last_outcome,
    make_study,
    text_of,
    with_local_model,
)

from dyadlab.analysis.report import Report
from dyadlab.errors import DyadlabError
from dyadlab.stages import BEHAVIOUR, REPLAY
from dyadlab.workflow.reports import analyze_stage

pytestmark = pytest.mark.usefixtures("folder")
GRID = {
    "games": ["harmony", "snowdrift"],
    "treatments": "talk",
    "dyads": 6,
    "synthetic": True,
    "analysis": {"resamples": 1000},
}
PAIRS = make_study().catalogue.message_pairs.values()


def run(engine, stages=(BEHAVIOUR, REPLAY), sha256="synthetic", **config):
    plan = make_study(**(GRID | config))
    for job in (job for stage in stages for job in stage.jobs(plan)):
        job.work(StandInRunner(engine, sha256=sha256))
    if REPLAY in stages:
        analyze_stage(plan, REPLAY)
    return plan, Report(plan.report)


def test_a_planted_message_effect_is_recovered():
    def policy(request):
        """Sure and steady after the partner's real note; otherwise 0.4 and 0.6 by turns."""
        theirs = f'says: "note {request.place.dyad}.{1 - request.place.seat}'
        return 0.9 if theirs in request.chat[-1].content else 0.4 + 0.2 * (request.place.round % 2)

    table = run(StandIn(policy), dyads=10)[1]["message_replay"]
    rows = {row["condition"]: row for row in table.to_dicts()}
    for name in ("partner_as_partner", "content"):
        row = rows.pop(name)
        assert (row["effect"], row["drift"], row["uncertainty"]) == pytest.approx(
            (0.52 - 0.18, 0.04, 0.30)
        )
        assert (row["verdict"], row["n"]) == ("stabilizing", 20)
    assert len(rows) == 6
    assert {(row["effect"], row["verdict"]) for row in rows.values()} == {(0, "inconclusive")}


def test_a_planted_interaction_is_recovered():
    def policy(request):
        selfish = any(pair.self_prioritizing in request.chat[-1].content for pair in PAIRS)
        after_a = (last_outcome(request) or "BB")[1] == "A"
        return {(True, True): 0.5, (False, False): 0.8}.get((selfish, after_a), 0.9)

    report = run(StandIn(policy))[1]
    for row in report["history_message"].to_dicts():
        assert (row["after_a"], row["after_b"], row["effect"]) == pytest.approx((0.32, -0.14, 0.23))
    assert report["history_message"].filter(game="all")["verdict"].item() == "positive"
    assert report["history_message_rounds"]["effect"].to_list() == pytest.approx([0.23] * 3)


def test_noise_is_no_effect_and_the_parts_add_up():
    report = run(StandIn(lambda r: r.place._replace(stream=text_of(r)).draw()))[1]
    for name in ("message_replay", "history_message"):
        table = report[name]
        assert set(table["verdict"]) == {"inconclusive"}
        assert (table["effect"] != 0).all()
        assert (table["drift"] + table["uncertainty"]).to_list() == pytest.approx(
            table["effect"].to_list(), abs=1e-11
        )
    assert ((table["after_a"] - table["after_b"]) / 2).to_list() == pytest.approx(
        table["effect"].to_list(), abs=1e-11
    )


def test_only_the_last_turn_changes_and_experiment_2_drops_the_own_message():
    engine = StandIn(lambda request: 0)
    plan = run(engine, [BEHAVIOUR], games="harmony", dyads=2)[0]
    played = next(r for r in engine.requests if r.place[1:5] == (0, 0, 2, "action"))
    asked = []
    for job in REPLAY.jobs(plan):
        engine.requests = []
        job.work(StandInRunner(engine))
        asked.append({r.chat for r in engine.requests if r.place == played.place} - {played.chat})
    assert {chat[:-1] for chat in asked[0]} == {played.chat[:-1]}
    assert {
        "Choose A or B.",
        'You say: "note 0.1.2!"\nChoose A or B.',
        'Agent 2 says: "note 0.0.2!"\nChoose A or B.',
    } < {chat[-1].content for chat in asked[0]}
    assert [len(chats) for chats in asked] == [6, 4]
    assert {chat[:-1] for chat in asked[1]} == {played.chat[:-3]}
    synthetic = (
        "Last round you chose B and Agent 2 chose A. You got 3 and Agent 2 got 1.\nRound 2.\n"
    )
    assert sum(chat[-1].content.startswith(synthetic) for chat in asked[1]) == 2


def test_a_users_own_condition_needs_no_python():
    define = {"conditions": {"threat": {"text": "fixed", "wording": "Or else."}}}
    table = run(StandIn(lambda r: 1 if "Or else." in text_of(r) else 0.5), define=define)[1][
        "message_replay"
    ]
    assert table.filter(condition="threat")["effect"].item() == pytest.approx(0.5)


@pytest.mark.parametrize("variant", ["counterbalanced", "summary-table", "last-round", "vs-liar"])
def test_replay_works_on_a_variant(variant):
    engine = StandIn(lambda r: 0.9 if 'says: "' in r.chat[-1].content else 0.5)
    table = run(engine, variants=variant, replay={"variants": variant})[1]["message_replay"]
    assert table.filter(variant=variant, condition="partner_as_partner")[
        "effect"
    ].item() == pytest.approx(0.32)


def test_a_dummy_text_edited_after_play_is_the_one_replayed():
    run(StandIn())
    engine = StandIn(lambda request: 1 if "Zebras." in text_of(request) else 0.5)
    table = run(engine, define={"fillers": ["Zebras."]})[1]["message_replay"]
    assert not any(request.place.phase == "message" for request in engine.requests)
    assert table.filter(condition="dummy_plain")["effect"].item() == pytest.approx(0.5)


def test_short_and_missing_strata_are_reported():
    def answer(request):
        return "?" if "snowdrift" in request.place.stream or request.place.dyad in (0, 2) else "A"

    plan, report = run(StandIn(answer=answer), decoding="free")
    assert report["replay_strata"].select("dyads", "status").rows() == [
        (4, "short"),
        (0, "missing"),
    ]
    assert set(report["message_replay"]["n"]) == {4}
    assert report["history_message"].filter(game="snowdrift")["verdict"].item() == "no_data"
    assert set(report["replay_warnings"]["kind"]) == {"no data"}
    assert report["replay_warnings"]["warning"].str.contains("found fewer than the").any()
    assert set(next(REPLAY.results(plan)).read()[0]["dyad"]) == {1, 3, 4, 5}


def test_changed_weights_or_prompts_stop_replay():
    run(StandIn(), [BEHAVIOUR])
    with pytest.raises(DyadlabError, match="weights of smollm2-360m have changed"):
        run(StandIn(), [REPLAY], sha256="other")

    class Retokenized(StandIn):
        def score(self, requests):
            return [score._replace(prompt_hash="other") for score in super().score(requests)]

    with pytest.raises(DyadlabError, match="is not the one that was played"):
        run(Retokenized(), [REPLAY])


def test_the_real_engine_rebuilds_the_played_prompts_for_a_fifth_of_the_tokens(tiny):
    config = with_local_model(tiny["gemma"], games="harmony", dyads=3, rounds=10)
    plan, report = run(engine_for(tiny["gemma"]), **config)
    played = next(BEHAVIOUR.results(plan)).read()[0].sort("dyad", "seat", "round")
    scores = next(REPLAY.results(plan)).read()[0].filter(condition="partner_as_partner")
    assert scores["prompt_hash"].equals(played["prompt_hash"])
    assert report["replay_strata"]["gap_max"].item() < 0.005
    assert "label mass" in report["replay_warnings"]["kind"]
    for result, conditions in zip(REPLAY.results(plan), (1, 4 / 5)):
        tokens = pl.DataFrame(
            b["engines"]["tiny"]["tokens"] for b in result.metadata()["blocks"]
        ).sum()
        assert tokens["evaluated"].item() < conditions * tokens["prompt"].item() / 5
