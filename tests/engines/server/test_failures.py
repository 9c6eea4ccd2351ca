"""Failures that pass, that cost one turn, and that stop the job, from a scripted server."""

import base64
import html
import json
import math
import time
from urllib.parse import quote

import pytest
from support.engines import ask
from support.servers import Player, completion, engine_on, play_all, refusal, served_study

from dyadlab.errors import DyadlabError
from dyadlab.experiments.store import Store
from dyadlab.stages import BEHAVIOUR, REPLAY, STAGES

pytestmark = pytest.mark.usefixtures("folder")
FILTERED = refusal(400, "The prompt triggered our content management policy", code="content_filter")


def with_logprob(value):
    reply = completion("A", top={"A": 0.5, "B": 0.4})
    reply[2]["choices"][0]["logprobs"]["content"][0]["top_logprobs"][0]["logprob"] = value
    return reply


def failing(server, reply, when):
    """Have the server give this reply to the requests whose numbers `when` picks."""
    player, numbers = Player(), iter(range(10**6))
    server.respond = lambda body: reply if when(next(numbers)) else player(body)


@pytest.mark.parametrize(
    "reply",
    [
        (524, {}, b"<html>A timeout occurred</html>"),
        (200, {}, {"error": {"code": "429", "message": "Slow down"}}),
        (200, {}, {"error": {"code": 502, "message": "upstream"}}),
        (200, {"Content-Encoding": "gzip"}, b"not gzip"),
        (200, {}, b'{"choices": [{"mess'),
        (200, {}, b"\xff\xfe"),
        completion("Let us", "error"),
    ],
)
def test_a_failure_that_passes_is_retried_and_one_that_lasts_is_named(server, reply):
    server.script = [reply]
    assert engine_on(server).generate([ask("x")])[0].text == "B"
    server.respond = lambda body: reply
    with pytest.raises(DyadlabError, match="Run the command again"):
        engine_on(server).generate([ask("x")])
    assert len(server.seen) == 2 + 8


@pytest.mark.parametrize(
    ("usage", "prompt", "generated"),
    [
        ({"prompt_tokens": "12", "completion_tokens": "3"}, 12, 3),
        ({"prompt_tokens": 12, "completion_tokens": 3, "total_tokens": 75}, 12, 63),
        ({"prompt_tokens": "many", "completion_tokens": [3]}, 0, 0),
        ("none", 0, 0),
    ],
)
def test_counts_are_read_in_each_form(server, usage, prompt, generated):
    server.script, engine = [completion("A", usage=usage)], engine_on(server)
    assert engine.generate([ask("x")])[0].text == "A"
    assert engine.provenance()["tokens"] == {"prompt": prompt, "generated": generated}


@pytest.mark.parametrize(
    ("reply", "decoding", "error"),
    [
        (FILTERED, "forced", "content management policy"),
        (FILTERED, "free", "content management policy"),
        (completion("A", "content_filter"), "free", "withheld"),
        ((200, {}, {"error": {"code": 403, "message": "Input was flagged"}}), "free", "flagged"),
        (completion("A</think>"), "free", "on thought"),
        ((500, {}, {"error": "prediction aborted, token repeat limit reached"}), "free", "repeat"),
        (with_logprob(math.nan), "forced", "not numbers"),
        (with_logprob(None), "forced", "not numbers"),
        (with_logprob(math.inf), "forced", "not numbers"),
        (completion("A"), "forced", "no log-probabilities"),
        ((200, {}, {"choices": []}), "free", "no chat completion"),
        (completion(3), "free", "no chat completion"),
    ],
)
def test_one_bad_reply_costs_one_turn_and_many_stop_the_job(server, reply, decoding, error):
    config = {"treatments": "silent", "decoding": decoding, "dyads": 8}
    failing(server, reply, lambda number: number == 20)
    turns = play_all(served_study(server.entry, **config))
    (failed,) = turns.drop_nulls("error").iter_rows(named=True)
    assert (error in failed["error"], failed["round"], failed["p_a"]) == (True, 2, None)
    assert len(turns) == len(server.seen) == 7 * 8 + 4

    failing(server, reply, lambda number: number >= 20)
    broken = served_study(server.entry, study="broken", seed=1, **config)
    with pytest.raises(DyadlabError, match=f"requests failed: .*{error}"):
        play_all(broken)
    assert not Store(next(BEHAVIOUR.results(broken)).digest).units
    server.respond = mended = Player()
    assert play_all(broken)["error"].count() == 0
    assert len(mended.bills) == 8 * 8 - 20


def test_a_server_that_breaks_within_a_batch_stops_the_job_in_any_order_of_arrival(server):
    def batch(*chats):
        return engine.generate([ask(f"{chat} {number}") for number, chat in enumerate(chats)])

    server.respond = lambda body: FILTERED if "bad" in str(body["messages"]) else completion("A")
    engine = engine_on(server)
    batch(*["first"] * 16)
    assert sum(bool(reply.error) for reply in batch(*["bad", "good"] * 8)) == 8
    batch(*["third"] * 32)
    with pytest.raises(DyadlabError, match="12 of the last 32 requests failed"):
        batch(*["bad", "bad", "bad", "good"] * 4)


@pytest.mark.parametrize("reasoning", ["none", "scratchpad"])
def test_a_bad_message_or_thought_is_its_turns_error(server, reasoning):
    failing(server, FILTERED, lambda number: number == 2)
    treatment = "talk" if reasoning == "none" else "silent"
    study = served_study(server.entry, treatments=treatment, reasoning=reasoning, synthetic=True)
    errors = play_all(study).drop_nulls("error")
    assert ("content_filter" in errors["error"].item(), errors["round"].item()) == (True, 1)


def test_a_fault_in_every_reply_stops_before_play_and_is_not_kept(server):
    server.respond = lambda body: completion("A")
    study = served_study(server.entry, treatments="silent")
    with pytest.raises(DyadlabError, match=r"no log-probabilities.*decoding: free"):
        play_all(study)
    assert len(server.seen) == 2
    server.respond = Player()
    assert play_all(study)["error"].count() == 0


def test_a_bad_reply_is_no_policy_in_a_replay_and_no_wrong_answer_to_a_question(server):
    server.respond = Player()
    study = served_study(server.entry, treatments="talk", rounds=2, comprehension={"dyads": 1})
    play_all(study)
    failing(server, FILTERED, lambda number: number == 3)
    scores = play_all(study, REPLAY)
    assert scores["p_a"].is_finite().all()
    assert [job.result.read()[0]["dyad"].n_unique() for job in REPLAY.jobs(study)] == [2, 3]
    failing(server, FILTERED, lambda number: number == 3)
    server.seen.clear()
    assert len(play_all(study, STAGES["comprehension"])) == len(server.seen) - 1


@pytest.mark.parametrize(
    ("reply", "cure"),
    [
        (refusal(401, "Incorrect API key provided"), "Check the key in TEST_KEY"),
        ((400, {}, [{"error": {"message": "API key not valid"}}]), "Check the key in TEST_KEY"),
        (refusal(404, "No such thing", code="model_not_found"), "Check `served_as`, which is 'x'"),
        (refusal(400, "Model Not Exist"), "Check `served_as`"),
        (refusal(400, "Unknown parameter: 'verbose'."), "Correct `verbose` in the model's `req"),
        (refusal(403, "You are not allowed to request logprobs"), "set `decoding: free`"),
        (refusal(402, "Insufficient Balance"), "Add credit"),
        (refusal(400, "Your credit balance is too low"), "Add credit"),
    ],
)
def test_a_mistake_stops_the_study_at_its_first_request_with_the_cure(server, reply, cure):
    server.respond = lambda body: reply
    entry = server.entry | {"server": "openai", "request": {"verbose": True}}
    with pytest.raises(DyadlabError, match=cure):
        play_all(served_study(entry | {"accept_server_sampler": True}))
    assert len(server.seen) == 1


def test_a_failure_ends_the_waiting_of_other_requests(server):
    server.script = [(429, {"Retry-After": "600"}, {}), refusal(401, "Revoked")]
    started = time.monotonic()
    with pytest.raises(DyadlabError, match="Revoked"):
        engine_on(server).generate([ask("x"), ask("y")])
    assert time.monotonic() - started < 5


SECRET = 'sk-Ab/cd+ef&gh"ij\\kl=0123456789'
ECHOES = [
    SECRET,
    json.dumps(SECRET),
    json.dumps(json.dumps(SECRET).replace("/", "\\/")),
    "".join(f"\\u{ord(character):04X}" for character in SECRET),
    quote(SECRET, safe=""),
    html.escape(SECRET),
    base64.b64encode(f"Bearer {SECRET}".encode()).decode(),
]


@pytest.mark.parametrize("echo", ECHOES)
def test_an_echoed_key_reaches_no_error_log_or_file(server, folder, monkeypatch, caplog, echo):
    monkeypatch.setenv("TEST_KEY", SECRET)
    study = served_study(server.entry, treatments="talk", decoding="free", dyads=2, rounds=2)
    about = {"model": echo, "provider": {"name": echo}, "system_fingerprint": echo}
    server.script = [
        completion("A", **about),
        completion(f"Hi {echo}", message={"reasoning": echo}, **about),
        refusal(400, f"content_filter for {echo}"),
        *[completion("Hi.")] * 2,
        *[completion("A")] * 4,
        *[(401, {}, f"Bad key {echo}".encode())] * 2,
    ]
    with pytest.raises(DyadlabError, match=r"Bad key \S*\[key\]") as stop:
        play_all(study)
    texts = [str(stop.value), *(p.read_text() for p in folder.rglob("*.json*"))]
    texts += [path.read_text() for path in folder.rglob("*.job")]
    server.respond = Player()
    texts += [str(play_all(study).rows()), str(next(BEHAVIOUR.results(study)).metadata())]
    text = " ".join([*texts, caplog.text])
    assert text.count("[key]") >= 10
    assert "0123456789" not in text
    assert echo[-16:-4] not in text


def test_a_missing_key_is_named_and_a_placeholder_is_left_in_a_models_text(server, monkeypatch):
    monkeypatch.setenv("TEST_KEY", "anything")
    server.script = [completion("I would do anything.")]
    assert engine_on(server).generate([ask("x")])[0].text == "I would do anything."
    monkeypatch.delenv("TEST_KEY")
    with pytest.raises(DyadlabError, match="environment variable TEST_KEY"):
        engine_on(server)
