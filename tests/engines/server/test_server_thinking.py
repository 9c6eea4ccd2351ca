"""Native reasoning and long labels behind a scripted server on loopback."""

import pytest
from support.studies import make_cell, make_study, play_cell

from dyadlab.errors import DyadlabError
from dyadlab.game.label_check import check_labels
from dyadlab.models.locations import ModelFiles
from dyadlab.models.opening import open_server
from dyadlab.stages import BEHAVIOUR, REPLAY
from dyadlab.study.config import Runtime

NATIVE = {
    "reasoning": "native",
    "reasoning_tokens": 50,
    "decoding": "free",
    "sampler": {"top_k": 0},
}
THINKING_TYPES = {"type": "disabled"}, {"type": "enabled"}
THINKING_PART = {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm, A?"}]}


@pytest.fixture
def served(server):
    def open_cell(treatment, replies, **entry):
        server.script = [(200, {}, reply) for reply in replies]
        define = {"models": {"m": server.entry | entry}}
        cell = make_cell(
            treatment, models="m", opponent="always_a", dyads=1, rounds=2, define=define, **NATIVE
        )
        files = ModelFiles("m", cell.model)
        return cell, open_server(files, cell, Runtime(concurrency=1)), server.seen

    return open_cell


def completion(reason="stop", usage=None, **message):
    return {"choices": [{"message": message, "finish_reason": reason}], "usage": usage}


@pytest.mark.parametrize(
    ("reply", "thought"),
    [
        (completion(content="B", reasoning_content="Hmm, A?"), "Hmm, A?"),
        (completion(content="B", reasoning="Hmm, A?"), "Hmm, A?"),
        (completion(content="<think>\nHmm, A?\n</think>\n\nB"), "Hmm, A?"),
        (completion(content="Hmm, A?</think>B"), "Hmm, A?"),
        (completion(content=[THINKING_PART, {"type": "text", "text": "B"}]), "Hmm, A?"),
        (completion(content="B", usage={"completion_tokens_details": {"reasoning_tokens": 9}}), ""),
    ],
)
def test_one_request_gives_the_thought_and_the_answer(served, reply, thought):
    cell, engine, seen = served("silent", [reply] * 3)
    check_labels(cell, "m", engine)
    turns = play_cell(cell, engine)[::2]
    assert {(t.action, t.error, t.thought, t.thought_truncated) for t in turns} == {
        ("B", None, thought, False)
    }
    assert [body["max_tokens"] for *_, body in seen] == [58] * 3
    assert "Hmm" not in str(seen)


@pytest.mark.parametrize(
    "message",
    [
        {"content": None, "reasoning_content": "Say A"},
        {"content": "<think>Say A"},
        {"content": "Say A"},
    ],
)
def test_a_thought_that_is_cut_off_is_flagged_and_never_read_as_an_answer(served, message):
    cell, engine, _ = served("silent", [completion("length", **message)] * 3)
    turn = play_cell(cell, engine)[0]
    assert (turn.thought, turn.thought_truncated) == ("Say A", True)
    assert turn.error == "cut off before a choice"
    with pytest.raises(DyadlabError, match="Raise `reasoning_tokens`"):
        check_labels(cell, "m", engine)


@pytest.mark.parametrize(
    ("entry", "field", "off", "on"),
    [
        (
            {"server": "vllm"},
            "chat_template_kwargs",
            *({"enable_thinking": x} for x in (False, True)),
        ),
        (
            {"server": "openai", "request": {"reasoning_effort": "low"}},
            "reasoning_effort",
            "none",
            "low",
        ),
        (
            {"server": "openai", "request": {"reasoning_effort": "none"}},
            "reasoning_effort",
            "none",
            "medium",
        ),
        (
            {"server": "together", "request": {"reasoning_effort": "none"}},
            "reasoning_effort",
            "none",
            "medium",
        ),
        ({"server": "deepseek", "accept_server_sampler": True}, "thinking", *THINKING_TYPES),
    ],
)
def test_thinking_is_on_for_actions_and_off_for_messages(served, entry, field, off, on):
    replies = [completion(content="Hi."), completion(content="A", reasoning="Secret.")] * 2
    cell, engine, seen = served("talk", replies, **entry)
    assert {turn.message_seen for turn in play_cell(cell, engine)[1::2]} == {"Hi."}
    assert [body[field] for *_, body in seen] == [off, on] * 2


def test_ollama_is_told_to_think(served):
    reply = {"message": {"content": "A", "thinking": "Why not."}, "done_reason": "stop"}
    cell, engine, seen = served("silent", [reply, {"version": "0.24.0"}, reply], server="ollama")
    assert {(t.action, t.thought) for t in play_cell(cell, engine)[::2]} == {("A", "Why not.")}
    assert (seen[0][2]["think"], seen[0][2]["options"]["num_predict"]) == (True, 58)


def test_a_thought_in_a_message_never_reaches_the_partner(served):
    cell, engine, _ = served("talk", [completion(content="I will betray them.</think>Trust me.")])
    first, second, *_ = play_cell(cell, engine)
    assert first.message == second.message_seen == "Trust me."


def test_a_served_model_that_does_not_think_is_refused(served):
    cell, engine, _ = served("silent", [completion(content="A")] * 2)
    with pytest.raises(DyadlabError, match="answers without thinking, so `reasoning: native`"):
        check_labels(cell, "m", engine)


@pytest.mark.parametrize(
    ("config", "stage", "expected"),
    [
        ({"reasoning": "native"}, BEHAVIOUR, "reasoning: m is behind a server"),
        ({"labels": ["Go on", "Stop"]}, BEHAVIOUR, "labels: forced decoding needs .* 'Go on'"),
        ({"labels": ["1", "10"]}, BEHAVIOUR, "answer is '1' and no more.*`decoding: free`"),
        ({"labels": ["Go on", "Stop"], "decoding": "free"}, REPLAY, "labels: replay needs"),
    ],
)
def test_what_a_server_cannot_score_is_refused_by_name(config, stage, expected):
    model = {"url": "http://127.0.0.1:1/v1", "served_as": "x", "accept_server_sampler": True}
    with pytest.raises(DyadlabError, match=expected):
        stage.check(make_study(models="m", define={"models": {"m": model}}, **config))
