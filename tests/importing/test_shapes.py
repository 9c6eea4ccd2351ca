"""Each shape and format that people have gives the same turns, and a doubtful guess stops."""

import re
import sys
from pathlib import Path

import polars as pl
import pytest
from support.studies import SHARED
from support.trajectories import FOUR, PEOPLE, csv, load, matches, saved
from typer.testing import CliRunner

from dyadlab import DyadlabError, compare, load_turns
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.dyads import agents, dyads
from dyadlab.analysis.measuring.turns import annotate
from dyadlab.cli import app
from dyadlab.importing.formats import files
from dyadlab.importing.options import Options
from dyadlab.importing.trajectories import load_trajectories
from dyadlab.results import CELL

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore::UserWarning")]
CASES = Path(__file__).parents[1] / "cases/trajectories"


def switching(turns):
    return dyads(agents(annotate(turns)))["switching"].mean()


@pytest.mark.parametrize(
    ("name", "columns", "options"),
    [
        ("subject_partner.csv", PEOPLE, {}),
        ("noise_column.csv", "error=", {}),
        ("game_is_match_number.csv", "dyad=game seat=subject", {}),
        ("message_lists.csv", "message=said1,said2", {}),
        ("no_round.csv", "", {"rounds_in_order": True}),
        ("action_strings.csv", "dyad=match seat=player action=moves", {}),
        ("nested_rounds.jsonl", "action=history.left,history.right", {}),
        ("per_match", "action=left,right", {}),
        ("labels_by_match.csv", "labels=nice,nasty", {"actions": None}),
        ("arms_without_control.csv", "", {}),
        ("sections.csv", "", {}),
        ("table.dta", "", {}),
        ("table.rda", "", {}),
        ("otree_wide.csv", "action=choice", {}),
        ("ztree.xls", "action=choice", {"actions": "1,0"}),
    ],
)
def test_each_case_gives_its_four_matches(name, columns, options):
    turns = load(CASES / name, columns, **options)
    assert matches(turns) == sorted(FOUR)
    assert set(turns["round"]) == {1, 2, 3, 4}
    assert switching(turns) == pytest.approx(11 / 24)


def test_a_key_a_round():
    turns = load(CASES / "keyed_rounds.json", "action=left,right", rounds_in_order=True)
    assert (matches(turns), switching(turns)) == (FOUR[:1], 0.5)


def test_a_game_that_numbers_the_matches_makes_no_cells():
    turns = load(CASES / "game_is_match_number.csv", "dyad=game seat=subject")
    cells = {key[-1]: switching(rows) for key, rows in turns.group_by(CELL)}
    assert turns.n_unique(CELL) == 2
    assert cells == pytest.approx({"silent": 1 / 3, "talk": 7 / 12})


def test_lists_of_messages_are_kept():
    turns = load(CASES / "message_lists.csv", "message=said1,said2")
    assert turns["message"].count() == 32
    assert turns["message"][:5].to_list() == ["hi", "let's go, ok?", "yes", "bye", "hello"]
    said = ['"a", b]', None]
    pl.DataFrame({"action": [["C", "D"]], "message": [said]}).write_parquet("in.parquet")
    assert load("in.parquet")["message"].to_list() == said


def test_analyze_shows_what_it_understood_and_describes_arms_without_a_control():
    case = CASES / "arms_without_control.csv"
    options = ["--out", "out", "--actions", "C,D", "--resamples", "100"]
    lines = CliRunner().invoke(app, ["analyze", str(case), *options]).output.splitlines()
    assert lines[:5] == [
        f"Read {case}: CSV, a row for each player and round.",
        "  Columns: treatment; dyad; seat; round; action",
        "  Ignored: none",
        "Dyads: 4. Cells: 2. Turns: 32. Rounds: 16 (4 a dyad).",
        "First match: CCDC / CDDD (A is 'c', B is 'd').",
    ]
    assert "Switching over all 2 dyads (baseline, low): 0.333333" in lines
    assert "Switching over all 2 dyads (baseline, high): 0.583333" in lines
    assert any("--treatment silent=NAME" in line for line in lines)


def test_the_summary_shows_gaps_and_ignored_columns():
    path = Path(csv("Pair,round,action,Age", [(7, 1, "go", 30), (7, 3, "stop", 30)]))
    summary = load_trajectories([path], Options({"dyad": ["pair"]})).summary
    assert summary[1:3] == ["  Columns: dyad=Pair; round; action", "  Ignored: Age"]
    assert summary[-1] == "First match: A-B (A is 'go', B is 'stop')."


@pytest.mark.parametrize(
    ("name", "columns", "message"),
    [
        ("subject_partner.csv", "dyad=subject action=own,other", "add --both-sides"),
        ("subject_partner.csv", "dyad=subject action=own", "--column partner=partner"),
        ("subject_partner.csv", "subject=subject action=own,other", "--column partner_action="),
        ("subject_partner.csv", "partner=partner action=own", "--column subject=NAME"),
        ("noise_column.csv", "", "'error' holds 0.1, and would end 2 of 4 dyads early"),
        ("game_is_match_number.csv", "seat=subject", "'game' holds 1, 2, 3 and 1 more"),
        ("no_round.csv", "", "--rounds-in-order"),
        ("keyed_rounds.json", "action=left,right", "--rounds-in-order"),
        ("nested_rounds.jsonl", "", "action=history.left,history.right"),
        ("labels_by_match.csv", "labels=nice,nasty", "in place of --actions"),
        ("otree_wide.csv", "", "--column action=NAME"),
        ("sections.csv", "action=", "needs the name of a column"),
    ],
)
def test_a_doubtful_file_is_refused_with_the_option_to_add(name, columns, message):
    with pytest.raises(DyadlabError, match=re.escape(message)):
        load(CASES / name, columns)


TWO_TABLES = "Calm\nround,action\n1,C\n2,C\n\nTense\nround,action\n1,D\n2,C\n"
TWO_APPS = (
    "participant.code,a.1.player.x,a.1.group.id_in_subsession,b.1.player.x,"
    "b.1.group.id_in_subsession\np,C,1,D,1\nq,C,1,C,1\n"
)
LIAR = "subject,partner,round,own,other\n1,2,1,C,C\n2,1,1,D,C\n"


@pytest.mark.parametrize(
    ("text", "name", "columns", "message"),
    [
        (LIAR, "in.csv", PEOPLE, "row 2: the partner's move in round 1 is not"),
        (LIAR.replace("2,1,1", "2,2,1"), "in.csv", PEOPLE, "row 3: subject 2 is its own partner"),
        (LIAR.replace("D,C", "C,X"), "in.csv", PEOPLE, "row 3: 'X' is a third action"),
        (
            "dyad,id,round,action\n1,a,1,C\n1,b,1,C\n1,c,1,C",
            "in.csv",
            "subject=id",
            "more than 2",
        ),
        (TWO_TABLES, "in.csv", "", "in the tables Calm, Tense. Choose one with --sheet"),
        (TWO_APPS, "in.csv", "action=x", "in the apps a, b. Choose one with --sheet"),
        ("dyad,round,action\n1,1,C\nround,dyad,action\n2,1,C", "in.csv", "", "another header"),
        ("round,action,error\n1,C,5\n2,C,5\n1,C,0", "in.csv", "", "--column error="),
        ("action\tmessage\n[C, D]\t['hi']", "in.csv", "", "actions and messages differ in length"),
        ("action\tmessage\n[C]\t[open('ran', 'w')]", "in.csv", "", "not a list of quoted texts"),
        ("dyad,action\n1,CCDC\n2,CXDC", "in.csv", "", "row 3: 'X' is a third action"),
        (
            '{"h": [["C", "C", "D"], ["D", "D", "C"]]}',
            "in.json",
            "action=h.0,h.1",
            "not one move for each",
        ),
        ('{"p": {"action": ["C"]}, "q": {"action": ["D"]}}', "in.json", "", "p.action, q.action"),
        ('{"round": 1, "action": "C"}\n{"round": 2, "ac', "in.jsonl", "", "row 2: not a JSON"),
        ('{"a":' * 60 + "1" + "}" * 60, "in.json", "", "over 50 levels deep"),
        ("[" * 100_000, "in.json", "", "over 50 levels deep"),
        ('{"dyad": [1, 1, 2], "action": ["C", "D", "C"]}', "in.json", "", "saved by columns"),
        ('{"h": [{"m": ["C", "D"]}, {"m": ["C", "C"]}]}', "in.json", "action=h.m", "two moves"),
        ('{"h": [{"agent": 1, "m": "C"}, {"agent": 2}]}', "in.json", "action=h.m", "seat=h.agent"),
        ("dyad,action\n1,CC CD DD", "in.csv", "", "is a third action"),
        ("dyad,round,action\n1,1,C\nNA,2,C", "in.csv", "", "row 3: the dyad is empty"),
        ("round,action,error\n1,C,1/8\n1,C,0", "in.csv", "", "--column error="),
        ("round,coop,ocoop\n1,C,D\n1,D,C", "in.csv", "action=coop,ocoop", "there twice"),
        ("not Stata", "in.dta", "", "can't be read as Stata's"),
        ("not R", "in.rda", "", "can't be read as R's"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_is_refused_with_its_cause(text, name, columns, message):
    with pytest.raises(DyadlabError, match=re.escape(message)):
        load(saved(text, name), columns)
    assert not Path("ran").exists()


def test_sheet_chooses_a_table_or_an_app():
    assert matches(load(saved(TWO_TABLES), sheet="tense")) == [("DC",)]
    assert matches(load(saved(TWO_APPS), "action=x", sheet="b")) == [("D", "C")]


def test_a_doubt_is_settled_by_naming_the_column():
    turns = load(CASES / "noise_column.csv", "error=error")
    assert turns["error"].count() == 16
    assert (
        load(CASES / "game_is_match_number.csv", "seat=subject game=game")["game"].n_unique() == 4
    )
    twice = load(CASES / "subject_partner.csv", "dyad=subject action=own,other partner_action=")
    assert len(matches(twice)) == 8


def test_rows_in_order_are_not_joined_across_an_unused_match_id():
    path = csv("match_id,action1,action2", [(1, "C", "C"), (2, "D", "D")])
    with pytest.raises(DyadlabError, match="--column dyad=match_id"):
        load(path, rounds_in_order=True)
    assert matches(load(path, "dyad=", rounds_in_order=True)) == [("CD", "CD")]


def test_numbered_keys_keep_their_order_and_their_gaps():
    rounds = {f"round_{n}_log": {"a": "C", "b": "D"} for n in (10, 7, 8)} | {"player9": {}}
    turns = load(saved(rounds, "in.json"), "action=a,b", rounds_in_order=True)
    assert set(turns["round"]) == {1, 2, 4}


def test_the_command_reads_json_with_an_unused_subject():
    path = Path(saved([{"round": 1, "action": "A", "subject": 7}], "in.json"))
    assert "--column subject=subject" in load_trajectories([path]).notes[0]


def test_otrees_treatment_may_come_from_another_app():
    wide = pl.read_csv(CASES / "otree_wide.csv")
    wide.with_columns(pl.lit("talk").alias("intro.1.player.arm")).write_csv("in.csv")
    turns = load("in.csv", "action=choice treatment=intro.1.player.arm")
    assert (set(turns["treatment"]), matches(turns)) == ({"talk"}, sorted(FOUR))


def test_ztrees_groups_pair_subjects_beside_an_unused_partner():
    rows = ["Period Subject Group Partner Action", "1 1 1 2 C", "1 2 1 1 D"]
    text = "\n".join(f"260101_1200 1 subjects {row}" for row in rows).replace(" ", "\t")
    assert matches(load(saved(text, "in.xls"))) == [("C", "D")]


def test_a_ztree_period_without_the_action_is_left_out_aloud():
    rows = ["Period Subject Group Action", "1 1 1 C", "1 2 1 D", "Period Subject Group Guess"]
    lines = (f"260101_1200 1 subjects {row}" for row in [*rows, "2 1 1 C", "2 2 1 C"])
    with pytest.warns(UserWarning, match="under 1 of its headers have no action"):
        turns = load_turns(saved("\n".join(lines).replace(" ", "\t"), "in.xls"), actions=["C", "D"])
    assert matches(turns) == [("C", "D")]


def test_an_empty_file_among_others_is_a_failed_match():
    with pytest.warns(UserWarning, match="1 matches have no rounds"):
        assert len(load_turns(saved("round,action\n1,A"), saved("", "failed.csv"))) == 1


def test_failed_matches_are_skipped_and_counted():
    good = {"h": [{"a": "C", "b": "D"}, None, {"a": "C", "b": "C"}]}
    failed = [{"h": [], "error": "timeout"}, {"h": None}, {"error": "refused"}]
    with pytest.warns(UserWarning, match="3 matches have no rounds"):
        turns = load(saved([good, *failed], "in.json"), "action=h.a,h.b")
    assert turns["round"].to_list() == [1, 3, 1, 3]
    Path("logs").mkdir()
    for number, match in enumerate([good, *failed]):
        saved(match, f"logs/{number}.json")
    with pytest.warns(UserWarning, match="3 matches have no rounds"):
        assert matches(load("logs", "action=h.a,h.b")) == matches(turns) == [("CC", "DC")]


def test_a_record_without_moves_is_a_gap_or_a_failed_match():
    rounds = {"r1": {"a": "C", "b": "C"}, "r2": {"a": None, "b": None}, "r3": {"a": "D", "b": "C"}}
    turns = load(saved(rounds, "in.json"), "action=a,b", rounds_in_order=True)
    assert set(turns["round"]) == {1, 3}
    with pytest.warns(UserWarning, match="2 matches have no rounds"):
        load(saved([{"action": ["C"]}, {"action": []}, {"id": 3}], "in.json"))


def test_a_label_may_be_its_columns_name():
    rows = [(1, "share"), (2, "keep"), ("Round", "Share"), (1, "share")]
    turns = load(csv("round,share", rows), "action=share", actions="share,keep")
    assert matches(turns) == [("C",), ("CD",)]


def test_subjects_of_two_files_are_told_apart_by_the_files_name():
    paths = [saved("id,round,action\n1,1,A\n", name) for name in ("one.csv", "two.csv")]
    with pytest.warns(UserWarning, match="in more than one file"):
        assert load_turns(*paths, columns={"subject": "id"})["subject"].n_unique() == 1
    assert load_turns(*paths, columns={"subject": "file,id"})["subject"].n_unique() == 2


def test_a_matchs_total_is_not_taken_for_a_turns_payoff():
    turns = load(saved({"payoff": 9, "h": [{"a": "C"}, {"a": "D"}]}, "in.json"), "action=h.a")
    assert "payoff" not in turns
    assert turns["payoff_in_file"].to_list() == [9, 9]


def test_new_groups_start_new_matches():
    groups = {1: "1122", 2: "2211", 3: "1212", 4: "1122"}
    rows = [(n, r, group, "CD"[r > 2]) for r in groups for n, group in enumerate(groups[r])]
    turns = load(csv("id,round,pair,action", rows), "subject=id group=pair")
    assert matches(turns) == [("CC", "CC")] * 2 + [("D", "D")] * 4
    assert set(turns["round"]) == {1, 2}


def test_subjects_whose_partner_is_unknown_play_alone():
    rows = [(id, game, 1, "C", "CD"[id % 2], id // 2) for id in range(4) for game in (1, 2)]
    columns = "subject=id dyad=game partner_action=other cluster=session"
    turns = load(csv("id,game,round,action,other,session", rows), columns)
    assert (turns["dyad"].n_unique(), set(turns["seat"]), turns.n_unique(CELL)) == (8, {0}, 1)
    people = turns.select("subject", "cluster", "partner_action").unique().sort("subject")
    assert people.rows() == [("0", "0", "A"), ("1", "0", "B"), ("2", "1", "A"), ("3", "1", "B")]


@pytest.mark.skipif(
    not SHARED.exists(), reason="the public trajectories are not beside this checkout"
)
def test_dal_bo_and_frechettes_subjects():
    columns = "subject=id dyad=game round=period action=choice partner_action=other.choice"
    turns = load(SHARED / "dal-bo-frechette/DF2011.csv", columns)
    assert (len(turns), turns.n_unique(["treatment", "subject"])) == (7358, 266)
    assert set(turns["seat"]) == {0}
    assert switching(turns) == pytest.approx(0.156686, abs=5e-7)


def test_other_columns_are_kept_and_never_taken_for_ours():
    rows = [(1, r, "CD"[r % 2], 30, "007", 0.5, r, "x", "y", "z") for r in (1, 2)]
    header = "dyad,round,action,Age,Code,Share,id,subject,failed,truncated"
    with pytest.warns(UserWarning, match="add --column subject=subject"):
        turns = load(csv(header, rows))
    assert turns.drop(*CELL, "dyad", "seat", "round", "action", "shape").row(0, named=True) == {
        "age": 30,
        "code": "007",
        "share": 0.5,
        "id_in_file": 1,
        "subject_in_file": "x",
        "failed_in_file": "y",
        "truncated_in_file": "z",
    }
    assert switching(turns) == 1
    assert "prompt_hash_in_file" not in load_turns(CASES.parents[1] / "format_1/results/s")


def test_a_folder_past_the_limit_or_of_mixed_files_is_refused(monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 3)
    with pytest.raises(DyadlabError, match="over 3 files"):
        load(CASES / "per_match")
    monkeypatch.setattr(files, "MAX_FILES", 100)
    with pytest.raises(DyadlabError, match="files of several kinds"):
        load(CASES)


def test_a_missing_reader_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(DyadlabError, match="pip install pyreadstat rdata"):
        load(CASES / "table.rda")


def level(turns, measure):
    return Arms.of([turns]).popitem()[1].samples[measure].mean.value


def test_running_totals_stop_until_the_option_settles_them():
    path, columns = CASES / "running_totals.csv", "dyad=match action=left,right"
    columns += " payoff=left_score,right_score"
    with pytest.raises(DyadlabError, match="add --running-totals"):
        load(path, columns)
    assert level(load(path, columns, running_totals=True), "payoff") == pytest.approx(2.25)
    assert level(load(path, columns, running_totals=False), "payoff") == pytest.approx(5.91, 0.001)


@pytest.mark.parametrize("columns", ["action=first,second", "action=first partner_action=second"])
def test_matches_from_both_sides_count_once(columns):
    with pytest.raises(DyadlabError, match="add --both-sides"):
        load(CASES / "both_sides.csv", columns)
    turns = load(CASES / "both_sides.csv", columns, both_sides=True)
    assert (turns["dyad"].n_unique(), switching(turns)) == (4, pytest.approx(11 / 24))
    assert load(CASES / "both_sides.csv", columns, both_sides=False)["dyad"].n_unique() == 8


def test_a_tournament_in_both_orders_is_not_one_match_from_both_sides():
    players = ["CCCC", "DDDD", "CDCD", "DCCC"]
    rows = [(r + 1, a[r], b[r]) for a in players for b in players for r in range(4)]
    assert load(csv("round,move1,move2", rows), "action=move1,move2")["dyad"].n_unique() == 16


@pytest.mark.parametrize("words", [("stag", "hare"), ("zebra", "ant"), ("ant", "zebra")])
def test_the_action_that_pays_both_more_is_cooperation(words):
    text = (CASES / "stag_hare.csv").read_text()
    path = saved(text.replace("stag", words[0]).replace("hare", words[1]))
    assert level(load(path, actions=None), "first_round_a") == 0.75


def test_labels_that_say_nothing_are_never_called_cooperation():
    arms = {"silent": "Red", "talk": "Blue"}
    rows = [(t, d, r, move) for t, move in arms.items() for d in range(8) for r in (1, 2)]
    turns = load(csv("treatment,dyad,round,action", rows), actions=None)
    findings = compare(turns, levels=["talk", "silent"], measure="rate_a")["finding"]
    assert set(findings) == {"more “Blue”"}
