"""All three experiments through the shipped profile, on a real SLURM. Weights are random."""

import os
import re
import shutil
import threading
import time

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal
from support import cluster
from support.running import TINY, call, configure, numbers_in

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(bool(cluster.obstacle()), reason=str(cluster.obstacle())),
]
CONFIG = TINY | {"dyads": 12, "replay": {"dyads": 3}}
SHARED = "ablation_transcripts|message_replay|history_message|replay_strata|engine_agreement"


def kill_one_job(folder, killed, over):
    """The talk cell's, as soon as any block is stored."""
    while not killed and not over.is_set():
        if any(folder.glob("results/store/*/*.parquet")):
            for process in psutil.process_iter(["cmdline", "cwd"]):
                if process.info["cwd"] == str(folder) and {"dyadlab", "simulate", "talk"} <= set(
                    process.info["cmdline"] or ()
                ):
                    process.kill()
                    killed.append(process.pid)
                    break
        time.sleep(0.01)


def test_a_study_on_slurm_survives_a_kill_and_equals_a_local_run(tmp_path, tiny):
    local, remote = tmp_path / "local", tmp_path / "remote"
    for folder in (local, remote):
        call("dyadlab", "init", folder, cwd=tmp_path)
        shutil.copy(tiny["qwen"], folder / "tiny.gguf")
        configure(folder, CONFIG)
    call("snakemake", cwd=local)
    killed, over = [], threading.Event()
    with cluster.one_node() as commands:
        threading.Thread(target=kill_one_job, args=(remote, killed, over), daemon=True).start()
        quick = [
            "--slurm-init-seconds-before-status-checks",
            2,
            "--seconds-between-status-checks",
            2,
        ]
        path = {"PATH": f"{commands}:{os.environ['PATH']}"}
        try:
            call("snakemake", "--profile", "workflow/profiles/slurm", *quick, cwd=remote, env=path)
        finally:
            over.set()
        submitted = [
            line
            for line in (commands / "calls").read_text().splitlines()
            if line.startswith("sbatch") and "rule_" in line
        ]
    assert killed
    there, here = (numbers_in(folder / "reports/s") for folder in (remote, local))
    # On one machine the replays share batches, as the ablation's arms do, and so round otherwise.
    for name in [name for name in here if re.match(SHARED, name)]:
        frames = (pl.read_csv(tables.pop(name).encode()) for tables in (there, here))
        assert_frame_equal(*frames, rel_tol=0, abs_tol=1e-5 if "ablation" in name else 1e-3)
    assert there == here

    def rules(lines):
        return {
            re.search(r"--comment \S*?rule_([a-z_]+?)(?:_wildcards|\W)", line)[1] for line in lines
        }

    on_gpu = {"simulate", "rescore", "capture", "steer", "play_clean", "ablate"}
    assert rules(line for line in submitted if "--gpus" in line.partition("--wrap")[0]) == on_gpu
    assert rules(submitted) - on_gpu == {
        "prepare_model",
        "directions",
        "analyze_behaviour",
        "analyze_dynamics",
        "analyze_strategies",
        "analyze_messages",
        "analyze_replay",
        "analyze_activations",
    }
    memory = sorted(
        int(re.search(r"--mem[ =](\d+)", line)[1]) for line in submitted if "rule_simulate" in line
    )
    assert len(memory) == 3
    assert memory[2] > 1.4 * memory[0]
