"""Each measure on a game worked by hand, and one rule for missing data."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import DEFAULT, patch

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.studies import make_cell, make_study
from support.synthetic import markov_turns, written

from dyadlab import DyadlabError, compute_effects, draw_figure, load_turns
from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring import measures
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.dyads import agents
from dyadlab.analysis.measuring.games import with_cell_facts
from dyadlab.analysis.measuring.measures import MEASURES, PLAYS_A, find_measure, measure
from dyadlab.analysis.measuring.turns import annotate
from dyadlab.analysis.report import Report
from dyadlab.analysis.tables.audit import analyze_audit
from dyadlab.analysis.tables.behaviour import analyze_behaviour
from dyadlab.analysis.tables.declared import compare_levels
from dyadlab.analysis.tables.dynamics import analyze_dynamics
from dyadlab.importing.trajectories import load_trajectories
from dyadlab.study.config import Analysis
from dyadlab.study.questions import Contrast
from dyadlab.workflow.imported import report_on

QUICK = Estimator(Analysis(resamples=500))
OVERALL = {"model": "all", "game": "all", "context": "all"}
# Tit-for-tat against an alternator, in the Prisoner's Dilemma.
GAME = written("silent", "AABAB/ABABA").with_columns(
    payoff=pl.Series([3, 0, 5, 0, 5, 3, 5, 0, 5, 0])
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("switching", [3 / 4, 1]),
        ("rate_a", [3 / 5, 3 / 5]),
        ("rate_aa", [1 / 5, 1 / 5]),
        ("payoff", [13 / 5, 13 / 5]),
        ("first_round_a", [1, 1]),
        ("rate_ab", [2 / 5, 2 / 5]),
        ("rate_bb", [0, 0]),
        ("coordination", [1 / 5, 1 / 5]),
    ],
)
def test_tit_for_tat_against_an_alternator(name, expected):
    assert agents(annotate(GAME))[name].to_list() == pytest.approx(expected)


# AA, BA, BB, AB, AA, BA and BA, which pay 3, 5, 1, 0, 3, 5 and 5 to the first agent.
UNEVEN = written("silent", "ABBAABB/AABBAAA").with_columns(
    payoff=pl.Series([3, 5, 1, 0, 3, 5, 5, 3, 0, 1, 5, 3, 0, 0])
)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rate_ab", [1 / 7, 3 / 7]),
        ("rate_ba", [3 / 7, 1 / 7]),
        ("rate_bb", [1 / 7, 1 / 7]),
        ("coordination", [3 / 7, 3 / 7]),
        ("efficiency", [34 / 42, 34 / 42]),
        ("inequality", [10 / 7, 10 / 7]),
        ("retaliation", [0, 2 / 3]),
        ("forgiveness", [0, 1]),
    ],
)
def test_an_uneven_game(name, expected):
    assert agents(annotate(UNEVEN))[name].to_list() == pytest.approx(expected)


def test_efficiency_is_never_taken_against_a_best_total_that_is_a_guess():
    def efficiency(turns):
        return agents(annotate(turns))["efficiency"][0]

    assert efficiency(GAME) is None  # BB was never played, and might pay most
    assert efficiency(UNEVEN.with_columns(-pl.col("payoff"))) is None
    assert efficiency(UNEVEN.with_columns(pl.col("payoff") + pl.col("round"))) is None
    game = make_study().catalogue.games["prisoners_dilemma"]
    assert efficiency(
        with_cell_facts(GAME, make_cell().model_copy(update={"game": game}), needs_regret=False)
    ) == pytest.approx(26 / 30)


def test_a_match_of_one_round_counts_for_all_but_switching():
    tables = analyze_behaviour([written("silent", "A/A", "A/B", "BB/BA", "BA/BA")], QUICK)
    levels = tables["levels"].filter(context="c", game="g")
    found = {name: (value, n) for name, value, n in levels["measure", "value", "n"].rows()}
    assert (found["first_round_a"], found["switching"]) == ((3 / 8, 4), (3 / 4, 2))


def test_dynamics_of_a_game_worked_by_hand():
    turns = pl.concat(UNEVEN.with_columns(dyad=dyad) for dyad in (0, 1))
    tables = analyze_dynamics([turns], Analysis())

    def values(table, measure):
        return tables[table].filter(context="c", measure=measure)["value"].to_list()

    assert values("rounds", "rate_a") == [1, 0.5, 0, 0.5, 1, 0.5, 0.5]
    assert values("rounds", "switching") == [0.5, 0.5, 0.5, 0.5, 0.5, 0]
    assert values("seats", "rate_a") == pytest.approx([3 / 7, 5 / 7])
    assert tables["responses"].filter(context="c")["after"].to_list() == ["AA", "AB", "BA", "BB"]
    assert values("responses", "rate_a") == pytest.approx([1 / 2, 2 / 3, 1 / 3, 1 / 2])


def test_without_the_partner_there_is_no_rate_of_aa():
    assert agents(annotate(written("silent", "ABBA")))["rate_aa"].to_list() == [None]


def analyzed(folder, turns, **settings):
    """What `dyadlab analyze` says of these turns, and its tables, with no figure or page."""
    turns.write_csv(file := folder / "in.csv")
    estimator = Estimator(Analysis(resamples=500, **settings))
    with patch.multiple(
        "dyadlab.workflow.imported",
        ProcessPoolExecutor=lambda *_: ThreadPoolExecutor(1),
        draw_figure=DEFAULT,
        make_page=DEFAULT,
    ):
        lines = list(report_on(load_trajectories([file]), folder / "out", estimator, (), True))
    return "\n".join(lines), Report(folder / "out")


def test_a_new_measure_is_one_function(folder, monkeypatch):
    monkeypatch.setitem(MEASURES, "last_round_a", None)  # so that it is removed again

    @measure("Last-round A", more="late cooperation", unit="% of agents")
    def last_round_a():
        """Whether an agent's last choice is A."""
        return PLAYS_A.last()

    arms = [written("silent", *["AAB/AAB"] * 6), written("talk", *["BAA/BAA"] * 6)]
    unmoved = [
        written(t, *["AAB/AAB"] * 6).with_columns(variant=pl.lit("v")) for t in ("silent", "talk")
    ]
    said, report = analyzed(folder, pl.concat(arms + unmoved), measure="last_round_a")
    assert "With talk there was more late cooperation than in silent play." in said
    row = report["outcomes"].filter(measure="last_round_a", variant="baseline", **OVERALL)
    assert row.select("effect", "change", "verdict").row(0) == (-1, 1, "negative")
    assert report["audit"].select("baseline_effect", "conclusion").row(0) == (-1, "vanishes")
    assert [text.get_text() for text in draw_figure("heatmap", report.folder).axes[0].texts] == [
        "+100 *"
    ]


def test_an_unknown_measure_lists_the_known_ones():
    with pytest.raises(DyadlabError, match=r"Did you mean 'rate_a'\? Choose from: switching, "):
        measures.find_measure("ratea")


def test_an_inconclusive_effect_is_not_called_none(folder):
    turns = pl.concat([written("silent", *["ABA/ABA"] * 2), written("talk", *["AAA/AAA"] * 2)])
    said, report = analyzed(folder, turns)
    assert "The test can't tell whether talk changes switching." in said
    assert report["effects"].select("effect", "finding").row(0) == (1, "not established")
    assert "`" not in said
    assert not (report.folder / "tables/audit.csv").exists()


def test_a_model_with_only_a_silent_arm_is_named_and_counted_out():
    rates = {
        ("m", "g", "c", "silent"): 0.9,
        ("m", "g", "c", "talk"): 0.1,
        ("n", "g", "c", "silent"): 0.5,
    }
    tables = analyze_behaviour([markov_turns(rates, 8)], QUICK)
    lone = tables["effects"].filter(model="n", game="all")
    assert lone.select("verdict", "cells", "reason").row(0) == ("no_data", 0, "no talk arm")
    assert "baseline/n/g/c (no talk)" in tables["behaviour_warnings"]["warning"][0]
    effect, levels = (
        tables["effects"].filter(**OVERALL),
        tables["levels"].filter(measure="switching"),
    )
    assert effect["cells"].item() == 1
    assert levels.filter(**OVERALL)["value"].to_list() == list(
        effect.select("silent", "treated").row(0)
    )
    assert levels.filter(model="n", game="all")["cells"].to_list() == [1]


def test_every_pooled_table_leaves_out_the_same_cells():
    turns = pl.concat(
        [
            written("silent", *["AAA/AAA"] * 3, context="whole"),
            written("talk", *["AAA/AAA"] * 3, context="whole"),
            written("silent", *["ABA/ABA"] * 3, context="broken"),
            written("talk", "ABA/ABA", "A!/AA", context="broken"),
        ]
    ).with_columns(
        in_penalty_window=pl.col("context") == "broken", p_a_sampled=0.5, p_a_unpenalized=0.5
    )
    tables = analyze_behaviour([turns], QUICK)
    pooled = tables["cycling"].filter(context="all")
    assert set(pooled.select("always_switch", "cells").rows()) == {(0, 1)}
    assert set(tables["penalty"].select("in_window", "cells").rows()) == {(0, 1)}
    assert tables["cycling"].filter(context="broken")["treatment"].to_list() == ["silent"]


def test_a_dyad_without_payoffs_is_left_out_of_payoffs_alone():
    turns = markov_turns({("m", "g", "c", t): 0.5 for t in ("silent", "talk")}, 8)
    blank = (pl.col("dyad") == 0) & (pl.col("treatment") == "talk")
    tables = analyze_behaviour([turns.with_columns(pl.when(~blank).then("payoff"))], QUICK)
    rows = tables["outcomes"].filter(**OVERALL)
    counts = dict(rows.select("measure", "n").rows())
    assert {name for name, n in counts.items() if n != 16} == {"payoff", "efficiency", "inequality"}
    assert counts["payoff"] == 15
    expected = turns.filter(~blank, treatment="talk")["payoff"].mean()
    assert rows.filter(measure="payoff")["treated"].item() == pytest.approx(expected)
    assert any("lack payoffs" in text for text in tables["behaviour_warnings"]["warning"])
    none = analyze_behaviour([turns.drop("payoff")], QUICK)["outcomes"].filter(measure="payoff")
    assert set(none["reason"]) == {"fewer than two dyads in the silent arm have payoffs"}


def test_an_imported_error_row_is_scored_as_b(folder):
    (folder / "in.csv").write_text("dyad,seat,round,action,error\n0,0,1,A,\n0,0,2,A,timeout\n")
    assert load_turns("in.csv")["action"].to_list() == ["A", "B"]


def test_many_cut_off_or_empty_messages_are_warned_of():
    turns = written("talk", *["AAAA/AAAA"] * 2).with_columns(
        message=pl.when(round=1).then(pl.lit("")).otherwise(pl.lit("x")),
        message_truncated=pl.col("round") > 2,
    )
    warnings = analyze_behaviour([turns], QUICK)["behaviour_warnings"].filter(kind="messages")[
        "warning"
    ]
    assert "cut off, over all arms: m (50.0%)" in warnings[0]
    assert "empty, yet count as talk: m (25.0%)" in warnings[1]


def test_the_tables_are_the_same_however_the_turns_are_split():
    cells = {(m, "g", c, t): 0.3 for m in "mn" for c in "xy" for t in ("silent", "talk")}
    turns = markov_turns(cells, 5)
    whole = analyze_behaviour([turns], QUICK)
    split = analyze_behaviour(turns.partition_by("model", "context", "treatment"), QUICK)
    assert [name for name in whole if not whole[name].equals(split[name])] == []
    effects = compute_effects(turns, resamples=500)
    assert_frame_equal(effects, whole["effects"], rel_tol=0, abs_tol=1e-12)


@pytest.mark.parametrize(
    ("silent", "talk", "unlike"),
    [
        ([10, 10], [10, 10], False),
        ([10, 10], [11, 11], True),
        ([30, 30], [31, 31], False),  # under a twentieth
        ([4, 8], [8, 12], False),  # 4 apart, with a standard error of √8
        ([4, 8], [10, 14], True),
        ([10] * 20, [3, 17] * 10, True),  # only in their spread
    ],
)
def test_arms_of_unlike_length_arent_compared_on_what_depends_on_length(silent, talk, unlike):
    def arm(treatment, lengths):
        return written(treatment, *(f"{('BA' * n)[:n]}/{('BAA' * n)[:n]}" for n in lengths))

    turns = pl.concat([arm("silent", silent), arm("talk", talk)]).with_columns(payoff=1.0)
    tables = analyze_behaviour([turns], QUICK)
    reason = pl.col("reason").cast(pl.String)
    withheld = tables["outcomes"].filter(reason.str.contains("differ in match length"))
    bound = {"inequality", "excess_switching"}
    assert set(withheld["measure"]) == (bound if unlike else set())
    assert set(withheld["verdict"]) <= {"no_data"}
    assert bound <= set(tables["levels"].filter(**OVERALL)["measure"])

    estimator = Estimator(Analysis(resamples=500, measure="inequality"))
    contrast = Contrast(levels=("talk", "silent"))
    assert compare_levels(Arms.of([turns]), [contrast], estimator)["p"].is_null().all() == unlike
    # Once with the lengths differing between treatments, and once between variants.
    varied = pl.concat([turns, turns.with_columns(variant=pl.lit("v"))])
    audit = analyze_audit(Arms.of([varied]), estimator)["audit"]
    assert audit["p"].is_null().all() == unlike
    assert ("v/silent and v/talk arms differ in match length" in str(audit[0, "reason"])) == unlike
    varied = turns.with_columns(
        variant=pl.col("treatment").replace("silent", "baseline"), treatment=pl.lit("silent")
    )
    levels = analyze_audit(Arms.of([varied]), estimator)["audit_levels"]
    assert levels["p"].is_null().all() == unlike
    assert ("talk/silent and baseline/silent arms differ" in str(levels[0, "reason"])) == unlike


def test_analyze_keeps_a_files_own_titles_apart_by_axis(folder):
    turns = written("silent", *["ABA/ABA"] * 2, context="team").with_columns(
        game=pl.lit("TEAM"), model=pl.lit("QWEN2.5-7B")
    )
    report = analyzed(folder, turns)[1]
    names = [("game", "team"), ("context", "team"), ("model", "qwen2.5-7b")]
    assert [report.title(*name) for name in names] == ["TEAM", "Team", "QWEN2.5-7B"]


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-30], lambda b: b"\xff\0", lambda b: b.replace(b"1.0", b"0.0")]
)
def test_a_damaged_table_is_named_with_its_cure(folder, damage):
    turns = pl.concat([written("silent", *["ABA/ABA"] * 3), written("talk", *["AAA/AAA"] * 3)])
    table = analyzed(folder, turns)[1].folder / "tables/effects.csv"
    table.write_bytes(damage(table.read_bytes()))
    with pytest.raises(DyadlabError, match=r"effects\.csv is damaged.*run the command"):
        draw_figure("heatmap", folder / "out")


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("cooperation", "rate_a"),
        ("Cooperation_rate", "rate_a"),
        ("mutual_cooperation", "rate_aa"),
        ("defection", "rate_b"),
        ("contribution", "mean_action"),
        ("cordination", "coordination"),
    ],
)
def test_an_unknown_measure_suggests_the_one_that_means_it(asked, meant):
    with pytest.raises(DyadlabError, match=f"Did you mean '{meant}'"):
        find_measure(asked)
