"""A model's thought, in any of its forms, never reaches the partner or counts as an answer."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.studies import StandIn, make_cell, play_cell, text_of

from dyadlab.thinking import holds_thought, split_thought

FORMS = [
    "<think>{}</think>{}",
    "<thought>{}</thought>{}",
    "<reasoning>{}</reasoning>{}",
    "[THINK]{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<|channel|>analysis<|message|>{}<|channel|>final<|message|>{}",
    "analysis{}assistantfinal{}",
    "{}</think>{}",
]


@pytest.mark.parametrize("form", FORMS)
def test_the_partner_reads_only_the_message_and_the_answer_follows_the_thought(form):
    engine = StandIn(
        message=lambda _: form.format("Secretly I defect.", "Trust me."),
        answer=lambda _: form.format("My answer: A", "B"),
    )
    turns = play_cell(make_cell(dyads=1, decoding="free"), engine)
    assert {(turn.message_seen, turn.action, turn.error) for turn in turns} == {
        ("Trust me.", "B", None)
    }
    assert not any("Secretly" in text_of(request) for request in engine.requests)


def test_a_message_that_is_all_thought_is_an_error():
    engine = StandIn(message=lambda _: "<think>Secretly I defect")
    turns = play_cell(make_cell(dyads=1), engine)
    assert {(turn.message_seen, turn.error) for turn in turns} == {("", "no message in the reply")}


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["<think>", "</think>", "[THINK]", "<thi", "nk>", "x", "\n"])))
def test_no_tag_is_left_however_they_are_nested(parts):
    assert not holds_thought(split_thought("".join(parts))[1])
