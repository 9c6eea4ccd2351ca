"""Sharing a workstation's GPUs and cores among jobs. A script stands in for nvidia-smi."""

import json
import os
import re
import select
import shutil
import subprocess
import sys

import polars as pl
import pytest
from support.running import TINY, call, configure, jobs_in
from support.studies import assert_same_rows

from dyadlab.stages import BEHAVIOUR, REPLAY
from dyadlab.study.config import Runtime
from dyadlab.study.study import Study
from dyadlab.workflow import gpus

VISIBLE = "CUDA_VISIBLE_DEVICES"


@pytest.fixture
def install(folder, monkeypatch):
    def install(*lines, free=(), listed=()):
        program = folder / "nvidia-smi"
        total, free, listed = ("\n".join(each) for each in (lines, free or lines, listed))
        cases = f"*free) echo '{free}';; -L) echo '{listed}';; *) echo '{total}';;"
        program.write_text(f"#!/bin/sh\ncase $1 in {cases} esac")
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
from dyadlab.workflow.gpus import usable_gpus
from dyadlab.workflow.placing import GpuPlace

place = GpuPlace(usable_gpus(), float(sys.argv[1]), float(sys.argv[2]) * 1e9)
print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
for line in sys.stdin:
    place.wait_for(float(line) * 1e9)
    print("working", flush=True)
"""


class Job:
    def __init__(self, seconds, least_gb):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        command = [sys.executable, "-c", JOB, str(seconds), str(least_gb)]
        self.process = subprocess.Popen(command, **pipes)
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
    yield lambda seconds=1, least_gb=0: jobs.append(Job(seconds, least_gb)) or jobs[-1]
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


def test_a_job_avoids_a_gpu_that_others_have_filled(install, start):
    install("GPU-a, 81559", "GPU-b, 81559", free=["GPU-a, 9000", "GPU-b, 70000"])
    assert [start(least_gb=20).gpu for _ in range(2)] == ["GPU-b", "GPU-b"]
    assert start(least_gb=5).gpu == "GPU-a"
    assert start(least_gb=75).gpu == "GPU-b"  # it fits on neither


@pytest.mark.parametrize(
    ("visible", "names"),
    [
        ("2,0", ["GPU-c3", "GPU-a1"]),
        ("GPU-b, GPU-a1", ["GPU-b2", "GPU-a1"]),
        ("0,7,1", ["GPU-a1"]),
        ("1,-1,0", ["GPU-b2"]),
        ("GPU-", []),
        ("", []),
    ],
)
def test_the_users_choice_of_gpus_is_read_as_cuda_reads_it(install, visible, names):
    install("GPU-a1, 24000", "GPU-b2, 24000", "GPU-c3, 24000")
    os.environ[VISIBLE] = visible
    assert gpus.usable_gpus() == names


def test_among_unequal_cards_a_number_could_be_any_unless_cuda_counts_by_bus(install, monkeypatch):
    install("GPU-a, 24000", "GPU-b, 16000")
    os.environ[VISIBLE] = "0"
    monkeypatch.delenv("CUDA_DEVICE_ORDER", raising=False)
    assert gpus.free_bytes(gpus.usable_gpus()) == {"0": 16000 * 2**20}
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    assert gpus.free_bytes(gpus.usable_gpus()) == {"GPU-a": 24000 * 2**20}


def test_each_mig_slice_is_a_gpu_of_its_own_size(install, start):
    listed = [
        "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-a)",
        "  MIG 3g.40gb     Device  0: (UUID: MIG-x)",
        "  MIG 3g.40gb     Device  1: (UUID: MIG-y)",
        "  MIG 1g.10gb     Device  2: (UUID: MIG-z)",
    ]
    install("GPU-a, 81559", listed=listed)
    first, second, third = (start() for _ in range(3))
    assert [first.gpu, second.gpu, third.gpu] == ["MIG-x", "MIG-y", "MIG-x"]
    assert first.ask(25).works()
    assert third.ask(25).waits()  # though the whole card has room
    os.environ[VISIBLE] = "MIG-z"
    assert gpus.free_bytes(gpus.usable_gpus()) == {"MIG-z": 10e9}
    os.environ[VISIBLE] = "0"
    assert gpus.usable_gpus() == ["MIG-x"]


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "threads", "places"),
    [({"backend": "torch"}, 2, 1), ({"backend": "llama.cpp"}, 8, 1), ({"device": "cpu"}, 8, 0)],
)
def test_torch_jobs_leave_cores_for_the_next_in_line(install, folder, engine, threads, places):
    install("GPU-a, 81559", "GPU-b, 81559")
    call("dyadlab", "init", folder, cwd=folder)
    grid = {"games": ["harmony"], "contexts": ["neutral"], "treatments": ["talk"]}
    configure(folder, grid | {"models": ["qwen2.5-7b"], "engine": engine})
    output = call("snakemake", "-n", "-p", "behaviour", "--cores", 16, cwd=folder)
    asked = re.search(r"(?s)rule run_model:.*?gpu_slots=(\d).*? --threads (\d)", output)
    assert asked.groups() == (str(places), str(threads))


def plans(output, folder):
    """Return the jobs of each `run_model` in a dry run, as rules with their wildcards."""
    paths = re.findall(r"job group \S+ (\S+)", output)
    return [json.loads((folder / path).read_text()) for path in paths]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "cells", "arms", "shared"),
    [
        ("activations", 2, {"ablate": 2, "play_clean": 1}, 3),
        ("activations --omit-from ablate", 2, {"play_clean": 1}, 0),
        ("activations --until play_clean", 0, {"play_clean": 1}, 0),
        ("activations --until ablate", 1, {"ablate": 2}, 2),
        ("results/s/activations/baseline/tiny/harmony/clean.parquet", 0, {"play_clean": 1}, 0),
        ("results/s/activations/baseline/tiny/harmony/layer_2.parquet", 1, {"ablate": 1}, 0),
    ],
)
def test_the_ablation_arms_that_are_wanted_play_together(folder, tiny, target, cells, arms, shared):
    call("dyadlab", "init", folder, cwd=folder)
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    configure(folder, TINY | {"activations": {"dyads": 2, "layers": [1, 2]}})
    output = call("snakemake", *target.split(), "-n", "-p", cwd=folder)
    assert {r: n for r, n in jobs_in(output).items() if r in ("ablate", "play_clean")} == arms
    rules = [job[0] for plan in plans(output, folder) for job in plan]
    assert (rules.count("simulate"), sum(map(rules.count, arms))) == (cells, shared)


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


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cards", "target", "sizes"),
    [
        (1, "all", [24]),
        (2, "all", [12, 12]),
        (0, "all --cores 1", [24]),
        (0, "all --cores 3", [8, 8, 8]),
        (1, "behaviour", [12]),
        (1, "all --until simulate", [12]),
        (1, "all --omit-from report", [24]),
        (1, "./results/s/cells/baseline/tiny/harmony/social/talk.parquet", []),
        (1, "all --profile workflow/profiles/slurm", []),
    ],
)
def test_a_model_is_loaded_once_on_each_gpu_for_just_what_is_wanted(
    install, study, cards, target, sizes
):
    install(*(f"GPU-{number}, 81559" for number in range(cards)))
    output = call("snakemake", *target.split(), "-n", "-p", cwd=study)
    assert [len(plan) for plan in plans(output, study)] == sizes
    for plan in plans(output, study):
        for at, (rule, *names) in enumerate(plan):
            assert rule == "simulate" or ["simulate", *names[:4], "talk"] in plan[:at]
    if sizes:
        assert output.count("gpu_slots=1") == cards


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
def test_one_process_gives_the_results_of_separate_jobs_and_leaves_nothing_to_rerun(study):
    jobs = [job for stage in (BEHAVIOUR, REPLAY) for job in stage.jobs(Study.load())]
    files = [job.result.path for job in jobs]
    call("snakemake", *files, "--cores", 1, cwd=study)
    logs = [log for log in study.glob("results/s/logs/**/*.log") if "to do" in log.read_text()]
    assert logs == [study / "results/s/logs/models/tiny/play-1.log"]
    assert "Nothing to be done" in call("snakemake", *files, cwd=study)
    together = [pl.read_parquet(file) for file in files]
    shutil.rmtree(study / "results")
    for job in jobs:
        job.run(Runtime(threads=1))
    assert_same_rows(jobs, together)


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
