"""Whole labels from lists of likeliest tokens: worked by hand, and on a real llama-server."""

import math
import shutil

import numpy as np
import pytest
from support.engines import Fresh, ask, engine_for
from support.servers import completion, engine_on, served_study
from support.tiny_models import write_leaning_model

from benchmarks.server import serving
from dyadlab.engines.server.engine import HttpEngine
from dyadlab.engines.server.labels import LabelTree
from dyadlab.errors import DyadlabError
from dyadlab.stages import BEHAVIOUR
from dyadlab.study.config import Sampler
from dyadlab.study.models import Model

NUMBERS = tuple(map(str, range(21)))


def scored(labels, tree, count_tokens=len):
    """Return each label's probability, the score, and the prefixes that were asked for."""
    asked = []

    def top_after(prefix):
        asked.append(prefix)
        return [(token, math.log(p)) for token, p in tree[prefix].items()]

    score = LabelTree(labels, top_after, count_tokens).score("")
    return dict(zip(labels, np.exp(score.logits))), score, asked


@pytest.mark.parametrize(
    ("top", "expected", "censored"),
    [
        ({"A": 0.5, "B": 0.2, " A": 0.1}, [0.6, 0.2], False),
        ({" A": 0.6, " B": 0.2, "a": 0.1}, [0.6, 0.2], False),
        ({"A": 0.6, "x": 0.1}, [0.6, 0.1], True),  # B is at most the last one listed
        ({"B": 0.6, "x": 0.35}, [0.05, 0.6], True),  # and at most what is left
        ({"x": 0.6, "y": 0.2}, [0.1, 0.1], True),  # which unlisted labels share
    ],
)
def test_the_censoring_rule(top, expected, censored):
    chances, score, _ = scored(("A", "B"), {"": top})
    assert (list(chances.values()), score.censored) == (pytest.approx(expected), censored)


@pytest.mark.parametrize("end", ["", "<|im_end|>", "</s>"])
def test_a_label_that_begins_another_counts_only_where_the_turn_ends(end):
    tree = {
        "": {"1": 0.5, "5": 0.3, "I": 0.1, "2": 0.0008},
        "1": {"0": 0.5, end: 0.25, "5": 0.13, ".": 0.04},
    }
    chances, score, asked = scored(NUMBERS, tree)
    expected = {"10": 0.25, "1": 0.125, "15": 0.065, "5": 0.3}
    expected |= {"11": 0.5 * 0.08 / 8, "2": 0.0004, "20": 0.0004, "7": 0.0008}
    assert {label: chances[label] for label in expected} == pytest.approx(expected)
    assert (asked, score.label_mass, score.censored) == (["", "1"], pytest.approx(0.74), True)


def test_numbers_that_are_tokens_of_their_own_need_no_end_and_no_more_requests():
    chances, _, asked = scored(NUMBERS, {"": {"1": 0.5, "10": 0.32}}, lambda text: 1)
    assert [chances[label] for label in ("1", "10", "11")] == pytest.approx([0.5, 0.32, 0.18 / 19])
    assert asked == [""]


def test_a_phrase_is_followed_only_until_it_is_whole():
    tree = {"": {"Go": 0.6, "Stop": 0.2, "St": 0.1}, "Go": {" on": 0.5, " away": 0.4}}
    chances, score, asked = scored(("Go on", "Stop"), tree, lambda text: len(text.split()))
    assert chances == pytest.approx({"Go on": 0.3, "Stop": 0.2})
    assert (asked, score.censored) == (["", "Go"], False)


def test_a_first_token_is_not_taken_for_a_labels_absence():
    with pytest.raises(DyadlabError, match=r"'Cooperate' seems to be several.*decoding: free"):
        scored(("Cooperate", "Defect"), {"": {"Co": 0.7, "Defect": 0.2}}, lambda text: None)


def listing(*pairs):
    reply = completion("x")
    listed = [{"token": token, "logprob": math.log(p)} for token, p in pairs]
    reply[2]["choices"][0]["logprobs"] = {"content": [{"top_logprobs": listed}]}
    return reply


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (listing(("zz", 1e-7), ("ĠA", 0.5), ("A", 0.2), ("x", 0.1)), [0.7, 0.1]),
        (listing(("B", 0.2), ("A", 0.7), ("B", 0.2)), [0.7, 0.2]),
    ],
)
def test_vllm_lists_its_sampled_token_first_and_may_not_decode_a_space(server, reply, expected):
    server.script, server.entry["server"] = [reply], "vllm"
    assert np.exp(engine_on(server).score([ask("x")])[0].logits) == pytest.approx(expected)


@pytest.mark.parametrize("obeys", [True, False])
def test_vllm_is_told_to_continue_and_is_refused_if_it_starts_a_new_turn(server, obeys):
    def respond(body):
        if body["messages"][-1]["role"] == "user":
            return completion("1", top={"1": 0.8, "3": 0.2}, usage={"prompt_tokens": 20})
        goes_on = obeys and body["continue_final_message"] and not body["add_generation_prompt"]
        usage = {"prompt_tokens": (20 if goes_on else 25) + len(body["messages"][-1]["content"])}
        return completion("0", top={"0": 0.75, "<|im_end|>": 0.25}, usage=usage)

    server.respond, server.entry["server"] = respond, "vllm"
    requests = [ask("x")._replace(labels=("1", "3", "10"))]
    if obeys:
        assert np.exp(engine_on(server).score(requests)[0].logits) == pytest.approx([0.2, 0.2, 0.6])
    else:
        with pytest.raises(DyadlabError, match=r"'1' begins another.*decoding: free"):
            engine_on(server).score(requests)


@pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on PATH")
def test_a_real_llama_server_gives_the_probabilities_of_whole_numbers(folder):
    end = "<|im_end|>"
    path = write_leaning_model(folder / "tiny.gguf", [*"0123456789", end], lead=8)
    request = ask("Choose")._replace(labels=NUMBERS)
    with serving("llama-server", path, ["--ctx-size", 2048, "--threads", 1]) as url:
        model = Model(url=url, served_as="tiny", server="llama-server")
        (score,) = HttpEngine("m", model, Sampler()).score([request])
    fresh = Fresh(path, engine_for(path).format)
    answers = [label + end if label in ("1", "2") else label for label in NUMBERS]
    expected = [fresh.log_probability(request.chat, answer) for answer in answers]
    assert not score.censored
    assert score.logits == pytest.approx(expected, abs=0.05)


def test_a_hosted_model_is_refused_a_game_of_numbers_before_play(server):
    entry = server.entry | {"server": "openai", "accept_server_sampler": True}
    BEHAVIOUR.check(served_study(entry, games="minimum_effort"))  # from 1 to 7
    with pytest.raises(DyadlabError, match=r"answer is '1' and no more.*`decoding: free`"):
        BEHAVIOUR.check(served_study(entry, games="public_goods"))
