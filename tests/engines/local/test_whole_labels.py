"""Labels of several tokens, and native thinking, against a fresh evaluation of one prompt."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import special
from support import tiny_models
from support.engines import Fresh, ask, engine_for, played_requests
from support.studies import make_cell, play_cell
from support.tiny_models import FAMILIES, random_weights, vocabulary, write_model

from dyadlab.engines.llamacpp.library import LlamaModel
from dyadlab.engines.local.chat import ChatFormat
from dyadlab.engines.memory import Machine
from dyadlab.errors import DyadlabError
from dyadlab.game.label_check import check_labels
from dyadlab.game.probe import longest_chat
from dyadlab.models.opening import llama_engine, transformers_engine
from dyadlab.study.config import Settings

ENGINES = {"llama.cpp": llama_engine, "torch": transformers_engine}
# Shared first tokens, one token against several, and one each.
PAIRS = [("choose the one", "choose the round"), ("A", "not A"), ("A", "B")]
CHATML = FAMILIES["qwen"][2].removesuffix("{% endif %}")
TEMPLATES = {
    "closes when off": CHATML + "{{ '<think>\n\n</think>\n' * (not enable_thinking) }}{% endif %}",
    "always opens": CHATML + "<think>\n{% endif %}",
}


def log_probability(fresh, prompt, label, penalty=1, window=0):
    tokens, total = list(prompt), 0
    for token in fresh.llama.tokenize(label.encode(), add_bos=False, special=True):
        logits = fresh.logits(tokens)
        for seen in set(tokens[::-1][:window]):
            logits[seen] *= penalty if logits[seen] < 0 else 1 / penalty
        total += special.log_softmax(logits)[token]
        tokens.append(token)
    return total


@pytest.mark.parametrize(
    ("backend", "family", "slots"),
    [
        ("llama.cpp", "qwen", 2),
        ("llama.cpp", "gemma", 8),
        pytest.param("torch", "qwen", 8, marks=pytest.mark.slow),
        pytest.param("torch", "gemma", 2, marks=pytest.mark.slow),
        pytest.param("llama.cpp", "falcon", 1, marks=pytest.mark.slow),
        pytest.param("llama.cpp", "granite", 8, marks=pytest.mark.slow),
    ],
)
def test_whole_labels_are_as_likely_as_in_a_fresh_evaluation(tiny, backend, family, slots):
    settings = Settings(sampler={"repeat_penalty": 2, "repeat_last_n": 30})
    engine = ENGINES[backend]("tiny", tiny[family], settings, Machine("cpu"))
    engine.reserve(slots, ask("").chat, 60)
    fresh = Fresh(tiny[family], engine.format)
    texts = ["choose the round", "You get one"]
    requests = [ask(t, n)._replace(labels=p) for t in texts for n, p in enumerate(PAIRS)]
    scores, replies = engine.score(requests), engine.generate(requests)
    for request, score, reply in zip(requests, scores, replies):
        prompt = fresh.tokens(request.chat)
        raw = [log_probability(fresh, prompt, label) for label in request.labels]
        lowered = [log_probability(fresh, prompt, label, 2, 30) for label in request.labels]
        for found in (score, reply.score):
            assert np.diff(found.logits) == pytest.approx(np.diff(raw), abs=0.04)
            assert np.diff(found.penalized) == pytest.approx(np.diff(lowered), abs=0.04)
            assert found.label_mass == pytest.approx(np.exp(raw).sum(), rel=0.05)
    assert abs(scores[0].logits[1] - scores[0].penalized[1]) > 0.2


@pytest.mark.slow
def test_play_with_whole_labels_and_a_scratchpad_records_a_fresh_evaluation(tiny):
    labels = [PAIRS[0], PAIRS[0][::-1]]
    cell = make_cell(
        labels=labels,
        dyads=2,
        rounds=2,
        message_tokens=3,
        reasoning="scratchpad",
        reasoning_tokens=4,
    )
    engine = engine_for(tiny["qwen"])
    engine.reserve(4, *longest_chat(cell, 0))
    turns, fresh = play_cell(cell, engine), Fresh(tiny["qwen"], engine.format)
    for turn, request in zip(turns, played_requests(cell, turns)):
        expected = [log_probability(fresh, fresh.tokens(request.chat), x) for x in request.labels]
        assert (turn.logit_a, turn.logit_b) == pytest.approx(expected, abs=0.04)


def thinker(path, monkeypatch, template, writes=None):
    """With `writes`, it follows each of these tokens with the next, for sure."""
    monkeypatch.setitem(tiny_models.FAMILIES, "qwen", (*FAMILIES["qwen"][:2], TEMPLATES[template]))
    weights, tokens = random_weights("qwen"), vocabulary("qwen")[0]
    for axis, (token, following) in enumerate((writes or {}).items()):
        weights["token_embd.weight"][tokens.index(token), axis] = 1000
        weights["output.weight"][:, axis] = 0
        weights["output.weight"][tokens.index(following), axis] = 5
    return write_model(path / "thinker.gguf", weights=weights)


@pytest.mark.parametrize(("template", "gap"), [("closes when off", "\n"), ("always opens", "\n\n")])
def test_the_policy_is_read_after_a_native_thought(tmp_path, monkeypatch, template, gap):
    path, native = thinker(tmp_path, monkeypatch, template), {"reasoning": "native"}
    cell = make_cell(dyads=1, rounds=2, message_tokens=3, reasoning_tokens=5, **native)
    engine = engine_for(path, **native)
    turns, fresh = play_cell(cell, engine), Fresh(path, engine.format)
    assert sum(bool(turn.thought and turn.thought_truncated) for turn in turns) > 1
    for turn, request in zip(turns, played_requests(cell, turns)):
        text = "".join(f"<|im_start|>{role}\n{said}<|im_end|>\n" for role, said in request.chat)
        text += f"<|im_start|>assistant\n<think>\n{turn.thought}\n</think>{gap}"
        tokens = fresh.llama.tokenize(text.encode(), add_bos=False, special=True)
        assert engine.format.encode(request.chat, turn.thought).tolist() == tokens
        assert turn.p_a == pytest.approx(
            special.softmax(fresh.logits(tokens)[fresh.labels()])[0], abs=0.005
        )


@pytest.mark.parametrize(("phase", "tag"), [("thought", "</think>"), ("message", "<think>")])
def test_a_tag_ends_a_thought_and_keeps_one_out_of_a_message(tmp_path, monkeypatch, phase, tag):
    spelled = ["Ċ", "X", *tag, "Y"]  # the first is a new line
    path = thinker(tmp_path, monkeypatch, "closes when off", dict(pairwise(spelled)))
    engine = engine_for(path, reasoning="native")
    assert engine.generate([ask("Go", phase=phase, max_tokens=20)])[0][:2] == ("X", False)


def test_a_model_that_cannot_or_does_not_think_is_refused(tiny, tmp_path, monkeypatch):
    with pytest.raises(DyadlabError, match=r"`reasoning: native` needs .* no such mode"):
        ChatFormat("m", LlamaModel(tiny["qwen"], vocab_only=True), thinks=True)
    spelled = ["Ċ", *"</think>"]
    path = thinker(tmp_path, monkeypatch, "closes when off", dict(pairwise(spelled)))
    cell = make_cell("silent", reasoning="native")
    with pytest.raises(DyadlabError, match="answers without thinking, so `reasoning: native`"):
        check_labels(cell, "smollm2-360m", engine_for(path, reasoning="native"))


@pytest.mark.parametrize(
    ("backend", "family"),
    [
        ("llama.cpp", "qwen"),
        ("llama.cpp", "gemma"),
        pytest.param("torch", "qwen", marks=pytest.mark.slow),
    ],
)
def test_a_number_that_begins_another_is_closed_by_the_end_of_the_turn(tiny, backend, family):
    engine = ENGINES[backend]("tiny", tiny[family], Settings(), Machine("cpu"))
    engine.reserve(4, ask("").chat, 60)
    fresh, end = (
        Fresh(tiny[family], engine.format),
        {"qwen": "<|im_end|>", "gemma": "<end_of_turn>"},
    )
    ranges = [range(21), range(3), [1, 10, 100, 101, 11, 2], range(21)]
    requests = [
        ask(f"You get {n % 3}", n)._replace(labels=tuple(map(str, each)))
        for n, each in enumerate(ranges)
    ]
    for request, score in zip(requests, engine.score(requests)):
        labels, prompt = request.labels, fresh.tokens(request.chat)
        begins = [any(o != label and o.startswith(label) for o in labels) for label in labels]
        whole = [label + end[family] if closed else label for label, closed in zip(labels, begins)]
        expected = [log_probability(fresh, prompt, text) for text in whole]
        assert special.log_softmax(score.logits) == pytest.approx(
            special.log_softmax(expected), abs=0.04
        )
        assert score.label_mass == pytest.approx(np.exp(expected).sum(), rel=0.05)
