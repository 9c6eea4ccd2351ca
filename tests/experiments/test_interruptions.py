"""Real processes, killed or run side by side. The model has random weights."""

import os
import shutil
import signal
import time

import psutil
import pytest
from support.running import TINY, call, configure, start

from dyadlab.results import read_result

pytestmark = pytest.mark.slow
CONFIG = TINY | {"dyads": 16, "rounds": 4, "treatments": ["talk"], "replay": {"dyads": 8}}
CONFIG["activations"] = TINY["activations"] | {"dyads": 6}
CELL = "results/s/cells/baseline/tiny/harmony/neutral/talk.parquet"
REPLAY = "results/s/replay/baseline/tiny/harmony/neutral/message_replay.parquet"
ABLATION = "results/s/activations/baseline/tiny/harmony/layer_2.parquet"


def blocks(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("results/store/*/*.parquet")}


def wait_for(condition, process):
    while not condition():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("unbroken")
    call("dyadlab", "init", folder, cwd=folder)
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    configure(folder, CONFIG)
    call("snakemake", CELL, REPLAY, ABLATION, cwd=folder)
    return folder


def without(target, unbroken, tmp_path):
    """A copy of the study in which `target` has yet to be made."""
    folder = shutil.copytree(unbroken, tmp_path / "study", symlinks=True)
    (folder / target).unlink()
    shutil.rmtree(folder / "results/store")
    return folder


@pytest.mark.parametrize(("target", "moments"), [(CELL, [1, 4]), (REPLAY, [2]), (ABLATION, [4])])
def test_a_killed_job_resumes_to_the_same_rows(unbroken, tmp_path, target, moments):
    folder = without(target, unbroken, tmp_path)
    for count in moments:
        run = start("snakemake", target, cwd=folder)
        wait_for(lambda count=count: len(blocks(folder)) >= count, run)
        children = psutil.Process(run.pid).children(recursive=True)
        next(child for child in children if "dyadlab" in child.cmdline()).kill()
        assert run.communicate()[0]
        assert run.returncode
    assert f"failed: {target}\n  It was killed." in call("dyadlab", "status", cwd=folder)
    kept = blocks(folder)
    call("snakemake", target, cwd=folder)
    assert kept.items() < blocks(folder).items()
    rows, metadata = read_result(folder / target)
    assert len(blocks(folder)) == len(metadata["blocks"])
    assert rows.equals(read_result(unbroken / target)[0])


def test_after_a_killed_controller_one_message_says_what_to_type(unbroken, tmp_path):
    folder = without(CELL, unbroken, tmp_path)
    run = start("snakemake", CELL, cwd=folder, start_new_session=True)
    wait_for(lambda: blocks(folder), run)
    os.killpg(run.pid, signal.SIGKILL)
    run.communicate()
    assert "--unlock" in call("snakemake", CELL, cwd=folder, fails=True)
    call("snakemake", "--unlock", cwd=folder)
    call("snakemake", CELL, cwd=folder)
    assert read_result(folder / CELL)[0].equals(read_result(unbroken / CELL)[0])


def test_two_studies_started_at_once_play_a_shared_cell_once(unbroken, tmp_path):
    folder = without(CELL, unbroken, tmp_path)
    twin = CELL.replace("/s/", "/twin/")
    runs = [
        start("snakemake", CELL, "--config", "reuse=true", cwd=folder),
        start("snakemake", twin, "--config", "study=twin", "reuse=true", cwd=folder),
    ]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert len(blocks(folder)) == 8
    for target in (CELL, twin):
        assert read_result(folder / target)[0].equals(read_result(unbroken / CELL)[0])


def test_the_same_study_started_twice_is_played_once(unbroken, tmp_path):
    folder = without(CELL, unbroken, tmp_path)
    first = start("snakemake", CELL, cwd=folder, start_new_session=True)
    wait_for(lambda: blocks(folder), first)
    os.killpg(first.pid, signal.SIGSTOP)
    try:
        assert "locked" in call("snakemake", CELL, cwd=folder, fails=True)
    finally:
        os.killpg(first.pid, signal.SIGCONT)
        first.communicate()
    assert read_result(folder / CELL)[0].equals(read_result(unbroken / CELL)[0])
