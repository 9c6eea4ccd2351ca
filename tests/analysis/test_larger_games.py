"""Measures, pools, replay and beliefs beyond 2×2, on play by stand-ins that is worked by hand."""

import polars as pl
import pytest
from matplotlib.collections import PathCollection
from support.studies import StandIn, make_study, run

from dyadlab import compare, draw_figure, load_turns
from dyadlab.analysis.tables.replay import expected_switching
from dyadlab.progress import watching
from dyadlab.stages import BEHAVIOUR, STAGES, stages_of

pytestmark = pytest.mark.usefixtures("folder")
OVERALL = {"model": "all", "game": "all", "context": "all"}


def playing(by_seat):
    """Each seat has its label for each round."""

    def policy(request):
        chosen = str(by_seat[request.place.seat][request.place.round - 1])
        return [float(label == chosen) for label in request.labels]

    return StandIn(policy)


def levels(report, **where):
    rows = report["levels"].filter(**(OVERALL | where))
    return dict(rows.select("measure", "value").iter_rows())


def marks(report, figure):
    axes = draw_figure(figure, report.folder).axes[0]
    points = (c.get_offsets() for c in axes.collections if isinstance(c, PathCollection))
    return [point for series in points for point in series.tolist()]


def study_of(**config):
    return make_study(**{"synthetic": True, "dyads": 2, "treatments": "silent"} | config)


def test_a_public_goods_game_worked_by_hand():
    study = study_of(games="public_goods", rounds=2)
    report = run(study, playing([(20, 0), (20, 0), (20, 0), (0, 0)]), "behaviour", "actions")
    # The rounds pay 24, 24, 24, 44 and 20 each. Giving 20 costs 12, and giving nothing is best.
    assert levels(report) == pytest.approx(
        {
            "switching": 3 / 4,
            "excess_switching": 0,
            "mean_action": 7.5,
            "payoff": 24.5,
            "efficiency": 98 / 128,
            "inequality": 10,
            "coordination": 0.5,
            "best_reply": 5 / 8,
            "regret": 36 / 8,
        }
    )
    spread = report["actions"].filter(**OVERALL).select("action", "value").rows()
    assert spread == [("0", 5 / 8), ("20", 3 / 8)]
    assert report["action_rounds"].filter(**OVERALL)["value"].to_list() == [15, 0]
    assert marks(report, "action_rounds")[:2] == [[1, 15], [2, 0]]
    bars = draw_figure("spread", report.folder).axes[0].patches
    assert [bar.get_height() for bar in bars if bar.get_height()] == [62.5, 37.5]
    assert report["equilibria"].select("actions", "payoffs").rows() == [
        ("0, 0, 0, 0", "20, 20, 20, 20")
    ]
    assert load_turns(study.results).group_by("seat").agg(pl.sum("value")).sort("seat")[
        "value"
    ].to_list() == [40, 40, 40, 0]


def test_measures_come_by_move_and_a_one_shot_study_has_none_that_look_back():
    study = study_of(games="trust", rounds=1, treatments=["silent", "talk"])
    report = run(study, playing([[10], [15]]), "behaviour", "dynamics")
    assert levels(report, treatment="talk") == pytest.approx(
        {
            "mean_action.send": 10,
            "mean_action.return": 15,
            "payoff": 20,
            "efficiency": 1,
            "inequality": 10,
            "best_reply.return": 0,
            "regret.return": 15,
        }
    )
    seats = report["seats"].filter(**OVERALL, measure="payoff", treatment="talk")
    assert seats["value"].to_list() == [15, 25]
    assert (report["arms"]["dyads"].to_list(), len(report["effects"])) == ([2, 2], 0)
    again = compare(load_turns(study.results), levels=("talk", "silent"), measure="regret.return")
    assert again.select("first", "effect").row(0) == (15, 0)


def test_unlike_scales_are_never_pooled_or_compared():
    games = ["prisoners_dilemma", "rock_paper_scissors", "minimum_effort"]
    study = study_of(games=games, treatments=["silent", "talk"], rounds=2)
    report = run(study, StandIn(lambda request: 1), "behaviour")
    pooled = levels(report, treatment="talk")
    assert {"switching", "mean_action"} <= pooled.keys()
    assert not {"payoff", "rate_a", "inequality", "regret", "coordination"} & pooled.keys()
    effect = report["outcomes"].filter(**OVERALL, measure="payoff").row(0, named=True)
    assert (effect["effect"], effect["reason"]) == (
        None,
        "these games have unlike scales of payoff",
    )
    assert "rate_aa" not in report["outcomes"].filter(game="minimum_effort")["measure"]
    assert levels(report, game="rock_paper_scissors", treatment="talk")["rate_c"] == 0
    across = compare(load_turns(study.results), factor="game", levels=games[::2], measure="payoff")
    assert set(across["verdict"]) == {"no_data"}


def test_a_stage_that_needs_two_by_two_says_why_it_is_skipped():
    study = make_study(games="public_goods")
    for name in ("strategies", "messages", "activations"):
        assert STAGES[name] not in stages_of(study)
        assert "2×2" in STAGES[name].skip_reason(study) or "two seats" in STAGES[name].skip_reason(
            study
        )


def test_expected_switching_among_three_actions():
    place = {"condition": "c", "dyad": 0, "seat": 0, "move": "choice", "target": None}
    policies = [(["0", "1", "2"], [0.5, 0.5, 0.0]), (["1", "2"], [0.25, 0.75])]
    rows = [place | {"round": n, "options": o, "policy": p} for n, (o, p) in enumerate(policies, 1)]
    found = expected_switching(pl.DataFrame(rows, schema_overrides={"target": pl.Int32}))
    drift = (0.5**2 + 0.25**2 + 0.75**2) / 2
    assert found.select("total", "drift").rows() == [pytest.approx((1 - 0.125, drift))]


def test_replay_finds_a_planted_effect_in_a_group():
    def policy(request):  # certain after any message, and otherwise uniform
        return 1 if "says" in request.chat[-1].content else 1 / 7

    study = study_of(games="minimum_effort", treatments="talk", rounds=3, replay={"dyads": 2})
    table = run(study, StandIn(policy), "behaviour", "replay")["message_replay"]
    row = table.filter(condition="partner_as_partner").row(0, named=True)
    assert (row["effect"], row["drift"]) == pytest.approx((6 / 7, 0), abs=1e-9)


def test_beliefs_worked_by_hand():
    def policy(request):
        asked = request.chat[-1].content
        if "expect" in asked:
            return 0.9 if "says" in asked else 0.2
        return float(request.place.round != 2)  # A, B, A, A

    study = study_of(games="stag_hunt", treatments="talk", beliefs={"dyads": 2})
    run(study, StandIn(policy), "behaviour")
    played = [result.path.read_bytes() for result in BEHAVIOUR.results(study)]
    report = run(study, StandIn(policy), "beliefs")
    assert [result.path.read_bytes() for result in BEHAVIOUR.results(study)] == played
    # A is the best reply to a chance of A above 1/3.
    columns = "expected", "actual", "brier", "base_rate_brier", "best_reply"
    assert report["beliefs"].select(columns).rows() == [
        pytest.approx((0.9, 0.75, (3 * 0.01 + 0.81) / 4, 0.1875, 0.75)),
        pytest.approx((0.2, 0.75, (3 * 0.64 + 0.04) / 4, 0.1875, 0.25)),
    ]
    effects = dict(report["belief_effects"].select("contrast", "effect").iter_rows())
    assert effects["message on expected"] == pytest.approx(0.7)
    assert {round(x) for x, _ in marks(report, "beliefs")} == {90, 20, 75}


def test_asking_for_beliefs_shows_its_progress_round_by_round():
    study, engine = study_of(games="stag_hunt", beliefs={"dyads": 2}), StandIn()
    run(study, StandIn(), "behaviour")
    asked_by_share = {}
    with watching(lambda progress: asked_by_share.update({progress.share: len(engine.requests)})):
        run(study, engine, "beliefs")
    assert [asked_by_share[share] for share in (0.25, 0.5, 0.75, 1)] == [4, 8, 12, 16]


def test_a_server_without_token_probabilities_states_its_belief():
    model = {"url": "http://127.0.0.1:1/v1", "served_as": "x", "server": "llama-server"}
    study = study_of(
        games="trust",
        rounds=1,
        models="m",
        define={"models": {"m": model}},
        decoding="free",
        beliefs={"dyads": 2},
    )
    engine = StandIn(answer=lambda r: "About 9." if r.place.phase == "question" else "6")
    row = run(study, engine, "behaviour", "beliefs")["beliefs"].row(0, named=True)
    assert (row["move"], row["expected"], row["actual"], row["brier"]) == ("return", 9, 6, 1)
    question = engine.requests[-1]
    assert (question.place.seat, "You sent 6." in question.chat[-1].content) == (0, True)


def test_comprehension_in_a_group():
    study = study_of(games="public_goods", rounds=2, comprehension={"dyads": 1})
    engine = playing([(20, 0), (20, 0), (20, 0), (0, 0)])
    engine.answer = lambda request: "20"
    asked = run(study, engine, "behaviour", "comprehension")["comprehension_transcripts"].filter(
        seat=0
    )
    assert asked["expected"].to_list() == [20, 44, 8, 32, 20, 24]
    assert asked["correct"].to_list() == [True, False, False, False, True, False]


def test_the_plane_has_each_games_region():
    sweep = {"parameters.AB": [0, 2], "parameters.BA": [2, 5]}
    report = run(study_of(sweep=sweep), StandIn(), "behaviour", "plane")
    regions = report["plane"].select("y", "x", "region").unique().sort("y", "x")["region"]
    assert regions.to_list() == ["Stag Hunt", "Prisoner's Dilemma", "Harmony", "Snowdrift"]
    tiles = report["plane"].filter(model=study_of().config.models[0], context="all")
    drawn = draw_figure("plane", report.folder).axes[0].collections[0].get_array()
    values = tiles.filter(measure="switching")["value"]
    assert sorted(drawn.compressed()) == pytest.approx(sorted(100 * values))
