"""The batched llama.cpp engine against a fresh evaluation of one prompt. Weights are random."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from support.engines import Fresh, ask, engine_for, played_requests
from support.studies import make_cell, play_cell
from support.tiny_models import FAMILIES, write_model

from dyadlab.engines.base import Message, softmax
from dyadlab.engines.llamacpp.library import find_gpu, quantize
from dyadlab.engines.memory import Machine, fit_slots
from dyadlab.errors import DyadlabError
from dyadlab.game.probe import longest_chat
from dyadlab.models.opening import llama_engine
from dyadlab.study.config import Sampler, Settings


@pytest.fixture(scope="module")
def seen():
    """Fresh logits by family and prompt: most prompts come again under other batches."""
    return {}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("slots", "pass_cost"),
    [*(pytest.param(*few, marks=pytest.mark.slow) for few in [(1, 2), (3, 500)]), (8, 2), (8, 500)],
)
def test_play_records_what_a_fresh_evaluation_gives(tiny, seen, family, slots, pass_cost):
    cell, engine = make_cell(dyads=4, rounds=3, message_tokens=9), engine_for(tiny[family])
    engine.backend.pass_cost = pass_cost  # 500 pads as on a GPU
    engine.reserve(slots, *longest_chat(cell, 0))
    turns, fresh = play_cell(cell, engine), Fresh(tiny[family], engine.format)
    assert np.std([turn.p_a for turn in turns]) > 0.015
    for turn, request in zip(turns, played_requests(cell, turns)):
        tokens = fresh.tokens(request.chat)
        assert engine.format.encode(request.chat).tolist() == tokens
        if (key := (family, *tokens)) not in seen:
            seen[key] = fresh.logits(tokens)
        logits = seen[key]
        assert turn.p_a == pytest.approx(special.softmax(logits[fresh.labels()])[0], abs=0.005)
        assert turn.label_mass == pytest.approx(
            special.softmax(logits)[fresh.labels()].sum(), rel=0.05
        )


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_quantized_weights_play_as_their_float_values_do(tiny, tmp_path, kind):
    """Only these reach the kernels for repacked weights, which differ by processor."""
    quantize(tiny["qwen"], path := tmp_path / "quantized.gguf", kind, 1)
    quantize(path, floats := tmp_path / "floats.gguf", "F32", 1)
    cell, engine = make_cell(dyads=4, rounds=3, message_tokens=9), engine_for(path)
    engine.reserve(8, *longest_chat(cell, 0))
    turns, fresh = play_cell(cell, engine), Fresh(floats, engine.format)
    expected = [
        special.softmax(fresh.logits(fresh.tokens(request.chat))[fresh.labels()])[0]
        for request in played_requests(cell, turns)
    ]
    # The kernels round activations to 8 bits, which moves P(A) by about 0.01.
    assert np.std(expected) > 0.08
    assert np.abs(np.subtract([turn.p_a for turn in turns], expected)).mean() < 0.025


@pytest.mark.parametrize("pass_cost", [2, 500])
def test_any_order_of_prompts_leaves_the_cache_right(tiny, pass_cost):
    engine, rng = engine_for(tiny["gemma"]), random.Random(0)
    engine.backend.pass_cost = pass_cost
    fresh = Fresh(tiny["gemma"], engine.format)
    engine.reserve(5, ask("").chat, 100)
    for _ in range(25):
        texts = [
            "".join(rng.choices(["x" * 30, "y" * 9, " z"], k=rng.randint(1, 9)))
            for _ in range(rng.randint(1, 7))
        ]
        requests = [ask(text, rng.randrange(8)) for text in texts]
        engine.generate([ask(rng.choice(texts), rng.randrange(8), "message", 4) for _ in range(3)])
        for request, score in zip(requests, engine.score(requests)):
            expected = fresh.logits(fresh.tokens(request.chat))[fresh.labels()]
            assert score.logits == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("pass_cost", [2, 500])
def test_batched_messages_are_the_likeliest_tokens_of_each_chat(tiny, pass_cost):
    engine = engine_for(tiny["qwen"], sampler=Sampler(top_k=3, temperature=5))
    engine.backend.pass_cost = pass_cost
    engine.format.decode = list
    requests = [ask("Write" + "!" * (n % 2), n, "message", 2 + n % 5) for n in range(12)]
    written = [reply.text for reply in engine.generate(requests)]
    fresh = Fresh(tiny["qwen"], engine.format)
    assert len(set(map(tuple, written))) > 8
    for request, tokens in zip(requests, written):
        for step, token in enumerate(tokens):
            logits = fresh.logits(fresh.tokens(request.chat) + tokens[:step])
            assert logits[token] > np.sort(logits)[-3] - 0.03


def test_sampled_tokens_fit_their_probabilities(tiny):
    engine = engine_for(tiny["qwen"], sampler=Sampler(top_k=6, repeat_penalty=1.5))
    fresh, request = Fresh(tiny["qwen"], engine.format), ask("Write one short sentence")
    tokens = fresh.tokens(request.chat)
    logits = fresh.logits(tokens)
    for token in set(tokens[-64:]):
        logits[token] = logits[token] / 1.5 if logits[token] > 0 else logits[token] * 1.5
    top = np.argsort(logits)[-6:]
    engine.reserve(64, request.chat, 1)
    engine.format.decode = lambda tokens: tokens[0]
    counts = Counter(
        r.text
        for r in engine.generate(
            [ask("Write one short sentence", n, "message") for n in range(3000)]
        )
    )
    assert set(counts) == set(top)
    assert (
        stats.chisquare([counts[t] for t in top], 3000 * special.softmax(logits[top] / 0.8)).pvalue
        > 0.001
    )


def test_actions_fit_the_recorded_policy_and_the_penalty_reaches_into_the_prompt(tiny):
    sampler = {"repeat_penalty": 3, "temperature": 0.5, "repeat_last_n": 70}
    cell = make_cell("silent", dyads=400, rounds=2, sampler=sampler)
    engine = engine_for(tiny["qwen"], sampler=sampler)
    engine.reserve(64, *longest_chat(cell, 0))
    turns = play_cell(cell, engine)
    p, chose = np.array([t.p_a_sampled for t in turns]), sum(t.action == "A" for t in turns)
    assert abs(chose - p.sum()) < 3.5 * np.sqrt((p * (1 - p)).sum())
    for first, second in zip(turns[0::4], turns[2::4]):
        a, b = second.logit_a, second.logit_b
        a, b = (min(a / 3, a * 3), b) if first.action == "A" else (a, min(b / 3, b * 3))
        assert second.in_penalty_window
        assert second.p_a_sampled == pytest.approx(softmax((a, b), 0.5)[0], abs=1e-5)


def test_each_token_is_evaluated_once_and_equal_chats_once_in_all(tiny):
    def evaluated(treatment, dyads, **settings):
        cell = make_cell(treatment, dyads=dyads, message_tokens=4, **settings)
        engine = engine_for(tiny["qwen"], **settings)
        engine.reserve(2 * dyads, *longest_chat(cell, 0))
        requests = list(played_requests(cell, play_cell(cell, engine)))
        system = len(engine.format.encode(requests[0].chat[:1])) - 8
        whole = [len(engine.format.encode(r.chat)) for r in requests if r.place.round == 4]
        return engine.provenance()["tokens"]["evaluated"], sum(whole), system

    greedy = {"sampler": {"temperature": 0}}
    assert evaluated("silent", 30, **greedy)[0] == evaluated("silent", 1, **greedy)[0]
    for treatment in ("talk", "one_way", "sequential"):
        tokens, whole, system = evaluated(treatment, 8)
        # Of 16 system prompts 14 are shared; a message may be read back as other tokens.
        assert tokens <= whole - 14 * system + 16 * 4 * 5


@pytest.fixture(scope="module", params=FAMILIES)
def format(request, tiny):
    return engine_for(tiny[request.param]).format


HOSTILE = [
    *{t for _, control, _ in FAMILIES.values() for t in control},
    "<|user|>",
    "<|assistant|>",
    "<tool>",
]
PIECES = [*sorted(HOSTILE), "{{ 1 }}", "{message}", "<", "|>", "\n", " ", "é", "\ue0001\ue001", "A"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=6).map("".join))
def test_a_message_forges_no_turn(format, text):
    def chat(message):
        return (*ask("Write").chat, Message("assistant", message), Message("user", f'"{message}"'))

    def structure(message):
        tokens = format.encode(chat(message)).tolist()
        assert tokens == format.vocabulary.tokenize(format.render(chat(message)), True)
        special = [token for token in tokens if token in format.vocabulary.special.values()]
        return special, format.render(chat(message)).count("\n<|user|>\n")

    assert structure(text.strip()) == structure("hello")


def test_the_start_token_comes_once_or_never(tiny):
    for family, count in {"gemma": 1, "falcon": 1, "qwen": 0, "granite": 0}.items():
        assert engine_for(tiny[family]).format.encode(ask("x").chat).tolist().count(0) == count


def test_gemma_gets_the_system_prompt_in_its_first_turn(tiny):
    expected = "<bos><start_of_turn>user\nYou choose.\n\nHi<end_of_turn>\n<start_of_turn>model\n"
    assert engine_for(tiny["gemma"]).format.render(ask("Hi").chat) == expected


def test_half_a_character_is_dropped(format):
    tokens = format.vocabulary.tokenize("é€")
    assert (format.decode(tokens), format.decode(tokens[:-1])) == ("é€", "é")


def test_labels_are_spelled_in_tokens_or_refused_by_name(format):
    assert format.decode(format.label_tokens("Defect now")) == "Defect now"
    seven, seventy = format.answers(("7", "70"))
    assert (format.ends_reply(seven[-1]), format.decode(seventy)) == (True, "70")
    with pytest.raises(DyadlabError, match="can't write the label"):
        format.label_tokens(f"Go{format.vocabulary.eos}")


def test_a_chat_is_never_cut(tmp_path):
    engine = engine_for(write_model(tmp_path / "short.gguf", context=256))
    with pytest.raises(DyadlabError, match="holds 256, and no prompt is ever cut"):
        engine.reserve(2, *longest_chat(make_cell(), 0))
    with pytest.raises(DyadlabError, match="no prompt is ever cut"):
        engine.score([ask("x" * 300)])


def test_the_batch_shrinks_to_the_memory_there_is():
    assert [fit_slots(200, 10, free) for free in (9000, 2000, 700)] == [200, 100, 50]
    with pytest.raises(DyadlabError, match="Too little memory"):
        fit_slots(200, 10, 15)


@pytest.mark.skipif(find_gpu() is not None, reason="needs a build or a machine without a GPU")
def test_a_gpu_asked_of_a_cpu_build_is_refused(tiny):
    with pytest.raises(DyadlabError, match="CPU-only build"):
        llama_engine("tiny", tiny["qwen"], Settings(), Machine("gpu"))
