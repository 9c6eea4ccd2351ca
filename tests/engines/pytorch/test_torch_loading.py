"""Reading weights into Transformers, against llama.cpp's reading of them. Weights are random."""

from contextlib import nullcontext

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from support.engines import ask, engine_for
from support.tiny_models import DEPTH, HEAD, random_weights, write_model

from dyadlab.engines.llamacpp.gguf_header import read_header
from dyadlab.engines.llamacpp.library import quantize
from dyadlab.engines.memory import Machine
from dyadlab.engines.pytorch.gguf_network import read_network
from dyadlab.engines.pytorch.loading import check_loadable, choose_device
from dyadlab.errors import DyadlabError
from dyadlab.models.opening import transformers_engine
from dyadlab.study.config import Settings

# On a GPU the network is in bfloat16.
CLOSE = 0.1 if torch.cuda.is_available() else 0.01
REQUESTS = [ask("Choose one short message. " * n, n) for n in (1, 8, 20)]


def load(path, safetensors=None, **machine):
    return transformers_engine("tiny", path, Settings(), Machine(**machine), safetensors)


def logits(engine):
    return np.array([score.logits for score in engine.score(REQUESTS)])


@pytest.mark.parametrize("scaling", ["linear", "yarn", "llama3"])
def test_rope_scaling_is_llama_cpps(tiny, tmp_path, scaling):
    weights, settings = random_weights("falcon"), {}
    if scaling == "llama3":
        weights["rope_freqs.weight"] = np.linspace(1, 8, HEAD // 2)
    else:
        settings = {
            "rope_scaling_type": gguf.RopeScalingType(scaling),
            "rope_scaling_factor": 4.0,
            "rope_scaling_orig_ctx_len": 64,
        }
    path = write_model(tmp_path / "scaled.gguf", "falcon", weights, **settings)
    expected = logits(engine_for(path))
    assert logits(load(path)) == pytest.approx(expected, abs=CLOSE)
    assert logits(engine_for(tiny["falcon"])) != pytest.approx(expected, abs=2 * CLOSE)


def test_a_rope_scaling_that_would_be_dropped_is_refused(tmp_path):
    path = write_model(tmp_path / "scaled.gguf", rope_scaling_attn_factors=1.2)
    with pytest.raises(DyadlabError, match=r"drop this file's RoPE scaling.*`safetensors:`"):
        load(path)


@pytest.mark.parametrize("kind", ["Q4_K_M", "Q4_0", "Q5_1", "Q8_0", "F16", "BF16"])
def test_weights_are_dequantized_as_gguf_does_it(tiny, tmp_path, kind):
    path = tmp_path / "quantized.gguf"
    quantize(tiny["qwen"], path, kind, 1)
    network, _ = read_network(path, read_header(path), choose_device("auto"), torch.float32)
    names, stored = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, DEPTH), gguf.GGUFReader(path)
    expected = {t.name: gguf.dequantize(t.data, t.tensor_type) for t in stored.tensors}
    for name, values in network.state_dict().items():
        wanted = expected.pop(names.get_name(name, (".weight", ".bias")))
        np.testing.assert_allclose(values.cpu(), wanted, rtol=0, atol=1e-7)
    assert not expected


def test_biases_and_tensors_read_in_parts_are_llama_cpps(tmp_path, monkeypatch):
    monkeypatch.setattr("dyadlab.engines.pytorch.gguf_network._ROWS_AT_ONCE", HEAD)
    weights, rng = random_weights("falcon"), np.random.default_rng(0)
    for name, values in list(weights.items()):
        if ".attn_" in name and "norm" not in name:
            weights[name.replace("weight", "bias")] = rng.normal(0, 0.3, len(values))
    path = write_model(tmp_path / "biased.gguf", "falcon", weights)
    assert logits(load(path)) == pytest.approx(logits(engine_for(path)), abs=CLOSE)


def test_weights_that_load_in_part_are_refused(tmp_path):
    weights = random_weights("qwen")
    del weights["blk.2.ffn_up.weight"]
    with pytest.raises(DyadlabError, match=r"only in part.*layers\.2\.mlp\.up_proj"):
        load(write_model(tmp_path / "part.gguf", weights=weights))


def test_weights_that_would_be_ignored_are_refused(tmp_path):
    weights = random_weights("qwen") | {"blk.0.attn_sinks.weight": np.ones(2)}
    with pytest.raises(DyadlabError, match=r"would ignore the tensor .*attn_sinks"):
        load(write_model(tmp_path / "more.gguf", weights=weights))


def test_too_little_memory_is_named(tiny):
    with pytest.raises(DyadlabError, match="Too little memory: Transformers needs"):
        load(tiny["qwen"], device="cpu", memory_mb=10)


def test_a_gguf_that_transformers_lacks_is_refused_and_runs_from_safetensors(tmp_path):
    from transformers import GraniteConfig, GraniteForCausalLM

    path = write_model(tmp_path / "olmo.gguf", architecture="olmo")
    with pytest.raises(DyadlabError, match=r"architecture 'olmo'.*`safetensors:`"):
        load(path)
    torch.manual_seed(0)
    shape = {
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 2,
    }
    size = len(random_weights("qwen")["output.weight"])
    network = GraniteForCausalLM(GraniteConfig(vocab_size=size, logits_scaling=0.2, **shape)).eval()
    network.save_pretrained(tmp_path)
    engine, request = load(path, tmp_path), ask("Choose")
    row = network(torch.tensor([engine.format.encode(request.chat).tolist()])).logits[0, -1]
    expected = [row[engine.format.label_tokens(label)[0]].item() for label in "AB"]
    assert engine.score([request])[0].logits == pytest.approx(expected, abs=CLOSE / 5)


@pytest.mark.parametrize("tensor", ["rope_factors_long.weight", "blk.0.unheard_of.weight"])
def test_a_tensor_that_would_be_ignored_is_refused(tmp_path, tensor):
    weights = random_weights("falcon") | {tensor: np.linspace(1, 8, HEAD // 2)}
    with pytest.raises(DyadlabError, match="would ignore"):
        load(write_model(tmp_path / "more.gguf", "falcon", weights))


@pytest.mark.parametrize("setting", [{"logit_scale": 4.0}, {"max_alibi_bias": 8.0}])
def test_a_setting_that_would_be_ignored_is_refused(tmp_path, setting):
    path = write_model(tmp_path / "set.gguf", "falcon", random_weights("falcon"), **setting)
    with pytest.raises(DyadlabError, match=f"would ignore this file's setting .*{min(setting)}"):
        load(path)


@pytest.mark.parametrize("architecture", ["qwen2", "qwen3", "olmo"])
@pytest.mark.parametrize("flaw", [None, "tied", "more", "fewer", "setting"])
def test_a_check_without_the_weights_says_what_loading_them_does(tmp_path, architecture, flaw):
    weights = random_weights("qwen")
    if architecture == "qwen3":
        weights = {name: values for name, values in weights.items() if "bias" not in name}
        weights |= {
            f"blk.{n}.attn_{x}_norm.weight": np.ones(128) for n in range(DEPTH) for x in "qk"
        }
    if flaw == "more":
        weights["rope_factors_long.weight"] = np.ones(HEAD // 2)
    if flaw == "tied":  # which is no flaw: the embedding then serves as the output
        del weights["output.weight"]
    if flaw == "fewer":
        del weights["blk.2.ffn_up.weight"]
    settings = {"logit_scale": 4.0} if flaw == "setting" else {}
    path = write_model(tmp_path / "m.gguf", weights=weights, architecture=architecture, **settings)
    is_refused = flaw not in (None, "tied") or architecture == "olmo"
    for attempt in (load, check_loadable):
        with pytest.raises(DyadlabError) if is_refused else nullcontext():
            attempt(path)


@pytest.mark.parametrize("flaw", [None, "cut off", "junk", "absent", "fewer", "misshapen"])
def test_so_it_does_for_a_folder_of_safetensors(tiny, tmp_path, flaw):
    network, _ = read_network(
        tiny["qwen"], read_header(tiny["qwen"]), torch.device("cpu"), torch.float32
    )
    network.save_pretrained(tmp_path)
    file, name = tmp_path / "model.safetensors", "model.layers.2.mlp.up_proj.weight"
    tensors = {key: values.clone() for key, values in load_file(file).items()}
    if flaw == "cut off":
        file.write_bytes(file.read_bytes()[:-100])
    if flaw == "junk":
        file.write_text("<html>Not found</html>")
    if flaw == "absent":
        file.unlink()
    if flaw == "fewer":
        save_file({key: values for key, values in tensors.items() if key != name}, file)
    if flaw == "misshapen":
        save_file(tensors | {name: tensors[name][:-1]}, file)
    for attempt in (load, check_loadable):
        with pytest.raises(DyadlabError, match=tmp_path.name) if flaw else nullcontext():
            attempt(tiny["qwen"], tmp_path)
