"""`engine: {backend: auto}`. A stand-in says which library has a GPU. Weights are random."""

import shutil

import pytest
from support.running import TINY, call, configure, jobs_in
from support.studies import jobs_of, make_study, with_local_model
from support.tiny_models import write_model

from dyadlab.engines import libraries
from dyadlab.engines.memory import Machine
from dyadlab.experiments.auto_backend import choose_library
from dyadlab.experiments.store import Store
from dyadlab.stages import BEHAVIOUR, REPLAY
from dyadlab.stages.group import run_group
from dyadlab.study.config import Runtime

pytestmark = pytest.mark.usefixtures("folder")
LLAMA, TORCH = "llama.cpp", "transformers"


@pytest.fixture
def gpu_for(monkeypatch):
    return lambda *able: monkeypatch.setattr(libraries, "uses_gpu", able.__contains__)


def play(path, dyads=1, **engine):
    """Return the cell's job, and the library of each of its blocks."""
    config = {"dyads": dyads, "rounds": 2, "treatments": "silent", "synthetic": True}
    study = make_study(**with_local_model(path, engine=engine, **config))
    (job,) = jobs_of(study, BEHAVIOUR)
    job.run(study.config.engine)
    return job, [block["engines"]["tiny"]["engine"] for block in job.result.metadata()["blocks"]]


@pytest.mark.parametrize(
    ("able", "engine", "expected"),
    [
        ([], {}, LLAMA),
        ([LLAMA], {}, LLAMA),
        ([LLAMA, TORCH], {}, LLAMA),
        ([TORCH], {}, TORCH),
        ([TORCH], {"device": "cpu"}, LLAMA),
        ([TORCH], {"backend": "llama.cpp"}, LLAMA),
    ],
)
def test_torch_plays_by_default_where_only_it_can_use_the_gpu(
    tiny, gpu_for, able, engine, expected
):
    gpu_for(*able)
    assert play(tiny["qwen"], **engine)[1] == [expected]


@pytest.mark.parametrize(("first", "later"), [([], [TORCH]), ([TORCH], [])])
def test_a_cell_is_finished_on_the_backend_that_began_it(tiny, gpu_for, caplog, first, later):
    gpu_for(*first)
    (begun,) = play(tiny["qwen"])[1]
    gpu_for(*later)
    assert play(tiny["qwen"], dyads=2)[1] == [begun, begun]
    assert "is finished on it" in caplog.text


def test_so_is_each_of_a_cells_replays(tiny):
    def jobs_for(dyads):
        config = {"dyads": 2, "rounds": 2, "treatments": "talk", "replay": {"dyads": dyads}}
        study = make_study(**with_local_model(tiny["qwen"], synthetic=True, **config))
        return jobs_of(study, BEHAVIOUR, REPLAY)

    for job, library in zip(jobs_for(dyads=1), (LLAMA, LLAMA, TORCH), strict=True):
        job._replace(engine=library).run(Runtime())
    _, *replays = jobs_for(dyads=2)
    run_group(replays, Runtime(), Machine(), gpu=False)
    for job, library in zip(replays, (LLAMA, TORCH)):
        blocks = job.result.metadata()["blocks"]
        assert [block["engines"]["tiny"]["engine"] for block in blocks] == [library] * 2


def test_a_cell_changes_backend_if_its_own_cant_use_the_gpu_that_was_asked_for(
    tiny, gpu_for, caplog
):
    gpu_for()
    job = play(tiny["qwen"])[0]
    gpu_for(TORCH)
    assert choose_library("It", job.cost.local_models, [Store(job.result.digest)], "gpu") == TORCH
    assert "It was begun on llama.cpp, but llama.cpp can't use the GPU" in caplog.text


def test_a_model_that_torch_cant_load_plays_on_llama_cpp(folder, gpu_for, caplog):
    gpu_for(TORCH)
    assert play(write_model(folder / "scaled.gguf", rope_scaling_attn_factors=1.2))[1] == [LLAMA]
    assert "goes to llama.cpp, which has no GPU here" in caplog.text


@pytest.mark.parametrize(
    ("file", "expected"), [("libggml-cpu.so", TORCH), ("libggml-cuda.so", LLAMA)]
)
def test_planning_goes_by_the_build_of_llama_cpp(folder, monkeypatch, file, expected):
    (folder / file).touch()
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(folder))
    monkeypatch.setattr(
        libraries, "_llama_is_built_for_gpu", libraries._llama_is_built_for_gpu.__wrapped__
    )
    assert libraries.expected_library("auto", gpu=True) == expected
    assert libraries.expected_library("auto", gpu=False) == LLAMA


@pytest.mark.slow
def test_a_model_that_experiment_3_cant_load_is_refused_before_any_model_plays(folder, tiny):
    call("dyadlab", "init", folder, cwd=folder)
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    write_model(folder / "scaled.gguf", rope_scaling_attn_factors=1.2)
    models = TINY["define"]["models"] | {"scaled": {"path": "scaled.gguf"}}
    configure(folder, TINY | {"models": list(models), "define": {"models": models}})
    output = call("snakemake", "--keep-going", cwd=folder, fails=True)
    assert output.index("Play and replay will use llama.cpp on the CPU") < output.index(
        "Select jobs"
    )
    assert "It would drop this file's RoPE scaling" in output
    assert not (folder / "results/store").exists()
    assert "RoPE scaling" in call("dyadlab", "check", cwd=folder, fails=True)
    play_alone = call("snakemake", "-n", "behaviour", cwd=folder)
    assert jobs_in(play_alone)["simulate"] == 4
    assert "check_model" not in play_alone
