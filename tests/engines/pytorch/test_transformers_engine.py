"""The torch backend and its interventions, on tiny random-weight models.

Where there is a GPU these run on it, and so test the fast path.
"""

import logging
import random
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy import special
from support.engines import ask, engine_for, played_requests
from support.studies import make_cell, play_cell
from support.tiny_models import DEPTH, FAMILIES, WIDTH, random_weights, write_model

from dyadlab.engines.base import softmax
from dyadlab.engines.interventions import add, displace, set_component, unit
from dyadlab.engines.llamacpp.gguf_header import read_header
from dyadlab.engines.memory import Machine
from dyadlab.engines.pytorch import loading
from dyadlab.engines.pytorch.gguf_network import read_network
from dyadlab.engines.pytorch.products import precision
from dyadlab.errors import DyadlabError
from dyadlab.game.loop import play
from dyadlab.models.opening import transformers_engine
from dyadlab.study.config import Sampler, Settings

DIRECTION, OTHER = np.random.default_rng(1).standard_normal((2, WIDTH)).astype(np.float32)
GPU = torch.cuda.is_available()
# On a GPU the network is in bfloat16.
CLOSE = 0.03 if GPU else 0.002
CLOSE_LOGITS = 0.12 if GPU else 1e-4


class FreshTransformers:
    """Transformers' own eager attention on one prompt, in float32 and without a cache."""

    def __init__(self, path):
        cpu = torch.device("cpu")
        self.network = read_network(path, read_header(path), cpu, torch.float32)[0].eval()
        self.network.set_attn_implementation("eager")

    @torch.inference_mode()
    def logits(self, tokens, edit=None, edited_tokens=1):
        def apply(_block, _inputs, hidden):
            for stream in hidden[0, -edited_tokens:].numpy():
                stream += (edit.target - stream @ edit.read) * edit.write

        block = self.network.model.layers[edit.layer - 1 if edit else 0]
        with block.register_forward_hook(apply if edit else lambda *_: None):
            return self.network(torch.tensor([list(tokens)])).logits[0, -1].numpy()


@pytest.fixture(scope="module", params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="module")
def loaded(tiny, family):
    return transformers_engine("tiny", tiny[family], Settings(), Machine())


@pytest.fixture(scope="module")
def fresh(tiny, family):
    return FreshTransformers(tiny[family])


@pytest.fixture
def engine(loaded):
    loaded.reserve(6, ask("").chat, 1200)
    loaded.reset()
    return loaded


def play_under(edits, cell, engine):
    dyads = [(cell, dyad) for dyad in range(cell.settings.dyads)]
    return play(dyads, dict.fromkeys(cell.models, engine), edits=edits)


def labels(engine):
    return [token for (token,) in engine.format.answers(("A", "B"))]


def test_the_paper_s_architectures_take_the_fast_path_on_a_gpu_only(engine):
    path = "fast path" if GPU else "plain path: it runs on the CPU"
    assert path in engine.provenance()["build"]


def test_another_architecture_takes_the_plain_path_and_says_so(tmp_path, caplog):
    weights = {name: w for name, w in random_weights("qwen").items() if "bias" not in name}
    weights |= {f"blk.{n}.attn_{x}_norm.weight": np.ones(128) for n in range(DEPTH) for x in "qk"}
    path = write_model(tmp_path / "qwen3.gguf", weights=weights, architecture="qwen3")
    with caplog.at_level(logging.INFO, "dyadlab"):
        engine = transformers_engine("tiny", path, Settings(), Machine())
    why = "the fast one doesn't cover the architecture 'qwen3'" if GPU else "it runs on the CPU"
    assert f"plain path: {why}" in caplog.text
    assert f"plain path: {why}" in engine.provenance()["build"]
    requests = [ask("Choose one short message. " * n, n) for n in (1, 8, 20)]
    edited = [request._replace(edit=add(2, 0 * DIRECTION)) for request in requests]
    expected = np.array([score.logits for score in engine_for(path).score(requests)])
    for asked in (requests, edited):
        found = np.array([score.logits for score in engine.score(asked)])
        assert found == pytest.approx(expected, abs=5 * CLOSE)


@pytest.mark.parametrize(
    ("has_bf16", "parameters", "dtype"),
    [(True, 8e9, torch.bfloat16), (True, 0.4e9, torch.float32), (False, 8e9, torch.float32)],
)
def test_a_cpu_takes_16_bits_only_for_a_large_network_and_if_it_multiplies_in_them(
    monkeypatch, has_bf16, parameters, dtype
):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": has_bf16})
    assert precision(torch.device("cpu"), parameters) == dtype


@pytest.mark.parametrize("amx", [False, True])
def test_16_bits_on_a_cpu_agree_with_a_fresh_evaluation(tiny, family, fresh, monkeypatch, amx):
    if not (amx or torch.cpu.get_capabilities().get("avx512_bf16")):
        pytest.skip("oneDNN multiplies in bfloat16 only on some processors")
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"amx_bf16": amx})
    monkeypatch.setattr(loading, "precision", lambda *_: torch.bfloat16)
    engine = transformers_engine("tiny", tiny[family], Settings(), Machine("cpu"))
    assert "bfloat16" in engine.provenance()["build"]
    requests = [ask("Choose one short message. " * n, n) for n in (1, 8, 20)]
    logits = np.array([fresh.logits(engine.format.encode(r.chat)) for r in requests])
    scored = np.array([score.logits for score in engine.score(requests)])
    assert scored == pytest.approx(logits[:, labels(engine)], abs=0.12)


def test_it_agrees_with_llama_cpp(engine, tiny, family):
    cell = make_cell(message_tokens=7)
    turns = play_cell(cell, engine)
    scores = engine_for(tiny[family]).score(list(played_requests(cell, turns)))
    assert np.std([turn.p_a for turn in turns]) > 0.015
    assert [turn.prompt_hash for turn in turns] == [score.prompt_hash for score in scores]
    assert [turn.p_a for turn in turns] == pytest.approx(
        [softmax(s.logits)[0] for s in scores], abs=CLOSE
    )


@pytest.mark.parametrize("edit", [None, add(2, 0.1 * DIRECTION)], ids=["clean", "edited"])
def test_play_records_what_a_fresh_evaluation_gives(
    engine, fresh, edit, record_property, monkeypatch
):
    # As on a GPU, with passes so short that some are filled while prompts are tokenized.
    monkeypatch.setattr(engine.backend, "runs_ahead", True)
    monkeypatch.setattr(engine.backend, "pass_tokens", 64)
    cell = make_cell(dyads=3 if GPU else 1, rounds=3, message_tokens=7)
    turns = play_under([edit], cell, engine)
    prompts = [engine.format.encode(request.chat) for request in played_requests(cell, turns)]
    logits = np.array([fresh.logits(prompt, edit) for prompt in prompts])
    gaps = [turn.p_a for turn in turns] - special.softmax(logits[:, labels(engine)], 1)[:, 0]
    record_property("largest_gap", float(abs(gaps).max()))
    assert abs(gaps).max() < (CLOSE if GPU else 1e-5)
    mass = special.softmax(logits, 1)[:, labels(engine)].sum(1)
    assert [turn.label_mass for turn in turns] == pytest.approx(mass, rel=CLOSE_LOGITS)


def test_any_mix_of_prompts_and_edits_gives_what_each_gives_alone(engine, fresh, monkeypatch):
    monkeypatch.setattr(engine.backend, "pass_tokens", 100)
    monkeypatch.setattr(engine.backend, "runs_ahead", True)
    edits = [None, add(1, 0.2 * OTHER), set_component(3, DIRECTION, 2), add(DEPTH, 0.2 * OTHER)]
    edits.append(displace(3, DIRECTION, OTHER))
    rng = random.Random(0)
    for _ in range(5):
        texts = ["".join(rng.choices(["x" * 30, "y" * 9, " z"], k=5)) for _ in range(8)]
        engine.generate([ask(rng.choice(texts), rng.randrange(8), "message", 4) for _ in range(3)])
        asked = [ask(rng.choice(texts), n)._replace(edit=rng.choice(edits)) for n in range(12)]
        for request, score in zip(asked, engine.score(asked), strict=True):
            expected = fresh.logits(engine.format.encode(request.chat), request.edit)
            assert score.logits == pytest.approx(expected[labels(engine)], abs=CLOSE_LOGITS)


@pytest.mark.parametrize("edited", [False, True])
def test_every_token_of_a_reply_is_among_the_likeliest(engine, fresh, monkeypatch, edited):
    """So free answers are edited at every token, each with its own edit."""
    monkeypatch.setattr(engine, "sampler", Sampler(top_k=3, temperature=5))
    labels(engine)  # spelt once, while tokens still decode to text
    monkeypatch.setattr(engine.format, "decode", tuple)
    monkeypatch.setattr(engine.format, "anticipate", lambda chat, reply: None)
    edits = [add(1, 0.3 * OTHER), add(3, 0.3 * DIRECTION), None] if edited else [None]
    requests = [
        ask("Write" + "!" * (n % 2), n, "action", 2 + n % 4)._replace(edit=edits[n % len(edits)])
        for n in range(12)
    ]
    written = [reply.text for reply in engine.generate(requests)]
    assert len(set(written)) > 8
    for request, tokens in zip(requests, written):
        prompt = engine.format.encode(request.chat)
        for step, token in enumerate(tokens):
            logits = fresh.logits([*prompt, *tokens[:step]], request.edit, step + 1)
            assert logits[token] > np.sort(logits)[-3] - CLOSE_LOGITS


@pytest.mark.parametrize("decoding", ["forced", "free"])
def test_an_intervention_of_zero_strength_gives_the_clean_dyads(engine, decoding):
    cell = make_cell(dyads=1, message_tokens=5, decoding=decoding, action_tokens=3)
    # At the last layer the rest is one product, in which equal rows round alike.
    turns = play_under([None, add(DEPTH, 0 * DIRECTION), add(2, DIRECTION)], cell, engine)
    starts = [at for at, turn in enumerate(turns) if (turn.round, turn.seat) == (1, 0)]
    clean, zero, edited = (turns[a:b] for a, b in pairwise([*starts, None]))
    assert [turn.p_a for turn in edited] != [turn.p_a for turn in clean]
    for turn in clean:  # a GPU's sum over a row depends on where the row lies in memory
        turn.label_mass = pytest.approx(turn.label_mass, rel=1e-5)
    assert zero == clean


def streams_after(engine, edit):
    """What the next block receives at the last prompt position."""
    seen = []
    hook = engine.backend.network.blocks[edit.layer].register_forward_hook(
        lambda _block, inputs, _output: seen.append(inputs[0][0, -1])
    )
    with hook:
        engine.score([ask("Choose A or B.")._replace(edit=edit)])
    return seen[-1].float().cpu().numpy()


def test_ablation_and_its_controls_move_the_stream_as_defined(engine):
    after, axis = partial(streams_after, engine), unit(DIRECTION)
    clean = after(add(2, 0 * DIRECTION))
    approx = partial(pytest.approx, abs=0.01 * abs(clean).max() if GPU else 1e-5)
    ablated = after(set_component(2, DIRECTION))
    assert abs(clean @ axis) > 0.02
    assert ablated @ axis == approx(0)
    assert ablated == approx(clean - (clean @ axis) * axis)
    assert after(set_component(2, DIRECTION, 0.7)) @ axis == approx(0.7)
    assert after(displace(2, DIRECTION, OTHER)) - clean == approx(-(clean @ axis) * unit(OTHER))
    assert after(add(2, 0.1 * OTHER)) - clean == approx(0.1 * OTHER)


@pytest.mark.parametrize("acts_by", ["score", "generate"])
def test_no_ablated_state_reaches_a_message(engine, acts_by):
    cell = make_cell(dyads=1, rounds=3, message_tokens=5)
    actions = list(played_requests(cell, play_cell(cell, engine)))[::2]

    def message_logits(edit):
        engine.reset()
        scores = []
        for action, following in pairwise(actions):
            getattr(engine, acts_by)([action._replace(max_tokens=3, edit=edit)])
            scores += engine.score([following._replace(chat=following.chat[:-2])])
        return scores

    assert message_logits(add(1, 9 * DIRECTION)) == message_logits(add(1, 0 * DIRECTION))
    for block in engine.backend.network.blocks:
        assert not block._forward_hooks
        assert not block._forward_pre_hooks


def test_an_edit_shares_the_layers_below_it(engine):
    request, rows = ask("Choose"), []
    engine.score([request])
    blocks = engine.backend.network.blocks
    hooks = [b.mlp.register_forward_hook(lambda *io: rows.append(io[2].shape[-2])) for b in blocks]
    edits = [add(layer, DIRECTION) for layer in (3, 1, 3, DEPTH)]
    engine.score([request._replace(edit=edit) for edit in edits])
    for hook in hooks:
        hook.remove()
    assert rows == [1, 2, 2, 4]


def test_the_last_layer_is_read_before_the_final_norm(engine):
    requests = [ask("Choose " * n, n) for n in range(1, 9)]
    streams, network = engine.residuals(requests), engine.backend.network.model
    last = torch.tensor(streams[:, -1], device=network.device)
    normed = network.model.norm(last.to(network.dtype)[None])[0].float()
    assert not torch.allclose(last, normed, atol=0.1)
    logits = normed @ network.lm_head.weight[labels(engine)[0]].float()
    logits /= getattr(network.config, "logits_scaling", 1)
    if cap := getattr(network.config, "final_logit_softcapping", None):
        logits = cap * torch.tanh(logits / cap)
    assert [s.logits[0] for s in engine.score(requests)] == pytest.approx(
        logits.tolist(), abs=5 * CLOSE
    )


def test_captured_streams_are_transformers_hidden_states(engine, fresh):
    requests = [ask("Choose " * n, n) for n in (3, 40, 3)]
    for request, streams in zip(requests, engine.residuals(requests), strict=True):
        tokens = torch.tensor([engine.format.encode(request.chat).tolist()])
        states = fresh.network(tokens, output_hidden_states=True).hidden_states[1:-1]
        expected = torch.stack(states)[:, 0, -1].numpy(force=True)
        assert np.linalg.norm(streams[:-1] - expected) < CLOSE * np.linalg.norm(expected)


def test_a_layer_beyond_the_depth_is_refused(engine):
    with pytest.raises(DyadlabError, match="Layer 5 is beyond tiny, which has 4"):
        engine.score([ask("x")._replace(edit=add(DEPTH + 1, DIRECTION))])
    assert engine.residuals([ask("x")]).shape == (1, DEPTH, WIDTH)


def test_llama_cpp_refuses_an_edit(tiny):
    with pytest.raises(DyadlabError, match="can't edit activations"):
        engine_for(tiny["qwen"]).score([ask("x")._replace(edit=add(1, DIRECTION))])
