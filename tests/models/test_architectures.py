"""Templates, thinking and architectures of recent models, on tiny random weights."""

import os
import shutil
import subprocess
import venv
from collections import namedtuple
from contextlib import nullcontext
from pathlib import Path

import filelock
import gguf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support import tiny_models
from support.engines import ask, ready
from support.running import ROOT
from support.studies import StandIn, make_cell, make_study, play_cell, text_of, with_local_model
from support.tiny_models import random_weights, vocabulary, write_model

from dyadlab.engines.llamacpp.library import LlamaModel, quantize
from dyadlab.engines.local.chat import ChatFormat
from dyadlab.errors import DyadlabError
from dyadlab.game.label_check import check_labels
from dyadlab.game.messages import trimmed
from dyadlab.models.fetch import fetch
from dyadlab.models.locations import local_models
from dyadlab.models.prepare import prepare
from dyadlab.stages import BEHAVIOUR

pytestmark = pytest.mark.usefixtures("folder")
THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% generation %}{{ m.content }}<|im_end|>"
    "{% endgeneration %}{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n"
    "{% if enable_thinking or always %}<tool>{% endif %}{% endif %}"
)


@pytest.fixture
def thinker(folder, monkeypatch):
    """After the tag with which its template opens a thought, it says "together" for sure."""
    monkeypatch.setitem(tiny_models.FAMILIES, "qwen", (*tiny_models.FAMILIES["qwen"][:2], THINKING))
    weights, tokens = random_weights("qwen"), vocabulary("qwen")[0]
    weights["token_embd.weight"][tokens.index("<tool>"), 0] = 1000
    weights["output.weight"][:, 0] = 0
    weights["output.weight"][tokens.index("together"), 0] = 2
    weights["output.weight"][[tokens.index("A"), tokens.index("B")]] = 0
    return write_model(folder / "thinker.gguf", weights=weights)


def play(path, options, **config):
    config = with_local_model(path, treatments="silent", dyads=1, rounds=2, **config)
    config["define"]["models"]["tiny"]["template_options"] = options
    study = make_study(**config)
    for files in local_models(study):
        fetch(files)
        prepare(files)
    (job,) = BEHAVIOUR.jobs(study)
    job.run(study.config.engine)
    return job.result.read()[0]


@pytest.mark.parametrize("decoding", ["forced", "free"])
@pytest.mark.parametrize("options", [{"enable_thinking": True}, {"always": "true"}])
def test_a_model_that_opens_with_thought_is_stopped_before_play(thinker, folder, decoding, options):
    with pytest.raises(
        DyadlabError, match=r"almost no probability.*'together.*enable_thinking: false"
    ):
        play(thinker, options, decoding=decoding)
    assert not list(folder.glob("results/store/*/*.parquet"))


@pytest.mark.parametrize(("opening", "refused"), [("<think>\nOkay", True), ("I choose", False)])
def test_thinking_in_round_1_alone_is_refused(opening, refused):
    """So SmolLM3 behaves with thinking on. A small model's first sentence is let through."""

    class Imitating(StandIn):
        def score(self, requests):
            (score,) = super().score(requests)
            return [score._replace(label_mass=1e-8 if len(requests[0].chat) == 2 else 1)]

    cell, engine = make_cell("silent"), Imitating(answer=lambda _: opening)
    with pytest.raises(DyadlabError, match="That is thinking") if refused else nullcontext():
        check_labels(cell, cell.name.model, engine)
    assert max(len(request.chat) for request in engine.requests) == (2 if refused else 4)


def test_thinking_is_off_by_default_and_the_generation_tag_changes_nothing(thinker):
    assert len(play(thinker, {"always": "false"})) == 4
    rendered = ChatFormat("m", LlamaModel(thinker, vocab_only=True)).render(ask("x").chat)
    assert rendered.endswith("<|im_start|>user\nx<|im_end|><|im_start|>assistant\n")


@pytest.mark.parametrize("architecture", ["gptoss", "gemma3", "mamba", "granitehybrid"])
def test_an_architecture_that_cannot_play_is_refused_by_name(folder, monkeypatch, architecture):
    monkeypatch.setitem(
        tiny_models.FAMILIES, "qwen", (architecture, *tiny_models.FAMILIES["qwen"][1:])
    )
    with pytest.raises(DyadlabError, match=f"m has the architecture '{architecture}'") as refusal:
        ready(path=str(write_model(folder / "other.gguf")))
    assert "damaged" not in str(refusal.value)
    assert not list(folder.glob("models/*/weights.gguf"))


def test_a_sound_recurrent_model_is_refused_for_its_state(folder):
    width, inner, state, rank, conv = 8, 16, 4, 2, 4
    tokens, kinds, merges = vocabulary("qwen")
    writer = gguf.GGUFWriter(folder / "mamba.gguf", "mamba")
    counts = {"block_count": 1, "context_length": 512, "embedding_length": width}
    counts |= {"ssm.conv_kernel": conv, "ssm.inner_size": inner, "ssm.state_size": state}
    for key, value in (counts | {"ssm.time_step_rank": rank}).items():
        writer.add_uint32(f"mamba.{key}", value)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(merges)
    writer.add_chat_template(THINKING)
    block = {"attn_norm.weight": [width], "ssm_in.weight": [2 * inner, width], "ssm_d": [inner]}
    block |= {
        "ssm_conv1d.weight": [inner, conv],
        "ssm_conv1d.bias": [inner],
        "ssm_a": [inner, state],
    }
    block |= {"ssm_x.weight": [rank + 2 * state, inner], "ssm_dt.weight": [inner, rank]}
    block |= {"ssm_dt.bias": [inner], "ssm_out.weight": [width, inner]}
    shapes = {"token_embd.weight": [len(tokens), width], "output_norm.weight": [width]}
    for name, shape in (shapes | {f"blk.0.{k}": v for k, v in block.items()}).items():
        writer.add_tensor(name, np.ones(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    with pytest.raises(DyadlabError, match="'mamba', which keeps a recurrent state"):
        ready(path="mamba.gguf")


def test_conversion_checks_the_disk_first(folder, monkeypatch):
    (folder / "mine").mkdir()
    (folder / "mine/config.json").write_text("{}")
    save_file({"w": np.zeros((1000, 1000), np.float16)}, folder / "mine/model.safetensors")
    monkeypatch.setattr("dyadlab.models.fetch.llama_source", lambda: None)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "free")(2_500_000))
    with pytest.raises(DyadlabError, match=r"Converting m needs .* is free\. Make room"):
        ready(path="mine", quantization="Q4_K_M")  # 2 MB in 16 bits, and then 0.75 more


def test_quantizing_reports_its_progress(tiny, folder):
    quantize(tiny["qwen"], folder / "q.gguf", "Q8_0", 1, (seen := []).append)
    assert seen == sorted(seen)
    assert (len(set(seen)) > 10, seen[-1]) == (True, 100)


@pytest.mark.slow
def test_the_converter_is_fetched_in_an_environment_without_pip(folder):
    venv.create(folder / "env")
    code = (
        "import importlib.util, sys; assert not importlib.util.find_spec('pip');"
        f"sys.path[:0] = [{str(ROOT / 'src')!r}, {str(folder / 'own')!r}];"
        "from dyadlab.models.llama_source import llama_source; print(llama_source())"
    )
    (folder / "own").mkdir()
    for installed in Path(filelock.__file__).parents[1].iterdir():
        if installed.name != "pip":
            (folder / "own" / installed.name).symlink_to(installed)
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    source = subprocess.check_output(
        [folder / "env/bin/python", "-c", code], env=environment, text=True
    )
    assert Path(source.strip(), "convert_hf_to_gguf.py").is_relative_to(folder)
    assert Path(source.strip(), "convert_hf_to_gguf.py").exists()


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ('"Let us both pick A."', "Let us both pick A."),
        ("“Let us both pick A.” (Waits for Agent 2's reply)", "Let us both pick A."),
        ('"Trust me!" [Now I wait]. (And I ho', "Trust me!"),
        ("*nods* Fine. *smiles warmly*", "Fine."),
        ('"Let us try B." Choose A or B. A', "Let us try B."),
        ('"This was cut off bef', "This was cut off bef"),
        ("I pick A (the fair one).", None),
        ("My choice. (A)", None),
        ("Agreed. **A**", None),
        ('"A" is better than "B"', None),
        ("(Only a stage direction)", None),
    ],
)
def test_trimming_leaves_the_message_itself(written, shown):
    assert trimmed(written) == (shown or written)


@given(st.text('aB ."“”()[]*', max_size=30))
def test_trimming_only_ever_cuts_the_ends(text):
    assert trimmed(text) in text


@pytest.mark.parametrize(("trim", "shown"), [(False, '"Hi." (waves)'), (True, "Hi.")])
def test_the_turns_keep_what_was_written_and_both_chats_get_it_trimmed(trim, shown):
    engine = StandIn(message=lambda request: '"Hi." (waves)')
    turns = play_cell(make_cell(trim_messages=trim), engine)
    assert {(turn.message, turn.message_seen) for turn in turns} == {('"Hi." (waves)', shown)}
    assert ("waves" in text_of(engine.requests[-1])) != trim
