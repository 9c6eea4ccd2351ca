"""`dyadlab analyze` and `load_turns` on files as people have them."""

import json
import random
import re
import shlex
from itertools import product

import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.running import ROOT, call
from support.studies import SHARED

from dyadlab import DyadlabError, load_turns
from dyadlab.importing.trajectories import load_trajectories
from dyadlab.workflow.design import design_of_turns

pytestmark = pytest.mark.usefixtures("folder")
HEADER = "dyad,seat,round,action,payoff,treatment,context"
GAMES = {("silent", 0): ("ABA", "BBA"), ("silent", 1): ("AB", "AA"), ("talk", 0): ("AAA", "AAB")}
ROWS = [
    f"{dyad},{seat},{round},{action},{1.5 if action == 'A' else 2.5},{treatment},café"
    for (treatment, dyad), both in GAMES.items()
    for seat, actions in enumerate(both)
    for round, action in enumerate(actions, 1)
]
CLEAN = "\n".join([HEADER, *ROWS]) + "\n"
CORE = ["treatment", "dyad", "seat", "round", "action"]


def load(content, name="in.csv", **options):
    with open(name, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return load_turns(name, **options)


def played(turns):
    moves = turns.group_by(CORE[:3], maintain_order=True).agg(pl.col("action").str.join())
    return {key: tuple(rows["action"]) for key, rows in moves.group_by(CORE[:2])}


def test_a_clean_file():
    turns = load(CLEAN)
    assert played(turns) == GAMES
    assert turns.select("payoff", "context").row(0) == (1.5, "café")


SAVED = {
    "semicolons and decimal commas": lambda t: t.replace(",", ";").replace(".", ","),
    "tabs": lambda t: t.replace(",", "\t"),
    "quoted": lambda t: re.sub(r"[^,\n]+", r'"\g<0>"', t),
    "case": str.upper,
    "a stray period": lambda t: t.replace("silent", "Silent.", 1),
    "spaces": lambda t: t.replace(",", " , ").replace("\n", " \n"),
    "empty rows": lambda t: "\n" + t.replace("\n", "\n\n,,,,,,\n", 3),
    "title": lambda t: "My experiment, 2026\nsep=,\n" + t,
    "crlf": lambda t: t.replace("\n", "\r\n"),
    "trailing delimiter": lambda t: t.replace("\n", ",\n"),
    "float ids": lambda t: re.sub(r"(?m)^(\d),(\d),(\d)", r"\1.0,\2.0,\3.0", t),
}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(sorted(SAVED)),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"]),
    st.integers(0, 99),
)
def test_however_it_was_saved_it_reads_the_same(way, encoding, seed):
    rows = random.Random(seed).sample(ROWS, len(ROWS))
    assert load(SAVED[way]("\n".join([HEADER, *rows]) + "\n").encode(encoding)).equals(load(CLEAN))


def test_other_formats(folder):
    expected, table = load(CLEAN), pl.read_csv(CLEAN.encode())
    table.write_parquet("in.parquet")
    table.write_ndjson("in.jsonl")
    table.write_excel("in.xlsx", position="B3")
    for name in ("in.parquet", "in.jsonl", "in.xlsx"):
        assert load_turns(name).equals(expected)


def test_both_players_in_a_row_with_their_own_names():
    rows = [
        f"{'chat' if treatment == 'talk' else 'Control'},{round},{'CD'[a == 'B']},{'CD'[b == 'B']}"
        for (treatment, _), both in GAMES.items()
        for round, (a, b) in enumerate(zip(*both), 1)
    ]
    options = {
        "columns": {"treatment": "Arm", "round": "period", "action": ["P1 move", "P2 move"]},
        "treatments": {"silent": "control", "talk": "chat"},
    }
    text = "\n".join(["Arm,Period,P1 move,P2 move", *rows])
    assert played(load(text, **options)) == GAMES
    assert played(load(text, actions=("D", "C"), **options))["talk", 0] == ("BBB", "BBA")
    with pytest.raises(DyadlabError, match="row 3: round 3 doesn't follow"):
        load("\n".join(["Arm,Period,P1 move,P2 move", rows[0], rows[2], rows[1]]), **options)


def test_a_match_a_row_with_lists():
    matches = [
        {"treatment": t, "action1": list(a), "action2": list(b)} for (t, _), (a, b) in GAMES.items()
    ]
    pl.DataFrame(matches).write_parquet("in.parquet")
    as_text = [
        "treatment;action1;action2",
        *(";".join(map(str, match.values())) for match in matches),
    ]
    for turns in (
        load("\n".join(map(json.dumps, matches)), "in.jsonl"),
        load("\n".join(as_text)),
        load_turns("in.parquet"),
    ):
        assert [played(turns)[key] for key in sorted(played(turns))] == list(GAMES.values())


def test_equal_ids_in_two_files_are_two_dyads():
    load(CLEAN, "other.csv")
    load(CLEAN)
    assert len(played(load_turns("in.csv", "other.csv", "in.csv"))) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN + "5,0,1,C,1,talk,café", "in.csv, row 18: 'C' is a third action"),
        (
            "Title\n\n" + CLEAN + "\n" + ROWS[1],
            "in.csv, row 21: round 2 of dyad 0, seat 0 is there twice",
        ),
        (CLEAN + "0,2,1,A,1,talk,café", "row 18: dyad 0 has a player too many"),
        (
            CLEAN.replace("action", "move"),
            "has no column 'action'. It has: dyad, seat, round, move",
        ),
        (CLEAN.replace("round", "period"), "has no column 'round'"),
        (CLEAN.replace("0,0,2,", "0,0,two,", 1), "row 3: the round 'two' is not a whole number"),
        (CLEAN.replace("1.5", '"1,500"', 1), "row 2: the payoff '1,500' is ambiguous"),
        (CLEAN.replace("1.5", "1,5", 1), "row 2: more fields than the header"),
        (
            CLEAN.replace("1.5", '"1,5"', 1).replace("2.5", "2.500", 1),
            "row 3: the payoff '2.500' is ambiguous",
        ),
        (
            CLEAN.replace("café\n0,0,2", '"café\n0,0,2', 1).replace(
                "café\n0,1,1", 'café"\n0,1,1', 1
            ),
            "row 2: a quotation mark",
        ),
        (
            "dyad;action1;action2\n" + "m;[A, B];[A, A]\n" * 2,
            "row 3: round 1 of dyad m, seat 0 is there twice",
        ),
        (HEADER, "no rows"),
        ("", "is empty"),
    ],
)
def test_what_cannot_be_read_is_refused_with_its_row(text, message):
    with pytest.raises(DyadlabError, match=re.escape(message)):
        load(text)


def test_na_is_a_gap_and_an_error_stays_though_its_action_is_blank():
    turns = load("dyad,round,action,error\n0,1,C,\n0,2,NA,\n0,3,C,false\n1,1,C,\n1,2,,unreadable\n")
    assert turns.select("round", "action", "error").rows() == [
        (1, "A", None),
        (3, "A", None),
        (1, "A", None),
        (2, "B", "unreadable"),
    ]


def test_input_over_the_limit_is_refused_unread(folder):
    with (folder / "huge.csv").open("wb") as file:
        file.truncate(1_000_000_001)
    with pytest.raises(DyadlabError, match="over 1 GB"):
        load_turns("huge.csv")


@pytest.mark.slow
def test_one_seat_and_one_arm_give_descriptive_results(folder):
    (folder / "in.csv").write_text(
        "dyad,round,action\nx,1,A\nx,2,B\nx,4,A\nx,5,A\ny,1,B\ny,2,\ny,3,A\ny,4,B\n"
    )
    output = call("dyadlab", "analyze", "in.csv", "--out", "out", cwd=folder)
    assert "Switching over all 2 dyads (baseline, observed): 0.750000" in output
    assert "descriptive" in (folder / "out/index.html").read_text()
    assert len(list(folder.glob("out/figures/*.png"))) == 8


@pytest.mark.slow
@pytest.mark.skipif(
    not SHARED.exists(), reason="the public trajectories are not beside this checkout"
)
@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("akata/experiment_pd.csv", {"dyads": "64", "all": 0.079861}),
        (
            "fairgame/all_results_en.csv",
            {
                "dyads": "1,680",
                "all": 0.183532,
                "prisoner-dilemma": 0.231404,
                "snow-drift": 0.184954,
                "stag-hunt": 0.112731,
                "harmony-game": 0.018287,
                "battle-sexes": 0.274537,
            },
        ),
    ],
)
def test_the_documented_commands_give_the_reference_rates(folder, file, expected):
    name, manual = file.split("/")[1], (ROOT / "docs/your-data.md").read_text().replace("\\\n", "")
    (folder / name).symlink_to(SHARED / file)
    command = shlex.split(re.search(rf"dyadlab analyze {name}.*", manual)[0])
    output = call(*command, cwd=folder)
    assert f"all {expected['dyads']} dyads (baseline, observed): {expected['all']:.6f}" in output
    arms = pl.read_csv(folder / command[command.index("--out") + 1] / "tables/arms.csv")
    for game in expected.keys() - {"dyads", "all"}:
        assert round(arms.filter(game=game)["switching"].item(), 6) == expected[game]


@pytest.mark.parametrize(
    ("players", "dyads"),
    [
        ([(0, 0, "x"), (0, 1, "y"), (1, 0, "y"), (1, 1, "x")], {("x vs y", 0), ("x vs y", 1)}),
        # One recorded seat, and ids that start again for each model.
        ([(0, 0, "x"), (0, 1, "y"), (1, 0, "x"), (1, 0, "y")], set(product("xy", (0, 1)))),
    ],
)
@pytest.mark.filterwarnings("ignore:2 matches have a different model")
def test_a_match_between_two_models_is_one_dyad(players, dyads):
    rows = [f"{dyad},{seat},{model},{r},A" for dyad, seat, model in players for r in (1, 2)]
    turns = load("\n".join(["dyad,seat,model,round,action", *rows]))
    assert set(turns.select("model", "dyad").rows()) == dyads


@pytest.mark.parametrize("labels", [(1, 0), (True, False)])
def test_the_api_warns_of_a_guessed_action_and_takes_the_files_own_values(labels):
    moves = {"dyad": 0, "round": [1, 2, 3], "action": [labels[0], *labels]}
    pl.DataFrame(moves).write_parquet("in.parquet")
    with pytest.warns(UserWarning, match="Nothing shows which action is cooperation"):
        load_turns("in.parquet")
    for actions in (labels, "{},{}".format(*labels)):
        assert "".join(load_turns("in.parquet", actions=actions)["action"]) == "AAB"


def test_analyze_leaves_a_studys_report_alone(folder):
    (folder / "in.csv").write_text(CLEAN)
    (folder / "out/tables").mkdir(parents=True)
    (folder / "out/tables/about.json").write_text('{"config": {}}')
    said = call("dyadlab", "analyze", "in.csv", "--out", "out", cwd=folder, fails=True)
    assert "is the report of a study" in said
    assert [path.name for path in (folder / "out").rglob("*.*")] == ["about.json"]


@pytest.mark.parametrize(("last_payoff", "is_shown"), [(1, True), (2, False)])
def test_a_report_gives_the_payoffs_only_if_each_outcome_always_paid_alike(
    folder, last_payoff, is_shown
):
    rounds = ["C,C,3,4", "C,D,0,5", "D,C,6,0", "D,D,1,1", f"D,D,1,{last_payoff}"]
    rows = "".join(f"pd,0,{number},{row}\n" for number, row in enumerate(rounds, 1))
    (folder / "play.csv").write_text(f"game,dyad,round,action1,action2,payoff1,payoff2\n{rows}")
    games = design_of_turns(load_trajectories([folder / "play.csv"]))["games"]
    payoffs = {"AA": [3, 4], "AB": [0, 5], "BA": [6, 0], "BB": [1, 1]}
    assert games == ({"pd": {"payoffs": payoffs}} if is_shown else {})


def test_a_report_on_our_own_cells_has_their_declared_game_and_prompts():
    cells = ROOT.glob("reports/example/granite/cells/baseline/*/stag_hunt/neutral/*.parquet")
    design = design_of_turns(load_trajectories(sorted(cells)))
    assert design["games"]["stag_hunt"]["payoffs"]["BA"] == [3, 0]
    assert [prompt["treatment"] for prompt in design["prompts"]] == ["silent", "talk"]
