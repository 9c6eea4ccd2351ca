"""Each source of weights. The hub is a stand-in, and the weights are random."""

import fnmatch
import json
import shutil
from unittest import mock

import pytest
from huggingface_hub import errors
from support.engines import ask, engine_for, played_requests, ready
from support.studies import make_study, with_local_model
from support.tiny_models import write_model

from dyadlab.analysis.report import Report
from dyadlab.engines.llamacpp.gguf_header import read_header
from dyadlab.errors import DyadlabError
from dyadlab.experiments.simulate import dyads_of
from dyadlab.files import sha256
from dyadlab.models.depth import gguf_depth
from dyadlab.models.fetch import fetch
from dyadlab.models.locations import ModelFiles, local_models
from dyadlab.models.prepare import dequantized, prepare
from dyadlab.stages import BEHAVIOUR
from dyadlab.study.models import Model
from dyadlab.workflow.reports import analyze_stage

pytestmark = pytest.mark.usefixtures("folder")


def logits(path):
    return engine_for(path).score([ask("Choose")])[0].logits


@pytest.fixture
def repository(folder, monkeypatch):
    """The files of the one repository on a stand-in hub."""
    remote, snapshot = folder / "remote", folder / "0123abc"
    remote.mkdir()

    def download(repo, revision, allow_patterns, ignore_patterns):
        snapshot.mkdir(exist_ok=True)
        for path in remote.iterdir():
            if any(fnmatch.fnmatchcase(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, snapshot)
        return str(snapshot)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    return remote


def test_a_local_gguf_is_linked_and_its_digest_follows_the_file(folder):
    files = ready(path=str(write_model(folder / "my model.gguf")))
    assert files.fingerprint()["sha256"] == sha256(folder / "my model.gguf")
    assert gguf_depth(files.weights) == read_header(files.weights).depth == 4
    before = files.fingerprint()
    write_model(folder / "my model.gguf", seed=1)
    assert files.fingerprint() != before


def test_a_hub_file_is_found_in_any_letter_case_and_alone(repository, folder):
    write_model(repository / "Tiny-Q4_K_M.gguf")
    (repository / "Tiny-Q8_0.gguf").write_text("not wanted")
    assert ready(repo="a/b", file="tiny-q4_k_m.gguf").fingerprint()["revision"] == "0123abc"
    assert [path.name for path in (folder / "0123abc").iterdir()] == ["Tiny-Q4_K_M.gguf"]
    with pytest.raises(DyadlabError, match=r"has no file 'other\.gguf'"):
        ready(repo="a/b", file="other.gguf")


def test_shards_are_joined(repository, tiny):
    write_model(repository / "tiny.gguf", tensors_per_shard=20)
    first, _, last = sorted(repository.iterdir())
    assert logits(ready(repo="a/b", file=first.name).weights) == logits(tiny["qwen"])
    last.unlink()
    with pytest.raises(DyadlabError, match=r"00003-of-00003\.gguf is missing"):
        ready(path=str(first))


def test_a_tag_is_found_in_ollamas_store(folder, tiny, monkeypatch):
    monkeypatch.setenv("OLLAMA_MODELS", str(folder))
    manifest = folder / "manifests/registry.ollama.ai/library/gemma2/9b"
    manifest.parent.mkdir(parents=True)
    kinds = {"template": "sha256:aa", "model": "sha256:bb"}
    layers = [
        {"mediaType": f"application/vnd.ollama.image.{kind}", "digest": d}
        for kind, d in kinds.items()
    ]
    manifest.write_text(json.dumps({"layers": layers}))
    (folder / "blobs").mkdir()
    shutil.copy(tiny["gemma"], folder / "blobs/sha256-bb")
    assert logits(ready(ollama="gemma2:9b").weights) == logits(tiny["gemma"])
    with pytest.raises(DyadlabError, match="ollama pull gemma2:2b"):
        ready(ollama="gemma2:2b")


@pytest.mark.slow
def test_a_safetensors_folder_is_converted_and_quantized(folder):
    import torch
    from huggingface_hub import snapshot_download
    from transformers import LlamaConfig, LlamaForCausalLM

    shipped = make_study().catalogue.models["smollm2-135m"]
    tokenizer = snapshot_download(
        shipped.repo, revision=shipped.revision, allow_patterns=["tokenizer*.json"]
    )
    shape = {
        "hidden_size": 64,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    torch.manual_seed(0)
    network = LlamaForCausalLM(LlamaConfig(vocab_size=49152, tie_word_embeddings=True, **shape))
    network.save_pretrained(folder / "mine")
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(f"{tokenizer}/{name}", folder / "mine")
    files = ready(path="mine", quantization="Q4_0")
    assert files.weights.stat().st_size < (folder / "mine/model.safetensors").stat().st_size / 2
    engine = engine_for(files.weights)
    row = network(torch.tensor([engine.format.encode(ask("Choose").chat).tolist()])).logits[0, -1]
    expected = [row[engine.format.label_tokens(label)[0]].item() for label in "AB"]
    assert logits(files.weights) == pytest.approx(expected, abs=0.05)
    assert logits(dequantized(files)) == pytest.approx(logits(files.weights), abs=0.01)
    LlamaForCausalLM(network.config).save_pretrained(folder / "mine")
    with pytest.raises(DyadlabError, match="has changed since it was converted"):
        files.fingerprint()


@pytest.mark.parametrize(
    ("kept", "message"),
    [(-100, "is truncated: it has"), (500, "is not a GGUF, or is truncated"), (0, "is not a GGUF")],
)
def test_a_truncated_file_is_refused(folder, tiny, kept, message):
    (folder / "cut.gguf").write_bytes(tiny["qwen"].read_bytes()[:kept])
    with pytest.raises(DyadlabError, match=message):
        ready(path="cut.gguf")
    assert not list(folder.glob("models/*/weights.gguf"))


def test_a_missing_file_and_a_wrong_depth_are_refused(tiny):
    with pytest.raises(DyadlabError, match=r"absent\.gguf doesn't exist"):
        ready(path="absent.gguf")
    with pytest.raises(DyadlabError, match="has 4 layers"):
        ready(path=str(tiny["qwen"]), depth=28)


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (errors.GatedRepoError("403", response=mock.MagicMock()), "is gated. Accept its terms"),
        (errors.RepositoryNotFoundError("404", response=mock.MagicMock()), "was not found"),
        (errors.LocalEntryNotFoundError("offline"), "Run `snakemake models` where"),
    ],
)
def test_the_hubs_refusals_name_the_remedy(monkeypatch, error, message):
    monkeypatch.setattr("huggingface_hub.snapshot_download", mock.Mock(side_effect=error))
    with pytest.raises(DyadlabError, match=message):
        ready(repo="a/b", file="c.gguf")


def test_two_models_play_each_other_through_their_own_templates(tiny):
    define = {"models": {name: {"path": str(tiny[name])} for name in ("qwen", "gemma")}}
    study = make_study(
        models="qwen", opponent="gemma", treatments="talk", message_tokens=4, define=define
    )
    for files in local_models(study):
        fetch(files)
        prepare(files)
    (job,) = BEHAVIOUR.jobs(study)
    job.run(study.config.engine)
    turns, metadata = job.result.read()
    assert metadata["weights"].keys() == {"qwen", "gemma"}
    played = dyads_of(turns)[0]
    for turn, request in zip(played, played_requests(study.cells[0], played)):
        assert turn.prompt_hash == engine_for(tiny[turn.player]).score([request])[0].prompt_hash


def test_studies_that_share_a_models_folder_keep_their_own_relative_paths(folder, monkeypatch):
    monkeypatch.setenv("DYADLAB_MODELS", str(folder / "shared"))
    for seed, name in enumerate(("one", "two")):
        (folder / name).mkdir()
        monkeypatch.chdir(folder / name)
        own, files = (
            write_model(folder / name / "m.gguf", seed=seed),
            ModelFiles("m", Model(path="m.gguf")),
        )
        assert not files.weights.exists()
        assert ready(path="m.gguf").fingerprint()["sha256"] == sha256(own)


def test_a_copied_study_never_plays_the_originals_weights(folder, monkeypatch):
    (folder / "one").mkdir()
    monkeypatch.chdir(folder / "one")
    write_model(folder / "one/m.gguf")
    files = ready(path="m.gguf")
    monkeypatch.chdir(shutil.copytree(folder / "one", folder / "two", symlinks=True))
    own = write_model(folder / "two/m.gguf", seed=1)
    assert files.fingerprint()["sha256"] == sha256(own)


def test_weights_whose_link_is_broken_are_fetched_afresh(folder):
    path = write_model(folder / "m.gguf")
    files = ready(path="m.gguf")
    files.forget_broken_link()
    assert files.source.exists()
    path.unlink()
    with pytest.raises(DyadlabError, match="Run `snakemake models`"):
        files.fingerprint()
    files.forget_broken_link()
    assert not files.weights.is_symlink()
    assert not files.source.exists()


def test_a_cell_played_by_both_backends_says_so(tiny):
    for dyads, backend in enumerate(["llama.cpp", "torch"], start=1):
        config = {"dyads": dyads, "rounds": 2, "treatments": "silent", "synthetic": True}
        study = make_study(**with_local_model(tiny["qwen"], engine={"backend": backend}, **config))
        for files in local_models(study):
            fetch(files)
            prepare(files)
        (job,) = BEHAVIOUR.jobs(study)
        job.run(study.config.engine)
    blocks = job.result.metadata()["blocks"]
    assert [block["engines"]["tiny"]["engine"] for block in blocks] == ["llama.cpp", "transformers"]
    analyze_stage(study, BEHAVIOUR)
    warnings = Report(study.report)["behaviour_warnings"].filter(kind="provenance")
    assert "come from llama.cpp and transformers" in warnings["warning"].item()
