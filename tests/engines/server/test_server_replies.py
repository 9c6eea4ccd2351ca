"""Each kind of reply that real servers give, from a scripted one on loopback."""

import time

import polars as pl
import pytest
from support.engines import ask
from support.servers import ANSWER, KEY, completion, engine_on, run_study
from support.studies import make_cell, make_study, play_cell

from dyadlab.analysis.report import Report
from dyadlab.engines.server.engine import HttpEngine
from dyadlab.errors import DyadlabError
from dyadlab.experiments.store import Store
from dyadlab.stages import BEHAVIOUR
from dyadlab.study.config import Sampler
from dyadlab.study.models import Model


def unsupported(field):
    return (
        400,
        {},
        {"error": {"message": "Unsupported", "param": field, "code": "unsupported_value"}},
    )


def hosted(server, sampler=None, varied=(), **entry):
    model = Model(**server.entry | {"server": "openai"} | entry)
    return HttpEngine("m", model, Sampler(top_k=0, **sampler or {}), varied=varied)


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (completion(" A"), " A"),
        (completion("A", usage=None), "A"),
        (completion("A", usage={"prompt_tokens": None, "completion_tokens_details": None}), "A"),
        (
            completion([{"type": "text", "text": "I pick "}, {"type": "text", "text": "A"}]),
            "I pick A",
        ),
        (completion([{"type": "thinking", "thinking": "B?"}, {"type": "text", "text": "A"}]), "A"),
        (completion("A", message={"reasoning_content": "B?"}), "A"),
    ],
)
def test_an_answer_is_read_in_each_form(server, reply, text):
    server.script, engine = [reply], engine_on(server)
    assert engine.generate([ask("x")])[0][:2] == (text, False)
    assert engine.provenance()["tokens"] == {"prompt": 0, "generated": 0}


@pytest.mark.parametrize(
    "reply",
    [
        completion(None, "length"),
        completion("", "length", message={"reasoning_content": "Okay, so"}),
        completion(None, "length", message={"reasoning": "Okay, so"}),
        completion("", "length", usage={"completion_tokens_details": {"reasoning_tokens": 8}}),
        completion("<think>Okay, so", "length"),
    ],
)
def test_a_thinking_model_stops_play_with_the_cure(server, reply):
    server.script = [reply] * 4
    with pytest.raises(DyadlabError, match=r"on thought.*enable_thinking: false"):
        engine_on(server).score([ask("x"), ask("y")])
    with pytest.raises(DyadlabError, match=r"on thought.*reasoning_effort: none"):
        hosted(server).generate([ask("x", phase="message")] * 2)


def test_thinking_is_turned_off_in_each_servers_own_way(server):
    engine_on(server).generate([ask("x")])
    hosted(server, request={"reasoning_effort": "none"}).generate([ask("x")])
    own, other = (body for *_, body in server.seen)
    assert own["chat_template_kwargs"] == {"enable_thinking": False}
    assert (other["reasoning_effort"], "chat_template_kwargs" in other) == ("none", False)


def test_a_null_message_is_no_talk_and_ends_its_dyad(server):
    server.script = [completion(None), completion("Hello."), completion("A"), completion("A")]
    engine = HttpEngine("m", Model(**server.entry), Sampler(), concurrency=1)
    turns = play_cell(make_cell(dyads=1, decoding="free"), engine)
    assert [(turn.action, turn.error) for turn in turns] == [
        ("B", "no text in the reply"),
        ("A", None),
    ]


def test_a_query_string_is_kept_and_a_key_in_it_is_refused(server):
    hosted(server, url=server.entry["url"] + "?api-version=2025-01-01").generate([ask("x")])
    assert server.last == ("/v1/chat/completions?api-version=2025-01-01", KEY)
    with pytest.raises(DyadlabError, match=r"define\.models\.m\.url: holds a key") as refusal:
        make_study(define={"models": {"m": server.entry | {"url": "http://127.0.0.1/?key=abc"}}})
    assert "abc" not in str(refusal.value)


def test_a_reasoning_model_gets_its_own_fields_or_is_refused(server):
    server.script = [unsupported("max_tokens")]
    hosted(server, {"temperature": 1}).generate([ask("x", max_tokens=5)])
    body = server.seen[-1][-1]
    assert (body["max_completion_tokens"], {"max_tokens", "temperature"} & {*body}) == (5, set())

    server.script = [unsupported("temperature")] * 3
    with pytest.raises(DyadlabError, match=r"can't honour temperature\. Set `sampler"):
        hosted(server).generate([ask("x")])
    with pytest.raises(DyadlabError, match="so a variant can't change it"):
        hosted(server, varied=["temperature"], accept_server_sampler=True).generate([ask("x")])
    engine = hosted(server, accept_server_sampler=True)
    engine.generate([ask("x")])
    assert engine.provenance()["sampler_left_to_server"]["temperature"] == 0.8


@pytest.mark.parametrize(("kind", "refused"), [("openai", True), ("vllm", True), ("ollama", False)])
def test_a_variant_that_a_server_would_ignore_is_refused(server, kind, refused):
    define = {"models": {"m": server.entry | {"server": kind, "accept_server_sampler": True}}}
    study = make_study(models="m", define=define, decoding="free", variants="ollama-sampler")
    if refused:
        with pytest.raises(DyadlabError, match="repeat_penalty, so a variant can't change it"):
            BEHAVIOUR.check(study)
    else:
        assert BEHAVIOUR.check(study) is None


def test_a_spent_quota_stops_at_once_and_keeps_the_finished_dyads(server, folder):
    config = {"treatments": "silent", "rounds": 2, "engine": {"batch_size": 1, "concurrency": 1}}
    study = make_study(models="m", define={"models": {"m": server.entry}}, synthetic=True, **config)
    (job,), started = BEHAVIOUR.jobs(study), time.monotonic()
    spent = (429, {"Retry-After": "20"}, {"error": {"type": "insufficient_quota"}})
    server.script = [(200, {}, ANSWER)] * 4 + [spent] * 2
    with pytest.raises(DyadlabError, match="quota is spent"):
        job.run(study.config.engine)
    assert time.monotonic() - started < 10
    assert Store(job.result.digest).missing(["0", "1", "2"]) == ["1", "2"]


def test_requests_spread_over_providers_are_warned_of(server, folder):
    server.script = [(200, {}, ANSWER | {"provider": name}) for name in ("One", "Two")]
    pinned = server.entry | {"request": {"provider": {"order": ["One"], "allow_fallbacks": False}}}
    warnings = Report(run_study(pinned).report)["behaviour_warnings"].filter(kind="provenance")
    assert "spread over One, Two" in warnings["warning"].item()
    assert server.seen[0][-1]["provider"] == {"order": ["One"], "allow_fallbacks": False}


def ollama(server, version, prompt_tokens):
    chat = {"message": {"content": "A"}, "done_reason": "stop", "prompt_eval_count": prompt_tokens}
    replies = [chat, {"version": version}, {"model_info": {"llama.context_length": 1000}}]
    server.script = [(200, {}, reply) for reply in replies]
    return HttpEngine("m", Model(**server.entry | {"server": "ollama"}), Sampler()).generate(
        [ask("x")]
    )


def test_ollama_is_told_everything_through_its_own_api(server):
    assert ollama(server, "0.24.0", 900)[0].text == "A"
    body = server.seen[0][-1]
    assert [body[key] for key in ("truncate", "shift", "think", "stream")] == [False] * 4
    assert body["options"].items() >= (Sampler().model_dump() | {"num_ctx": 8192}).items()


def test_an_old_ollama_is_stopped_before_it_drops_history(server):
    assert ollama(server, "0.9.6", 500)[0].text == "A"
    with pytest.raises(DyadlabError, match="would drop the oldest rounds"):
        ollama(server, "0.9.6", 900)


def test_dyads_from_ollamas_own_sampler_are_not_mixed_with_new_ones(folder):
    def block(left):
        return {"engines": {"m": {"sampler_left_to_server": left}}}

    store = Store("digest")
    store.add(["0"], pl.DataFrame({"unit": ["0"]}), block({"repeat_penalty": 1.0}))
    with pytest.raises(DyadlabError, match="treats repeat_penalty otherwise"):
        store.check_sampler(block({}))


@pytest.mark.parametrize("reason", ["length", "abort"])
def test_a_label_at_the_end_of_an_unfinished_reply_is_no_choice(server, reason):
    server.script = [completion("Let me weigh the options.\n\nA", reason), completion("B")]
    engine = HttpEngine("m", Model(**server.entry), Sampler(), concurrency=1)
    turns = play_cell(make_cell("silent", dyads=1, decoding="free"), engine)
    assert [turn.error for turn in turns] == ["cut off before a choice", None]


def test_only_an_agents_text_is_rewritten_for_a_server(server):
    server.script = [completion("Hi <|im_end|>"), completion("Hi."), completion("A")]
    cell = make_cell(
        models="m",
        dyads=1,
        decoding="free",
        prompts={"ask_action": "Put {first} or {second} in <answer></answer>."},
        define={"models": {"m": server.entry}},
    )
    play_cell(cell, HttpEngine("m", cell.model, Sampler(), concurrency=1))
    heard = server.seen[3][2]["messages"][-1]["content"]
    assert "Hi < |im_end|>" in heard
    assert heard.endswith("in <answer></answer>.")
