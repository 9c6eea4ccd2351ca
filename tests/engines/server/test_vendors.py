"""The manual's entry for each vendor, against a scripted server that refuses what that one does."""

import math
import re

import pytest
import yaml
from support.running import ROOT
from support.servers import KEY, Player, completion, play_all, refusal, served_study

from dyadlab.analysis.report import Report
from dyadlab.errors import DyadlabError
from dyadlab.stages import BEHAVIOUR, REPLAY
from dyadlab.study.models import Model
from dyadlab.study.vendors import VENDORS
from dyadlab.workflow.preflight import check_study
from dyadlab.workflow.reports import analyze_stage

pytestmark = pytest.mark.usefixtures("folder")
MANUAL = (ROOT / "docs/servers.md").read_text()
FIRST_EXAMPLE, OWN, ENTRIES = map(yaml.safe_load, re.findall(r"(?s)```yaml\n(.*?)```", MANUAL))
COMMON = {"model", "messages", "max_tokens", "temperature", "top_p"}
OPENAI = COMMON | {"seed", "logprobs", "top_logprobs", "max_completion_tokens", "reasoning_effort"}


def unknown(body, known):
    return min(body.keys() - known, default=None)


def openai(body):
    """GPT-5.x."""
    if field := unknown(body, OPENAI - {"max_tokens"}):
        text = f"Unsupported parameter: '{field}' is not supported with this model."
        return refusal(400, text, param=field, code="unsupported_parameter")
    if body.get("reasoning_effort") != "none":
        for field in body.keys() & {"temperature", "top_p", "logprobs"}:
            return refusal(400, f"Unsupported value: '{field}'", param=field)
    if body.get("top_logprobs", 0) > 5:
        return refusal(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")
    if body["max_completion_tokens"] == 1:
        return refusal(400, "Could not finish: max_tokens or model output limit was reached.")


def azure(body):
    if field := unknown(body, OPENAI - {"reasoning_effort"}):
        return refusal(400, f"Unrecognized request argument supplied: {field}")
    if body.get("top_logprobs", 0) > 5:
        return refusal(400, "Invalid value for 'top_logprobs': must be less than or equal to 5.")


def has_empty_message(body):
    return not all(message["content"] for message in body["messages"])


def anthropic(body):
    if has_empty_message(body):
        return refusal(400, "messages.1: all messages must have non-empty content")
    if {"temperature", "top_p"} <= body.keys():
        return refusal(400, "`temperature` and `top_p` cannot both be specified for this model.")
    if body["thinking"]["type"] == "enabled":
        if not 1024 <= body["thinking"].get("budget_tokens", 0) < body["max_tokens"]:
            return refusal(400, "thinking.budget_tokens: must be from 1024 to below max_tokens")
        if body.get("temperature", 1) != 1:
            return refusal(400, "`temperature` may only be set to 1 when thinking is enabled.")


def gemini(body):
    if field := unknown(body, COMMON | {"reasoning_effort"}):
        text = f'Invalid JSON payload received. Unknown name "{field}": Cannot find field.'
        return 400, {}, [{"error": {"code": 400, "message": text, "status": "INVALID_ARGUMENT"}}]


def mistral(body):
    if has_empty_message(body):
        return 400, {}, {"message": "Assistant message must have either content or tool_calls"}
    if "logprobs" in body:
        return 400, {}, {"object": "error", "message": "Logprobs are not enabled for this model"}
    if field := unknown(body, COMMON | {"random_seed", "reasoning_effort"}):
        detail = [{"type": "extra_forbidden", "loc": ["body", field]}]
        return 422, {}, {"object": "error", "message": {"detail": detail}}


def deepseek(body):
    if "logprobs" in body and body.get("thinking") != {"type": "disabled"}:
        return refusal(400, "Thinking mode does not support logprobs")


def together(body):
    if isinstance(body.get("logprobs"), bool) or "top_logprobs" in body:
        return refusal(400, "logprobs must be an integer between 0 and 20")


def groq(body):
    if field := unknown(body, COMMON | {"seed"}):
        return refusal(400, f"`{field}` is not supported with this model")


def openrouter(body):
    """With a provider that takes no seed."""
    if "seed" in body and body["provider"].get("require_parameters"):
        return refusal(404, "No endpoints found that can handle the requested parameters.")


REFUSALS = [openai, azure, anthropic, gemini, mistral, deepseek, together, groq, openrouter]
REFUSALS = {refuse.__name__: refuse for refuse in REFUSALS}
PINNED = {"provider": {"order": ["together"]}}
WITHOUT_LOGPROBS = ["anthropic", "gemini", "mistral", "groq"]


@pytest.fixture
def vendor(server, monkeypatch):
    """Turn the server into a vendor's, and return the manual's entry with its address."""

    def become(name, kind=None, **more):
        player, server.accepted = Player(), []

        def respond(body):
            if refused := REFUSALS[name](body):
                return refused
            server.accepted.append(body)
            status, headers, reply = player(body)
            choice = reply["choices"][0]
            if name == "together" and "logprobs" in choice:
                top = choice["logprobs"]["content"][0]["top_logprobs"]
                choice["logprobs"] = {"top_logprobs": [{t["token"]: t["logprob"] for t in top}]}
            if name == "deepseek" and body.get("thinking") != {"type": "disabled"}:
                choice["message"]["reasoning_content"] = "Hmm."
            return status, headers, reply

        server.respond, entry = respond, ENTRIES[name]
        monkeypatch.setenv(entry["key_env"], KEY)
        moved = {"url": server.entry["url"], "server": kind or Model(**entry).kind}
        return entry | moved | more

    return become


def study_of(entry, **config):
    config = {"treatments": "talk", "dyads": 2, "rounds": 2, "sampler": {"top_k": 0}} | config
    study = served_study(entry, **config)
    check_study(study, [BEHAVIOUR])
    return study


def engine_of(study):
    return next(BEHAVIOUR.results(study)).metadata()["blocks"][0]["engines"]["m"]


def test_the_manual_has_an_entry_for_each_kind_of_server():
    assert [Model(**entry).kind for entry in ENTRIES.values()] == list(ENTRIES) == list(REFUSALS)
    assert {Model(**entry).kind for entry in (OWN | ENTRIES).values()} == set(VENDORS)
    entry = FIRST_EXAMPLE["define"]["models"]["mini"]
    study_of(entry, budget=FIRST_EXAMPLE["budget"], decoding=FIRST_EXAMPLE["decoding"])


@pytest.mark.parametrize("name", ENTRIES)
def test_each_entry_plays_and_sends_nothing_that_is_off(server, vendor, name):
    turns = play_all(study_of(vendor(name), decoding="free"))
    assert (len(turns), turns["error"].count()) == (8, 0)
    for body in server.accepted:
        assert body["temperature"] == 0.8
        assert not body.keys() & {"frequency_penalty", "presence_penalty"}
        # These would fill in a top-p of their own.
        assert body.get("top_p") == (1 if name in ("gemini", "together", "openrouter") else None)
        assert ("random_seed" in body) == (name == "mistral")
    assert (server.last[1] == KEY) == (name == "azure")


@pytest.mark.parametrize("name", [name for name in ENTRIES if name not in WITHOUT_LOGPROBS])
def test_forced_decoding_reads_each_vendors_log_probabilities(vendor, name):
    turns = play_all(study_of(vendor(name)))
    assert turns["label_mass"].to_list() == pytest.approx([0.95] * 8)
    assert [math.exp(x) / 0.95 for x in turns["logit_a"]] == pytest.approx(list(turns["p_a"]))


@pytest.mark.parametrize("name", WITHOUT_LOGPROBS)
def test_what_needs_log_probabilities_is_refused_before_play(vendor, name):
    with pytest.raises(DyadlabError, match=r"gives none\. Set `decoding: free`"):
        study_of(vendor(name))
    with pytest.raises(DyadlabError, match="Leave replay out of `stages`"):
        REPLAY.check(study_of(vendor(name), decoding="free"))


@pytest.mark.parametrize("name", ["gemini", "mistral"])
def test_an_unknown_server_that_refuses_a_seed_plays_without_and_the_page_says_so(vendor, name):
    study = study_of(vendor(name, kind="openai"), decoding="free")
    assert play_all(study)["error"].count() == 0
    analyze_stage(study, BEHAVIOUR)
    assert "The server of m takes no seed." in Report(study.report)["behaviour_warnings"]["warning"]


@pytest.mark.parametrize(
    ("name", "config", "setting"),
    [
        ("anthropic", {"sampler": {"top_k": 0, "temperature": 1.2}}, "temperature"),
        ("anthropic", {"sampler": {"top_k": 0, "top_p": 0.9}}, "top_p"),
        ("anthropic", {"reasoning": "native", "reasoning_tokens": 2000}, "temperature"),
        ("deepseek", {"reasoning": "native"}, "temperature"),
    ],
)
def test_a_setting_that_a_vendor_would_ignore_is_refused_or_recorded(vendor, name, config, setting):
    with pytest.raises(DyadlabError, match=f"can't honour {setting}"):
        play_all(study_of(vendor(name), decoding="free", **config))
    study = study_of(vendor(name, accept_server_sampler=True), decoding="free", **config)
    assert play_all(study)["error"].count() == 0
    assert setting in engine_of(study)["sampler_left_to_server"]


@pytest.mark.parametrize("name", ["anthropic", "mistral"])
def test_an_empty_message_that_a_vendor_wont_read_back_costs_one_turn(server, vendor, name):
    server.script = [completion("A"), completion("")]
    turns = play_all(study_of(vendor(name), decoding="free"))
    assert "HTTP 400" in turns["error"].drop_nulls().item()


def test_a_field_of_the_entry_that_is_ignored_is_recorded(vendor):
    study = study_of(vendor("anthropic", request={"reasoning_effort": "low"}), decoding="free")
    play_all(study)
    assert engine_of(study)["ignored"] == ["reasoning_effort", "seed"]


def test_openrouter_keeps_its_pin_and_may_drop_no_field(server, vendor):
    play_all(study_of(vendor("openrouter")))
    pin = ENTRIES["openrouter"]["request"]["provider"]
    assert server.accepted[-1]["provider"] == pin | {"require_parameters": True}


@pytest.mark.parametrize(
    ("entry", "stored"),
    [
        (
            {"url": ENTRIES["openrouter"]["url"], "request": PINNED},
            "4756a62de3416c7b2a73",
        ),
        ({"url": ENTRIES["deepseek"]["url"]}, "8a5935935b4ea0c5d7d7"),
        ({"url": "http://127.0.0.1:1/v1", "server": "vllm"}, "4c44ee9ad1f91430a8a8"),
    ],
)
def test_served_cells_keep_the_digests_under_which_they_were_stored(entry, stored):
    study = served_study(entry | {"served_as": "x"}, treatments="talk", decoding="free")
    assert next(BEHAVIOUR.results(study)).digest == stored
