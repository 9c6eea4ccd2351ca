"""Groups, and files as laboratories save them: known cases, and random matches in every layout."""

import json
import random
import re
import shlex
import zipfile
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from support.running import ROOT
from support.studies import SHARED
from support.trajectories import csv, load, saved

from dyadlab import DyadlabError
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.study.yaml_text import parse_yaml

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore::UserWarning")]
CASES = ROOT / "tests/cases"
LONG = "dyad=group seat=player round=period action=contribution"


def values(turns):
    """Each arm's number of dyads and its measures."""
    return [
        {"dyads": arm.size} | {name: sample.mean.value for name, sample in arm.samples.items()}
        for arm in Arms.of([turns]).values()
    ]


def assert_has(turns, *expected):
    found = [
        {name: arm[name] for name in each}
        for arm, each in zip(values(turns), expected, strict=True)
    ]
    assert found == [pytest.approx(each, abs=1e-4) for each in expected]


@pytest.mark.parametrize(
    ("name", "columns", "options", "switching"),
    [
        ("column_per_round.csv", "action=move_r*,bot_r*", {}, 11 / 24),
        ("list_of_matches.json", "action=choices", {}, 5 / 12),
        ("dicts_in_cells.csv", "action=history.me,history.them", {}, 11 / 24),
        ("browser_study", "action=move,bot", {}, 11 / 24),
        ("timeouts.csv", "", {"missing": "timeout"}, 11 / 24),
        ("text_ids.csv", "", {}, 11 / 24),
        ("aligned.dat", "dyad=match action=left,right", {}, 11 / 24),
    ],
)
def test_each_case_gives_its_right_value(name, columns, options, switching):
    assert_has(
        load(CASES / "trajectories" / name, columns, **options),
        {"dyads": 4, "switching": switching},
    )


def test_the_cases_of_groups():
    for name, columns in [("contributions.csv", LONG), ("by_round", "action=rounds.given")]:
        turns = load(CASES / "groups" / name, columns, "0..20", players=4)
        assert_has(turns, {"dyads": 2, "mean_action": 10.625, "switching": 0.375})
    assert_has(
        load(CASES / "groups/three_actions.csv", "", "r,p,s"), {"dyads": 2, "switching": 7 / 12}
    )


@pytest.mark.skipif(not SHARED.exists(), reason="the public data are not beside this checkout")
def test_public_groups_give_their_reference_values():
    def of_agents(name):
        return ",".join(f"agent{number}_{name}" for number in (1, 2, 3))

    columns = f"action={of_agents('strategies')} payoff={of_agents('scores')}"
    turns = load(SHARED / "fairgame/public_goods_gpt4o.csv", columns, "OptionA,OptionB", players=3)
    assert_has(turns, {"dyads": 27, "switching": 0.0631, "rate_a": 0.230864, "payoff": 2.308642})
    columns = "action=uc round=period dyad=subject_unq cluster=session_unq"
    assert_has(
        load(SHARED / "andreozzi/subjects.csv", columns, "0,50,100"),
        {"dyads": 66, "switching": 0.244108, "mean_action": 45.8333},
        {"dyads": 68, "switching": 0.289216, "mean_action": 41.6176},
    )


def test_a_participant_who_left_at_once_is_skipped_with_a_warning():
    with pytest.warns(UserWarning, match=r"skipped, among them all of .*p5.csv"):
        load(CASES / "trajectories/browser_study", "action=move,bot")


def test_a_file_in_another_layout_is_not_skipped():
    Path("in").mkdir()
    saved("round,move,bot\n1,C,D\n2,C,C", "in/a.csv")
    saved("round,pick,reply\n1,C,D\n2,C,C", "in/b.csv")
    with pytest.raises(DyadlabError, match=r"b.csv has no column 'move'"):
        load("in", "action=move,bot")


def test_dyads_keep_their_own_ids():
    turns = load(CASES / "trajectories/text_ids.csv")
    assert set(turns["dyad_id"]) == {"pair-a", "pair-b", "x7", "07"}


# Each writes matches[match][seat][round], and returns the file and its columns.


def cells_of(matches):
    return [
        (m, s, r + 1, a)
        for m, seats in enumerate(matches)
        for s, own in enumerate(seats)
        for r, a in enumerate(own)
    ]


def names(prefix, matches, suffix=""):
    return [f"{prefix}{seat}{suffix}" for seat in range(len(matches[0]))]


def long_table(matches):
    return csv("dyad,seat,round,action", cells_of(matches)), ""


def wide_table(matches):
    rows = [
        (m, r + 1, *played)
        for m, seats in enumerate(matches)
        for r, played in enumerate(zip(*seats))
    ]
    return csv(",".join(["dyad,round", *names("action", matches)]), rows), ""


def column_per_round(matches):
    rows = [
        {f"p{s}_r{r + 1}": a for s, own in enumerate(seats) for r, a in enumerate(own)}
        for seats in matches
    ]
    pl.DataFrame(rows, infer_schema_length=None).write_csv("in.csv")
    return "in.csv", f"action={','.join(names('p', matches, '_r*'))}"


def dicts_in_cells(matches):
    cells = [
        repr([dict(zip(names("p", matches), played)) for played in zip(*seats)])
        for seats in matches
    ]
    pl.DataFrame({"history": cells}).write_csv("in.csv")
    return "in.csv", f"action={','.join(names('history.p', matches))}"


def lists_of_matches(matches):
    record = {name: [seats[s] for seats in matches] for s, name in enumerate(names("p", matches))}
    return saved(record, "in.json"), f"action={','.join(record)}"


def log(matches):
    empty = [""] * len(matches[0])
    rows = [
        row
        for m, seats in enumerate(matches)
        for r, played in enumerate(zip(*seats), 1)
        for row in [
            (m, "intro", "", *empty),
            (m, "cross", r, *empty),
            (m, "choice", r, *played),
            (m, "paid", r, *empty),
        ]
    ]
    return csv(",".join(["dyad,screen,round", *names("action", matches)]), rows), ""


def otree_app(matches):
    header = "participant.code,player.choice,player.payoff,group.id_in_subsession,"
    header += "subsession.round_number,session.code"
    return csv(
        header, [(f"m{m}s{s}", a, 0, m + 1, r, "x") for m, s, r, a in cells_of(matches)]
    ), "action=choice"


def named_by_model(matches):
    rows = [(m, "gpt", r, a) for m, _, r, a in cells_of(matches)]
    return csv("dyad,player,round,action", rows), ""


LAYOUTS = [
    long_table,
    wide_table,
    column_per_round,
    dicts_in_cells,
    lists_of_matches,
    log,
    otree_app,
    named_by_model,
]
ACTIONS = {"C,D": "CD", "r,p,s": "rps", "0..20": range(21), "0,50,100": (0, 50, 100)}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_random_matches_are_read_back(layout, seed):
    rng, (option, actions) = random.Random(seed), list(ACTIONS.items())[seed]
    players = rng.choice([2, 3, 5])
    lengths = [rng.randint(6, 12) for _ in range(rng.randint(3, 5))]
    matches = [[rng.choices(actions, k=length) for _ in range(players)] for length in lengths]
    turns = load(*layout(matches), option, players=players).sort("dyad", "seat", "round")
    read = turns.group_by("dyad", "seat", maintain_order=True).agg("action")
    found = read.group_by("dyad").agg("action")["action"].to_list()
    ours = dict(zip(actions, "ABC")) if isinstance(actions, str) else {a: str(a) for a in actions}
    assert sorted(found) == sorted([[ours[a] for a in own] for own in seats] for seats in matches)


def test_players_named_in_one_column_by_their_models():
    rows = [(m, r, "x + y", "C", "D") for m in (0, 1) for r in (1, 2)]
    turns = load(csv("dyad,round,player,action1,action2", rows))
    assert turns.select("model", "seat", "player").unique().sort("seat").rows() == [
        ("x + y", 0, "x"),
        ("x + y", 1, "y"),
    ]


@pytest.mark.parametrize(
    ("name", "columns", "options", "advice", "cure"),
    [
        ("trajectories/timeouts.csv", "", {}, "--missing", "missing"),
        ("groups/three_actions.csv", "", {"actions": None}, "--actions", "actions"),
        ("groups/contributions.csv", LONG, {"actions": "0..20"}, "--players", "players"),
        ("groups/contributions.csv", LONG, {"actions": None, "players": 4}, "--actions", "actions"),
    ],
)
def test_a_refusals_advice_works_on_the_file(name, columns, options, advice, cure):
    with pytest.raises(DyadlabError, match="Understood so far: CSV") as refusal:
        load(CASES / name, columns, **options)
    (value,) = shlex.split(re.search(rf"{advice} ('.*?'|\d+)", str(refusal.value))[1])
    assert len(
        load(CASES / name, columns, **options | {cure: int(value) if value.isdigit() else value})
    )


def test_a_fifth_player_in_a_group_of_four_is_refused_with_its_row():
    text = (CASES / "groups/contributions.csv").read_text() + "2,5,1,10\n"
    with pytest.raises(DyadlabError, match="row 26: dyad 2 has a player too many"):
        load(saved(text), LONG, "0..20", players=4)
    runs = "\n".join(json.dumps({"rounds": [{"given": [1] * size}] * 2}) for size in (4, 5))
    with pytest.raises(DyadlabError, match="row 2: the actions are those of 5 players"):
        load(saved(runs, "in.jsonl"), "action=rounds.given", "0..20", players=4)


def test_a_number_outside_the_range_is_refused_with_its_row():
    with pytest.raises(DyadlabError, match="row 3: '20' is not one of the whole numbers"):
        load(CASES / "groups/contributions.csv", LONG, "0..10", players=4)


def workbook(**strays):
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(
            [("round", "action1", "action2"), (1, "C", "D"), (2, "D", "D")]
        ):
            sheet.write_row(number, 0, row)
        for place, text in strays.items():
            sheet.write(place, text)
    return "in.xlsx"


@pytest.mark.parametrize("place", ["XFD1048576", "XFD2", "F1048576"])
def test_a_stray_cell_does_no_harm(place):
    assert load(workbook(**{place: "x"}))["action"].to_list() == list("ABBB")


def test_a_workbook_that_unpacks_past_the_limit_is_refused_at_once(monkeypatch):
    monkeypatch.setattr("dyadlab.importing.formats.workbook_size.MAX_UNPACKED_BYTES", 2 * 10**6)
    with zipfile.ZipFile(workbook(), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 3 * 10**6)
    with pytest.raises(DyadlabError, match="unpacks to 3 MB"):
        load("in.xlsx")
    with pytest.raises(DyadlabError, match="unpacks to 3 MB"):  # as one text in many cells
        load(workbook(**{f"E{row}": "x" * 30_000 for row in range(1, 102)}))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("a: &a [x, *a]", "line 1: this value holds an alias of itself"),
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(30)),
            "line 7: .*the limit",
        ),
        ("a: " + "[" * 5000 + "]" * 5000, "nested too deeply"),
    ],
    ids=["itself", "multiplying", "deep"],
)
def test_yaml_that_would_blow_up_is_refused(text, error):
    with pytest.raises(DyadlabError, match=error):
        parse_yaml(text, "in.yaml")


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_a_header_is_found_by_a_field_or_a_round(delimiter):
    cell = "[{'me': 'C',\xa0'them': 'D'}, {'me': 'D', 'them': 'D'}]"
    Path("a.csv").write_text(f"id{delimiter}history\n1{delimiter}{cell}\n")
    Path("b.csv").write_text(
        "A,long,title,above,it\nr1;r2;s1;s2\nC;D;D;D\n".replace(";", delimiter)
    )
    for turns in (load("a.csv", "action=history.me,history.them"), load("b.csv", "action=r*,s*")):
        assert turns.sort("seat", "round")["action"].to_list() == list("ABBB")


def test_a_cell_that_is_cut_short_is_refused_and_not_skipped():
    cells = ["[{'me': 'C'}, {'me': 'D'}]", "[{'me': 'C'}, {'m"]
    pl.DataFrame({"id": [1, 2], "history": cells}).write_csv("in.csv")
    with pytest.raises(DyadlabError, match=r"in\.csv, row 3: .* is not a list or a record"):
        load("in.csv", "action=history.me")


def test_a_mistyped_id_is_pointed_out():
    Path("in.csv").write_text("dyad,seat,round,action\n1,0,1,C\n1,1,1,C\n1,0,2,D\nl,1,2,C\n")
    with pytest.warns(UserWarning, match="1 of 2 matches have fewer players.* row 5"):
        load("in.csv")


@pytest.mark.parametrize("match", ["dyad,", ""])
def test_a_log_may_mix_its_players_and_pay_in_rows_of_their_own(match):
    rows = ["0,1,,", "1,1,,", "0,1,C,", "1,1,D,", "0,1,,0", "1,1,,5"]
    lines = [f"{match}seat,round,action,payoff", *(f"{match and '1,'}{row}" for row in rows)]
    Path("in.csv").write_text("\n".join(lines))
    assert load("in.csv").select("action", "payoff").rows() == [("A", 0), ("B", 5)]
    Path("in.csv").write_text("\n".join(lines).replace("C,", "C,3"))
    with pytest.raises(DyadlabError, match="row 6: the rows of this turn have different payoffs"):
        load("in.csv")


def test_columns_whose_rounds_are_numbered_differently_are_refused():
    Path("in.csv").write_text("c1,c2,p0,p1\nC,D,3,5\n")
    with pytest.raises(DyadlabError, match="p0, but no action in round 0"):
        load("in.csv", "action=c* payoff=p*")
