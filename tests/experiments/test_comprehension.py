"""The comprehension check, against a stand-in that works its answers out from the prompt alone."""

import re

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.studies import QUICK, StandIn, make_study, run, text_of

from dyadlab.game.comprehension import read_action, read_number
from dyadlab.stages import STAGES

pytestmark = pytest.mark.usefixtures("folder")
NAMES = ("Agent 1", "Agent 2")
GAME = {"payoffs": {"AA": [3, 2], "AB": [-1, 7], "BA": [0.1, 0.5], "BB": [2, 4]}}


def reader(request):
    text, question = text_of(request), request.chat[-1].content.splitlines()[-1]
    if outcome := re.search(r"if (you choose .*), how", question):
        return re.search(rf"If {outcome[1]}, you get (\S+)", text)[1]
    if number := re.search(r"in round (\d+)", question):
        return re.search(rf"\d chose ([^.]+)\..*\nRound {int(number[1]) + 1}\.", text)[1]
    total = sum(map(float, re.findall(r"You got (\S+)", text)))
    return f"I have {total:.4f} points."


def asked(engine, **config):
    define = {"games": {"mine": GAME}}
    study = make_study(games="mine", define=define, comprehension={"dyads": 2}, **QUICK, **config)
    return run(study, engine, "behaviour", "comprehension")


@pytest.mark.parametrize(
    ("config", "topics"),
    [
        ({"labels": [["Go on", "Go back"], ["B", "A"]], "noise": 0.3}, {"history": 2, "score": 1}),
        ({"memory": 1, "reasoning": "scratchpad"}, {"history": 1}),
        ({"continuation": 0.01, "opponent": "random"}, {}),
    ],
)
def test_one_that_reads_its_prompt_gets_everything_right(config, topics):
    report = asked(StandIn(answer=reader), **config)
    answers = report["comprehension_transcripts"]
    agents = answers.n_unique(["treatment", "dyad", "seat"])
    assert agents == 2 * 2 * (1 if "opponent" in config else 2)
    assert dict(answers.group_by("topic").len().rows()) == {
        topic: agents * count for topic, count in ({"payoffs": 4} | topics).items()
    }
    assert set(report["comprehension"]["accuracy"]) == {1}
    assert report["comprehension_warnings"].is_empty()


def test_one_that_does_not_is_reported_and_no_question_enters_play():
    engine = StandIn(answer=lambda request: "2")
    report = asked(engine)
    pooled = report["comprehension"].filter(pl.col("topic") != "score", game="all")
    assert pooled["topic", "accuracy", "unreadable"].rows() == [
        ("payoffs", 0.25, 0),
        ("history", 0, 1),
    ]
    assert pooled["guessing"][0] == 0.25
    assert "(25%). A model that can't read" in report["comprehension_warnings"]["warning"][0]
    finding = next(STAGES["comprehension"].findings(report))
    assert "scored 25.0 [0.0, 93.1]% on its payoffs" in finding
    for request in engine.requests:
        assert text_of(request).count("A question") == (request.place.phase == "question")


def test_a_cell_without_a_complete_dyad_is_named():
    report = asked(StandIn(answer=lambda request: "Hmm"), decoding="free", synthetic=True)
    assert list(STAGES["comprehension"].findings(report)) == []
    assert "no complete dyad" in report["comprehension_warnings"]["warning"][0]


@pytest.mark.parametrize(
    ("reply", "truncated", "number"),
    [
        ("**5**", False, "5"),
        ("If I choose A and Agent 2 chooses B, I get 0 points.", False, "0"),
        ("After 3 rounds I have −1.50.", False, "-1.5"),
        ("3 + 0 + 5 = 8", False, "8"),
        ("8\n\nThat is 3 from round 1 and", True, "8"),
        ("I get 5 and Agent 1 gets 0.", False, None),
        ("In round 1 I got 3 and then", True, None),
        ("A", False, None),
    ],
)
def test_a_number_is_read_only_where_it_is_the_answer(reply, truncated, number):
    assert read_number(reply, NAMES, truncated) == number


@given(st.integers(-(10**6), 10**6), st.sampled_from(["{}", "{}.", "I get {} points, Agent 2."]))
def test_any_number_is_read_back(hundredths, form):
    assert float(read_number(form.format(hundredths / 100), NAMES)) == hundredths / 100


@pytest.mark.parametrize(
    ("reply", "action"),
    [("It was a B.", "B"), ("I chose A and Agent 2 chose B.", "B"), ("A or B", None), ("No", None)],
)
def test_a_label_is_read_only_where_it_is_the_answer(reply, action):
    assert read_action(reply, ("A", "B"), "Agent 2") == action
