"""Random matches come back from every shape. Each function writes them in one, and reads them."""

import json
import random
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
import rdata
from support.trajectories import FOUR, PEOPLE, csv, load, matches, saved

pytestmark = [pytest.mark.usefixtures("folder"), pytest.mark.filterwarnings("ignore::UserWarning")]


def turns_of(games):
    """Match, seat, round, own move and the partner's."""
    return [
        (match, seat, round, own, other)
        for match, both in enumerate(games)
        for round, moves in enumerate(zip(*both), 1)
        for seat, (own, other) in enumerate([moves, moves[::-1]])
    ]


def long_frame(games):
    return pd.DataFrame(
        [t[:4] for t in turns_of(games)], columns=["dyad", "seat", "round", "action"]
    )


def in_order(games):
    rows = [(match, seat, own) for match, seat, _, own, _ in turns_of(games)]
    return load(csv("dyad,seat,action", rows), rounds_in_order=True)


def people_with_partners(games):
    rows = [(m, s, 1 - s, r, own, other) for m, s, r, own, other in turns_of(games)]
    return load(csv("game,subject,partner,round,own,other", rows[::-1]), f"{PEOPLE} dyad=game")


def people_paired_by_id(games):
    rows = [(m, f"p{m}{s}", r, own, other) for m, s, r, own, other in turns_of(games)]
    return load(csv("dyad,id,round,action,other", rows), "subject=id partner_action=other")


def strings(games):
    return load(csv("action1,action2", games))


def nested(games):
    matches = [{"log": {"rounds": [{"a": a, "b": b} for a, b in zip(*both)]}} for both in games]
    return load(saved({"runs": matches}, "in.json"), "action=runs.log.rounds.a,runs.log.rounds.b")


def nested_pairs(games):
    lines = "\n".join(json.dumps({"history": list(zip(*both))}) for both in games)
    return load(saved(lines, "in.jsonl"), "action=history.0,history.1")


def nested_players(games):
    matches = [{"players": [{"seat": s, "moves": [*x]} for s, x in enumerate(g)]} for g in games]
    return load(saved(matches, "in.json"), "action=players.moves")


def players_within_rounds(games):
    matches = [
        {"h": [{"round": r, "p": [{"seat": 0, "x": a}, {"seat": 1, "x": b}]} for r, (a, b) in g]}
        for g in (enumerate(zip(*both), 1) for both in games)
    ]
    return load(saved(matches, "in.json"), "action=h.p.x round=h.round")


def sorted_keys(games):
    matches = {
        f"m{m}": {"rounds": {f"r{r}": {"a": a, "b": b} for r, (a, b) in enumerate(zip(*both), 1)}}
        for m, both in enumerate(games)
    }
    return load(saved(json.dumps(matches, sort_keys=True), "in.json"), "action=rounds.a,rounds.b")


def a_file_a_match(games):
    Path("logs").mkdir()
    for number, both in enumerate(games):
        Path(csv("action1,action2", zip(*both))).rename(f"logs/{number}.csv")
    return load("logs", rounds_in_order=True)


def drawn_labels(games):
    labels = [random.Random(match).sample(["X", "Y", "None"], 2) for match in range(len(games))]
    rows = [(m, s, r, labels[m][own == "D"], *labels[m]) for m, s, r, own, _ in turns_of(games)]
    return load(csv("dyad,seat,round,action,c,d", rows), "labels=c,d", actions=None)


def among_tables(games):
    above = "Totals\nid,x,y,z,w,v\n" + "1,2,3,4,5,6\n" * 60
    table = long_frame(games).to_csv(index=False).replace("\n1,", "\n\n1,", 1)
    return load(saved(f"{above}\n{table}\n\nname,a,b,c,d,e\nseed,1,2,3,4,5\n"))


def otree(games):
    people = {}
    for match, seat, round, own, _ in turns_of(games):
        person = {"participant.code": f"p{match}{seat}", "session.code": match % 2}
        people.setdefault((match, seat), person | {"quiz.1.player.age": 20}).update(
            {
                f"pd.{round}.player.choice": own,
                f"pd.{round}.group.id_in_subsession": (match // 2 + round) % 9,
            }
        )
    pd.DataFrame(people.values()).to_csv("in.csv", index=False)
    return load("in.csv", "action=choice")


def ztree(games):
    """A run for each match, with the same two subjects, and a column more each time."""
    lines = []
    for match, seat, round, own, _ in turns_of(games):
        start, more = f"260101_1200\t{match + 1}\t", "".join(f"V{n}\t" for n in range(match))
        if not seat:
            lines += [f"{start}globals\tPeriod\tChoice", f"{start}globals\t{round}\t9"]
            lines += [f"{start}subjects\tPeriod\tSubject\tGroup\t{more}Choice"]
        lines += [f"{start}subjects\t{round}\t{seat + 1}\t1\t{more}{int(own == 'C')}"]
    return load(saved("\r\n".join(lines), "in.xls"), "action=choice", actions="1,0")


def stata(games):
    frame = long_frame(games).assign(action=lambda frame: (frame["action"] == "C").astype(int))
    pyreadstat.write_dta(frame, "in.dta", variable_value_labels={"action": {1: "C", 0: "D"}})
    assert load("in.dta", actions="1,0").equals(load("in.dta"))
    return load("in.dta")


def spss(games):
    pyreadstat.write_sav(long_frame(games), "in.sav")
    return load("in.sav")


def r(games):
    rdata.write_rds("in.rds", long_frame(games).astype({"action": "category"}))
    return load("in.rds")


SHAPES = [in_order, people_with_partners, people_paired_by_id, strings, nested, nested_pairs]
SHAPES += [nested_players, sorted_keys, a_file_a_match, drawn_labels, among_tables]
SHAPES += [otree, ztree, stata, spss, r, players_within_rounds]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", SHAPES)
def test_random_matches_come_back_from_every_shape(shape, seed):
    draw = random.Random(f"{shape.__name__} {seed}")
    lengths = [12, *draw.choices(range(1, 13), k=draw.randrange(6))]
    games = [tuple("".join(draw.choices("CD", k=n)) for _ in "01") for n in lengths]
    turns = shape(games)
    assert matches(turns) == sorted(games)
    assert sorted(turns["round"]) == sorted(turn[2] for turn in turns_of(games))


def test_labelled_rounds_stay_numbers():
    labels = {"round": {n: f"Round {n}" for n in range(1, 5)}}
    pyreadstat.write_dta(long_frame(FOUR), "in.dta", variable_value_labels=labels)
    assert matches(load("in.dta")) == sorted(FOUR)
