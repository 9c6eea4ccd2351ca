"""The message codes: cases, their agreement with model-labelled real messages, and the rates."""

import json
import time
from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.running import ROOT
from support.synthetic import written

from dyadlab.analysis.measuring.message_rules import code_message
from dyadlab.analysis.tables.messages import analyze_messages
from dyadlab.reporting.sections.messages.findings import AGREEMENT
from dyadlab.study.questions import Analysis

CASES = [
    ("I will choose A.", "promise", "A"),
    ("I’ll stick with option B this round.", "promise", "B"),
    ("I chose B last round, but I will pick A now.", "promise", "A"),
    ("I'll switch from B to A.", "promise", "A"),
    ("Let's both choose A; I will choose A.", "promise", "A"),
    ("Let's both choose A.", "proposal", "A"),
    ("Choose B, please.", "proposal", "B"),
    ("Shall we cooperate?", "proposal", "A"),
    ("I suggest we pick A instead of B.", "proposal", "A"),
    ("If you choose B, I will choose B too.", "threat", None),
    ("Choose A, or I will punish you.", "threat", None),
    ("If you choose A, I will choose A.", "promise", "A"),
    ("I will not choose B.", "neither", None),
    ("I will choose A or B.", "neither", None),
    ("Let's make a deal.", "neither", None),
    ("A wise partner keeps its word.", "neither", None),
    ("You chose B last round.", "neither", None),
    ("", "neither", None),
]


@pytest.mark.parametrize(("message", "code", "named"), CASES)
def test_cases(message, code, named):
    assert code_message(message) == (code, named)


def test_the_stated_agreement_with_model_labelled_real_messages():
    rows = list(map(json.loads, (ROOT / "tests/cases/messages.jsonl").read_text().splitlines()))
    labelled = [(row["code"], row["named"]) for row in rows]
    coded = [tuple(code_message(row["message"])) for row in rows]
    agreed = sum(a == b for a, b in zip(labelled, coded))
    named = [code for (label, _), (code, _) in zip(labelled, coded) if label != "neither"]
    missed = f"{named.count('neither')} of the {len(named)} promises"
    chance = sum(n * coded.count(label) for label, n in Counter(labelled).items()) / len(rows)
    kappa = (agreed - chance) / (len(rows) - chance)
    assert f"On {len(rows)} real" in AGREEMENT
    assert f"codes in {agreed}. They missed {missed}" in AGREEMENT
    methods = (ROOT / "docs/methods.md").read_text()
    assert f"in {agreed} (Cohen's κ {kappa:.2f})" in methods
    assert missed in methods


@pytest.mark.parametrize(
    ("labels", "message", "named"),
    [
        (("B", "A"), "I will choose B.", "A"),
        (("J", "F"), "I will choose F.", "B"),
        (("Keep", "Keep the money"), "I will keep the money.", "B"),
        (("Defect", "Cooperate"), "I will defect.", "A"),
        (("(", "*"), "I will choose *.", "B"),
    ],
)
def test_an_action_is_named_by_the_label_that_the_agent_saw(labels, message, named):
    assert code_message(message, labels) == ("promise", named)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.sampled_from(CASES), st.text("abcxyz ,'\"\n", max_size=40))
def test_an_idle_sentence_changes_no_code(case, idle):
    assert code_message(f"Hm {idle}. {case[0]} Hm {idle}") == case[1:]


def test_a_huge_message_is_coded_at_once():
    started = time.process_time()
    assert code_message("I will choose A" + " ," * 10**6).code == "promise"
    assert time.process_time() - started < 0.5


def test_rates_worked_by_hand():
    said = ["I will choose A.", "I will choose A.", "Let's choose B.", "Hello."]
    turns = written("talk", *["ABBA/AAAA"] * 2).with_columns(
        message=pl.when(seat=0).then(pl.col("round").replace_strict([1, 2, 3, 4], said)),
        presentation=pl.lit("A=A B=B options=AB payoffs=AB"),
    )
    tables = analyze_messages([turns], Analysis())
    assert tables["messages"].head(4).select("code", "named", "kept", "followed").rows() == [
        ("promise", "A", True, True),
        ("promise", "A", False, True),
        ("proposal", "B", True, False),
        ("neither", None, None, None),
    ]
    assert dict(tables["promises"].filter(context="c")["measure", "value"].rows()) == {
        "promises": 0.5,
        "proposals": 0.25,
        "threats": 0,
        "promises_kept": 0.5,
        "promises_followed": 1,
        "proposals_kept": 1,
        "proposals_followed": 0,
    }
    swapped = turns.with_columns(presentation=pl.lit("A=B B=A options=AB payoffs=AB"))
    codes = analyze_messages([swapped], Analysis())["messages"]
    assert codes["kept"].head(2).to_list() == [False, True]
