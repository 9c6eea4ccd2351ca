"""Sharing a workstation's GPUs and cores among jobs. A script stands in for nvidia-smi."""

import contextlib
import os
import re
import select
import shutil
import subprocess
import sys

import polars as pl
import pytest
from running import TINY, call, configure, jobs_in

from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import NO_ROWS, ResultFile
from dyadlab.experiments.status import state
from dyadlab.stages import BEHAVIOUR, REPLAY
from dyadlab.stages.stage import Job as StageJob
from dyadlab.study.config import Runtime
from dyadlab.study.study import Study
from dyadlab.workflow import gpus

VISIBLE = "CUDA_VISIBLE_DEVICES"


@pytest.fixture
def install(folder, monkeypatch):
    def install(*lines, free=()):
        program = folder / "nvidia-smi"
        total, free = ("\n".join(each) for each in (lines, free or lines))
        program.write_text(f"#!/bin/sh\ncase $1 in *free) echo '{free}';; *) echo '{total}';; esac")
        program.chmod(0o755)

    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv(VISIBLE, "")  # so that it is put back
    monkeypatch.delenv(VISIBLE)
    gpus._installed.cache_clear()
    yield install
    gpus._installed.cache_clear()


# A job's process: it prints its GPU, asks for each number of gigabytes that it reads, and says when
# it has them.
JOB = """
import os, sys
from dyadlab.workflow.gpus import GpuPlace, usable_gpus

place = GpuPlace(usable_gpus(), float(sys.argv[1]))
print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
for line in sys.stdin:
    place.wait_for(float(line) * 1e9)
    print("working", flush=True)
"""


class Job:
    def __init__(self, seconds):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen([sys.executable, "-c", JOB, str(seconds)], **pipes)
        self.gpu = self.process.stdout.readline().decode().strip()

    def ask(self, gigabytes):
        self.process.stdin.write(f"{gigabytes}\n".encode())
        return self

    def works(self, within=20):
        return bool(select.select([self.process.stdout], [], [], within)[0])

    def waits(self):
        return not self.works(0.5)


@pytest.fixture
def start():
    jobs = []
    yield lambda seconds=1: jobs.append(Job(seconds)) or jobs[-1]
    for job in jobs:
        job.process.kill()
        job.process.communicate()


def test_a_job_goes_to_the_gpu_with_the_least_work(install, start):
    install("GPU-a, 81559", "GPU-b, 81559")
    jobs = [start() for _ in range(3)]
    assert [job.gpu for job in jobs] == ["GPU-a", "GPU-b", "GPU-a"]
    assert jobs[0].ask(80).works()
    assert jobs[1].ask(80).works()
    for job in jobs[::2]:
        job.process.communicate()
    assert [start().gpu, start().gpu] == ["GPU-a", "GPU-a"]
    assert [start(100).gpu, start().gpu, start().gpu] == ["GPU-b", "GPU-a", "GPU-a"]


def test_jobs_share_only_what_other_programs_leave_free(install, start):
    install("GPU-a, 81559", free=["GPU-a, 24000"])
    first, second, third = (start() for _ in range(3))
    assert first.ask(10).works()
    install("GPU-a, 81559", free=["GPU-a, 14000"])  # the first job's own use isn't counted twice
    assert second.ask(10).works()
    assert third.ask(10).waits()


def test_jobs_share_a_gpu_while_they_fit_and_none_is_overtaken(install, start):
    install("GPU-a, 81559")
    first, second, large, small = (start() for _ in range(4))
    assert first.ask(30).works()
    assert second.ask(30).works()
    assert large.ask(200).waits()  # it will halve its batch, and needs the GPU to itself
    assert small.ask(1).waits()
    first.process.kill()
    assert large.waits()
    second.process.kill()
    assert large.works()
    assert small.waits()
    large.process.kill()
    assert small.works()


def test_the_users_choice_of_gpus_holds(install):
    install("GPU-a, 24000", "GPU-b, 16000", "GPU-c, 24000")
    os.environ[VISIBLE] = "2,GPU-a"
    assert gpus.usable_gpus() == ["2", "GPU-a"]
    assert list(map(gpus._free_bytes, gpus.usable_gpus())) == [16000 * 2**20, 24000 * 2**20]
    os.environ[VISIBLE] = ""
    assert gpus.usable_gpus() == []


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        (["GPU-a, 24500", "GPU-b, 24000"], ["GPU-a", "GPU-b"]),
        (["GPU-display, 4096", "GPU-b, 81559"], ["GPU-b"]),
        (["GPU-a, [Insufficient Permissions]"], ["GPU-a"]),
        (["NVIDIA-SMI has failed, since it couldn t reach the driver"], []),
    ],
)
def test_what_the_driver_says(install, lines, names):
    install(*lines)
    assert gpus.usable_gpus() == names


@pytest.mark.parametrize(
    ("engine", "threads", "places"),
    [({"backend": "torch"}, 2, 1), ({}, 8, 1), ({"backend": "torch", "device": "cpu"}, 8, 0)],
)
def test_torch_jobs_leave_cores_for_the_next_in_line(install, folder, engine, threads, places):
    install("GPU-a, 81559", "GPU-b, 81559")
    call("dyadlab", "init", folder, cwd=folder)
    grid = {"games": ["harmony"], "contexts": ["neutral"], "treatments": ["talk"]}
    configure(folder, grid | {"models": ["qwen2.5-7b"], "engine": engine})
    output = call("snakemake", "-n", "-p", "behaviour", "--cores", 16, cwd=folder)
    asked = re.search(r"(?s)gpu_slots=(\d).* simulate .*? --threads (\d)[^\n]* --local", output)
    assert asked.groups() == (str(places), str(threads))


@pytest.mark.parametrize(
    ("target", "arms", "joint"),
    [
        ("activations", {"ablate": 2, "play_clean": 1}, 1),
        ("activations --omit-from ablate", {"play_clean": 1}, 0),
        ("activations --until play_clean", {"play_clean": 1}, 0),
        ("activations --until ablate", {"ablate": 2}, 0),
        ("results/s/activations/baseline/tiny/harmony/clean.parquet", {"play_clean": 1}, 0),
        ("results/s/activations/baseline/tiny/harmony/layer_2.parquet", {"ablate": 1}, 0),
    ],
)
def test_ablation_arms_play_together_unless_only_some_are_wanted(folder, tiny, target, arms, joint):
    call("dyadlab", "init", folder, cwd=folder)
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    configure(folder, TINY | {"activations": {"dyads": 2, "layers": [1, 2]}})
    output = call("snakemake", *target.split(), "-n", "-p", cwd=folder)
    assert {r: n for r, n in jobs_in(output).items() if r in ("ablate", "play_clean")} == arms
    assert output.count("--joint") == joint


THREE_CONTEXTS = TINY | {
    "games": ["harmony", "snowdrift"],
    "contexts": ["neutral", "business", "social"],
    "stages": ["behaviour", "replay"],
    "engine": {"threads": 1},
}


@pytest.fixture
def study(folder, tiny):
    call("dyadlab", "init", folder, cwd=folder)
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    configure(folder, THREE_CONTEXTS)
    return folder


@pytest.mark.parametrize(
    ("cards", "target", "joint"),
    [
        (1, "all", 8),
        (0, "all", 0),
        (2, "all", 0),  # four jobs of play would leave a GPU idle
        (1, "all --until simulate", 0),
        (1, "all --omit-from report", 8),
        (1, "./results/s/replay/baseline/tiny/harmony/social/message_replay.parquet", 0),
    ],
)
def test_on_a_gpu_one_job_takes_a_cell_through_every_context(install, study, cards, target, joint):
    install(*(f"GPU-{number}, 81559" for number in range(cards)))
    output = call("snakemake", *target.split(), "-n", "-p", cwd=study)
    assert output.count("--joint") == joint
    if joint:
        assert output.count("gpu_slots=1") == joint


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cut", "plays", "replays"),
    [
        ("--omit-from results/s/cells/baseline/tiny/harmony/neutral/talk.parquet", 11, 10),
        ("--until results/s/replay/baseline/tiny/harmony/neutral/message_replay.parquet", 1, 1),
    ],
)
def test_a_run_cut_at_one_file_does_all_that_is_left_and_no_more(
    install, study, cut, plays, replays
):
    install("GPU-0, 81559")
    output = call("snakemake", *cut.split(), cwd=study)
    assert len(list(study.glob("results/s/cells/**/*.parquet"))) == plays
    assert len(list(study.glob("results/s/replay/**/*.parquet"))) == replays
    assert "index.html" not in output


@pytest.mark.slow
def test_joined_contexts_give_the_results_of_separate_jobs(install, study):
    """The driver is a stand-in, so the engine runs on the CPU."""
    files = [job.result.path for stage in (BEHAVIOUR, REPLAY) for job in stage.jobs(Study.load())]
    found = []
    for cards, working in [(["GPU-a, 81559"], 8), ([], 24)]:
        install(*cards)
        call("snakemake", *files, cwd=study)
        logs = [log.read_text() for log in study.glob("results/s/logs/**/*.log")]
        assert sum("dyads to do" in log for log in logs) == working
        found.append([pl.read_parquet(file).rows() for file in files])
        shutil.rmtree(study / "results")
    assert found[0] == found[1]


@pytest.mark.parametrize("fails", ["a", "b"])
def test_a_context_that_fails_doesnt_hold_up_the_others(folder, fails):
    runners = {}

    def job(name):
        def work(runner):
            runners[name] = runner
            if name == fails:
                raise DyadlabError("No label.")
            result.write(NO_ROWS, [])

        result = ResultFile(folder / f"{name}.parquet", name, 1)
        return StageJob("simulate", result, work, in_every_context=lambda: map(job, "abc"))

    with pytest.raises(DyadlabError) if fails == "a" else contextlib.nullcontext():
        job("a").across_contexts().joint.run(Runtime())
    assert runners["a"] is runners["b"] is runners["c"]
    for name in "abc":
        expected = ("failed", "No label.") if name == fails else ("done", "")
        assert state(job(name).result) == expected


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["llama.cpp", "torch"])
def test_a_jobs_idle_threads_soon_give_up_their_cores(folder, tiny, monkeypatch, backend):
    """Every OpenMP runtime that the job loads says how long it spins. The default is 300,000."""
    monkeypatch.delenv("GOMP_SPINCOUNT", raising=False)
    call("dyadlab", "init", folder, cwd=folder)
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    configure(folder, TINY | {"engine": {"backend": backend, "device": "cpu", "threads": 2}})
    cell = "cells/baseline/tiny/harmony/neutral/silent"
    call("snakemake", f"results/s/{cell}.parquet", cwd=folder, env={"OMP_DISPLAY_ENV": "verbose"})
    log = (folder / f"results/s/logs/{cell}.log").read_text()
    assert set(re.findall(r"GOMP_SPINCOUNT = '(\d+)'", log)) == {"1000"}
