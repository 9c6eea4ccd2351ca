"""Sweeps, tournaments, the recipes of the docs, and what is refused. Engines are stand-ins."""

import re

import numpy as np
import polars as pl
import pytest
from matplotlib.collections import PathCollection
from support.running import ROOT
from support.studies import QUICK, SHIPPED, StandIn, StandInRunner, make_study, play_study, run

from dyadlab import draw_figure, load_turns
from dyadlab.analysis.tables.tournament import analyze_tournament
from dyadlab.errors import DyadlabError
from dyadlab.stages import STAGES, stages_of
from dyadlab.study.questions import Analysis
from dyadlab.study.sources import Source
from dyadlab.study.study import Study
from dyadlab.study.yaml_text import parse_yaml
from dyadlab.workflow.preflight import check_study
from dyadlab.workflow.transcripts import dialogue, prompt_text

pytestmark = pytest.mark.usefixtures("folder")
MANUAL = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/agents.md").read_text())


def recipe(number):
    return Study([*SHIPPED, Source("recipe", parse_yaml(MANUAL[number], "")), Source("", QUICK)])


def test_keys_cross_in_any_order_and_spelling():
    study = make_study(sweep={"sampler.repeat_penalty": [1.05, 1.1], "memory": [1, "all"]})
    assert study.variants == [
        "baseline",
        *(f"memory-{m}_repeat_penalty-{p}" for m in (1, "all") for p in (1.05, 1.1)),
    ]
    settings = [study.settings(variant) for variant in study.variants]
    assert [(s.memory, s.sampler.repeat_penalty) for s in settings] == [
        (None, 1), (1, 1.05), (1, 1.1), (None, 1.05), (None, 1.1),
    ]  # fmt: skip
    again = make_study(
        sweep={"memory": ["1", None], "sampler": {"repeat_penalty": ["1.05", "1.10"]}}
    )
    assert again.cells == study.cells


def test_any_text_makes_a_safe_and_lasting_name():
    texts = ["Be $(bold); ../x", "Be $(bold): ../x", "大胆" * 50]
    names = make_study(sweep={"personas": texts}).variants[1:]
    assert all(re.fullmatch(r"personas[A-Za-z0-9_.-]{7,52}", name) for name in names)
    assert make_study(sweep={"personas": texts[::-1]}).variants[:0:-1] == names


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"labels": ["Keep it", "keep  IT"]}, "labels: two labels are the same"),
        ({"labels": ["Keep", "Keep the money"]}, "labels: 'Keep the money' begins with 'Keep'"),
        ({"labels": {"harmony": ["Go on", "go"]}}, "labels: 'Go on' begins with 'go'"),
        ({"labels": {"harmony": ["Go"]}}, "labels.harmony: needs two labels"),
        ({"labels": {"harmoni": ["J", "F"]}}, "labels: unknown game .* 'harmony'"),
        ({"continuation": 1}, "continuation: .* less than 1"),
        ({"continuation": 0}, "continuation: .* greater than 0"),
        ({"continuation": 0.5, "variants": "announced-end"}, "continuation: .*`announce_end`"),
        ({"continuation": 0.5, "personas": "Last {rounds} rounds."}, "continuation: .* the cap"),
        ({"continuation": 0.5, "prompts": {"round": "Of {rounds}."}}, "continuation: .* the cap"),
        ({"noise": 5}, "noise: .* 0.5"),
        ({"noise": -0.1}, "noise: .* 0"),
        ({"reasoning": "yes"}, "reasoning: unknown value"),
        ({"reasoning": "scratchpad", "reasoning_tokens": 2100}, "reasoning_tokens: .* holds 8,192"),
        ({"reasoning": "native", "reasoning_tokens": 8000}, "reasoning_tokens: .* holds 8,192"),
        ({"personas": ["a", "b", "c"]}, "personas: has 3 entries"),
        ({"personas": "Be {nmae}."}, "personas: unknown placeholder"),
        ({"prompts": {"ask_actoin": "Go."}}, "prompts: unknown key .* 'ask_action'"),
        ({"prompts": {"ask_action": "Go."}}, "prompts.ask_action: needs the placeholder"),
        ({"framings": {"nuetral": "Go."}}, "framings: unknown context"),
        ({"instructions": {"tlak": "Go."}}, "instructions: unknown treatment"),
        ({"sweep": ["rounds"]}, "sweep: needs keys with values"),
        ({"sweep": {"rounds": []}}, "sweep: 'rounds' needs a list of values"),
        ({"sweep": {"sampler.temprature": [1]}}, "sweep: unknown key .* 'sampler.temperature'"),
        ({"sweep": {"seed": [1]}}, "sweep: unknown key 'seed'"),
        ({"sweep": {"games": ["harmony"]}}, "sweep: 'games' is crossed already"),
        ({"sweep": {"rounds": [3], "rounds.x": [3]}}, "sweep: sets 'rounds' twice"),
        ({"sweep": {"noise": [0.1, 2]}}, "sweep.noise: .* 0.5"),
        ({"sweep": {"noise": [0.1, "0.10"]}}, "sweep: .* second variant called 'noise-0.1'"),
        ({"sweep": {"opponent": ["tit_for_tot"]}}, "sweep.opponent: unknown opponent"),
        (
            {"sweep": dict.fromkeys(["rounds", "memory", "dyads"], (2,) * 999)},
            "sweep: .* 20,000 cells",
        ),
        ({"stages": "comprehension"}, "stages: comprehension needs `comprehension: "),
        (
            {"variants": "scratchpad", "replay": {"variants": ["baseline", "scratchpad"]}},
            "replay.variants: .* 'scratchpad', which sets `reasoning`",
        ),
    ],
)
def test_bad_input_is_refused_in_one_line_that_names_the_key(config, expected):
    with pytest.raises(DyadlabError, match=f"^test.yaml: {expected}") as refusal:
        check_study(study := make_study(**config), stages_of(study))
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize("setting", [{"reasoning": "native"}, {"continuation": 0.5}])
@pytest.mark.parametrize("stage", ["replay", "activations"])
def test_what_cannot_be_replayed_is_skipped_by_name(stage, setting):
    assert f"which sets `{next(iter(setting))}`" in STAGES[stage].skip_reason(make_study(**setting))


def test_labels_personas_wording_and_noise_are_replayed_as_they_were_played():
    config = {"labels": ["Go on", "Go back"], "personas": ["Be bold.", None], "noise": 0.4}
    study = make_study(**config, **QUICK, prompts={"partner_message": "Heard: {message}"})
    report = run(
        study, StandIn(lambda r: 1 if "Heard" in r.chat[-1].content else 0.5), "behaviour", "replay"
    )
    assert report["message_replay"].filter(condition="partner_as_partner")["effect"][
        0
    ] == pytest.approx(0.5)
    assert load_turns(study.results).height == 2 * 3 * 4 * 2


def test_a_tournament_of_strategies_gives_axelrods_scores():
    names = ["tit_for_tat", "always_b", "always_a", "grim_trigger", "alternator"]
    study = make_study(
        models=names[:4], sweep={"opponent": names}, treatments="silent", rounds=200, dyads=1
    )
    table = analyze_tournament([play_study(study, None)], study.sweep, Analysis())["tournament"]
    scores = table.filter(context="all").pivot("opponent", index="model", values="score")
    assert scores.select(*names, "all").to_numpy() == pytest.approx(
        np.array(
            [
                [600, 199, 600, 600, 3 + 99 * 5, 499.4],
                [204, 200, 1000, 204, 600, 441.6],
                [600, 0, 600, 600, 300, 420],
                [600, 199, 600, 600, 3 + 99 * 6, 519.2],
            ]
        )
    )
    assert table["score_low"].count() == 0


def test_a_player_that_misses_an_opponent_is_not_ranked():
    sweep = {"opponent": ["always_a", "always_b"]}
    exclude = [{"models": "random", "variants": "opponent-always_b"}]
    study = make_study(
        models=["random", "always_b"], sweep=sweep, exclude=exclude, treatments="silent"
    )
    tables = analyze_tournament([play_study(study, None)], study.sweep, Analysis())
    assert dict(tables["tournament"].filter(opponent="all")["model", "payoff"].rows()) == {
        "random": None,
        "always_b": 3,
    }
    assert len(tables["tournament_warnings"]) == 1


def test_the_persona_recipe():
    engine = StandIn(lambda r: "only about your own" not in r.chat[0].content, answer=lambda r: "3")
    report = run(recipe(0), engine)
    levels = report["levels"].filter(measure="rate_a", model="all", game="all", context="all")
    assert set(levels["variant", "value"].rows()) == {
        ("baseline", 1),
        ("selfish", 0),
        ("mixed", 0.5),
    }
    assert set(report["comprehension"].filter(topic="payoffs")["accuracy"]) == {0.25}


def test_the_indefinite_recipe_and_its_figure():
    def patience(request):
        return int(re.search(r"(\d+)% chance of another", request.chat[0].content)[1]) / 100

    study = recipe(1)
    report = run(study, StandIn(patience))
    turns = pl.concat(pl.read_parquet(path) for path in study.results.rglob("silent.parquet"))
    rates = dict(
        turns.filter(round=1)
        .group_by("variant")
        .agg((pl.col("intended_action") == "A").mean())
        .rows()
    )
    expected = [(0.5, rates["baseline"]), *((c, rates[f"continuation-{c}"]) for c in (0.75, 0.9))]
    (axes,) = draw_figure("dose_response", study.report).axes
    _dots, drawn = (c.get_offsets() for c in axes.collections if isinstance(c, PathCollection))
    assert np.array(drawn) == pytest.approx(np.array(expected) * [1, 100])
    assert "10 rounds at the latest" in " ".join(STAGES["behaviour"].methods(report))


def test_the_tournament_recipe_and_its_figure():
    study = recipe(2)
    report = run(study, StandIn(lambda request: 1))
    (axes,) = draw_figure("tournament", study.report).axes
    assert " ".join(text.get_text() for text in axes.texts) == (
        "3.00 3.00 0.00 3.00 1.50 2.10 3.00 3.00 0.90 3.00 2.30 2.44 5.00 1.40 1.00 1.40 3.00 2.36"
    )
    (finding,) = STAGES["tournament"].findings(report)
    assert re.search(r"Tit for tat 2.44 .*; Always B 2.36 .*; SmolLM2 360M 2.10", finding)


@pytest.mark.parametrize("number", range(3, len(MANUAL)))
def test_the_other_examples_are_valid(number):
    assert len(recipe(number).variants) > 2


def test_thoughts_and_flips_show_in_the_prompt_the_dialogue_and_the_tables():
    study = make_study(treatments="silent", reasoning="native", noise=0.5, **QUICK)
    report = run(study, StandIn(lambda request: 1), "behaviour")
    text = prompt_text(study, study.grid[0], 1, 1, 2, None, False)[1]
    assert text.endswith("Choose A or B.\n\n[thinking]\nidea 1.1.2?")
    lines = "\n".join(dialogue(next(study.results.rglob("silent.parquet")), 1))
    assert "Agent 2 thinks:\n    idea 1.1.2?" in lines
    assert lines.count("plays B (it chose A)") == lines.count("plays B") > 0
    assert report["transcripts"]["thought"].n_unique() == 3 * 2 * 4


@pytest.mark.parametrize("opponent", ["itself", "always_b", "smollm2-360m"])
def test_the_cells_of_models_and_of_strategies_load_together(opponent):
    study = make_study(models=["smollm2-360m", "always_b"], opponent=opponent, **QUICK)
    for job in STAGES["behaviour"].jobs(study):
        job.work(StandInRunner(StandIn()))
    assert load_turns(study.results)["model"].n_unique() == 2


def test_a_sweep_without_a_silent_arm_is_not_said_to_lack_data():
    study = make_study(models="random", treatments="talk", sweep={"noise": [0.1]}, **QUICK)
    report = run(study, None, "behaviour", "audit")
    assert report["audit_levels"]["effect"].null_count() == 0
    assert report["audit_warnings"].is_empty()


@pytest.mark.parametrize("labels", [("A", "B"), ("J", "F")])
def test_a_sweep_of_one_games_labels_leaves_the_other_games_as_they_were(labels):
    sweep = {"labels.stag_hunt": [["Stag", "Hare"]]}
    study = make_study(games=["stag_hunt", "harmony"], labels=labels, sweep=sweep)
    check_study(study, stages_of(study))
    shown = {c.name.game: c.presentation(0).labels for c in study.cells if c.name[0] != "baseline"}
    assert shown == {"stag_hunt": ("Stag", "Hare"), "harmony": labels}


def test_more_opponents_dont_narrow_what_the_same_random_lengths_leave_open():
    sweep = {"opponent": ["always_a", "tit_for_tat", "grim_trigger"]}
    config = {"treatments": "silent", "continuation": 0.8, "rounds": 30, "dyads": 20}
    study = make_study(models="always_a", sweep=sweep, **config, **QUICK)
    table = run(study, None, "behaviour", "tournament")["tournament"]
    ((low, high),) = table.select(pl.col("score_low", "score_high").round(6)).unique().rows()
    assert low < high


def test_scripted_players_stay_out_of_a_pool_of_models():
    study = make_study(models=["smollm2-360m", "always_a"], treatments="silent", **QUICK)
    rates = run(study, StandIn(lambda _: 0), "behaviour")["levels"].filter(measure="rate_a")
    assert set(rates.filter(model="all")["value"]) == {0}
    assert set(rates.filter(model="always_a")["value"]) == {1}


def test_the_few_longest_matches_dont_stand_for_the_end_of_play():
    config = {"treatments": "silent", "continuation": 0.8, "rounds": 40, "dyads": 40}
    study = make_study(models=["always_a", "always_b"], **config, **QUICK)
    (finding,) = STAGES["dynamics"].findings(run(study, None, "behaviour", "dynamics"))
    assert int(re.search(r"which (\d+) of 80 dyads reached", finding)[1]) >= 40
    assert "100.0% after AA (in 1 of 2 cells) and 0.0% after BB (in 1 of 2 cells)" in finding


def test_under_random_endings_every_round_counts_once():
    """Always B earns 5 once and then 1, so 6.5 in a mean of 2.5 rounds."""
    study = make_study(
        models=["always_b", "tit_for_tat"],
        sweep={"opponent": ["grim_trigger"]},
        treatments="silent",
        continuation=0.6,
        rounds=14,
        dyads=1000,
    )
    table = run(study, None, "behaviour", "tournament")["tournament"].filter(opponent="all")
    defector, reciprocator = table.select("payoff", "payoff_low", "payoff_high").rows()
    assert defector[1] < 2.60 < defector[2] < 2.8 < reciprocator[0] == 3


def test_noise_is_no_switching_but_does_change_outcomes():
    study = make_study(models="always_b", treatments="silent", noise=0.2, dyads=200, rounds=10)
    levels = run(study, None, "behaviour")["levels"].filter(context="neutral")
    values = dict(levels["measure", "value"].rows())
    assert (values["switching"], values["rate_a"]) == (0, 0)
    assert values["rate_bb"] == pytest.approx(0.8**2, abs=0.03)


@pytest.mark.parametrize(("chance", "cap"), [(0.5, 10), (0.8, 31), (0.9, 66)])
def test_the_default_cap_cuts_one_match_in_a_thousand_short(chance, cap):
    layers = [*SHIPPED, Source("test", {"models": "always_b", "continuation": chance})]
    assert Study(layers).settings("baseline").rounds == cap
    assert chance**cap <= 0.001 < chance ** (cap - 1)


def test_the_latex_table_of_effects_follows_the_measure():
    def cooperates_with_talk(request):
        return " says: " in request.chat[-1].content

    study = make_study(dyads=4, analysis={"measure": "rate_a"})
    run(study, StandIn(cooperates_with_talk), "behaviour")
    table = (study.report / "tables/effects.tex").read_text()
    assert "rate of A" in table
    assert "& 0.0 & 100.0 & +100.0" in table
