"""After any edits and reruns, a report is a fresh run's. Snakemake is real; play is scripted."""

import os
import random
import subprocess

import pytest
from support.running import BIN, call, configure, jobs_in, numbers_in

from dyadlab.study.sources import merge

pytestmark = pytest.mark.slow
CONFIG = {
    "study": "s",
    "synthetic": True,
    "models": ["m"],
    "games": ["harmony"],
    "contexts": ["neutral"],
    "variants": ["cold"],
    "dyads": 4,
    "rounds": 3,
    "stages": ["behaviour", "audit"],
    "analysis": {"resamples": 200},
    "replay": {"dyads": 2},
    "define": {"variants": {"cold": {"sampler": {"temperature": 0.1}}}},
}
EDITS = [
    {"analysis": {"alpha": 0.9}},
    {"analysis": {"measure": "rate_a"}},
    {"dyads": 5},
    {"variants": []},
    {"stages": ["behaviour", "replay"]},
    {"stages": ["behaviour"]},
    {
        "define": {
            "games": {"harmony": {"title": "Mine", "payoffs": {"AA": 2, "AB": 1, "BA": 1, "BB": 0}}}
        }
    },
    {"define": {"variants": {"cold": {"title": "Chilly"}}}},
]
RUNS = [["--touch"], ["figure_heatmap"], ["analyze_behaviour", "--rerun-triggers", "mtime"], ["-n"]]


def start(folder, config):
    call("dyadlab", "init", folder, cwd=folder.parent)
    configure(folder, config)
    return folder


def report_of(folder):
    report = folder / "reports/s"
    files = {str(p.relative_to(report)): p for p in report.rglob("*.*") if p.is_file()}
    timed = ("provenance", ".stamps", "index.html")
    page = (report / "index.html").read_text().partition("<h3>Provenance")[0]
    return {
        n: None if any(t in n for t in timed) else p.read_bytes() for n, p in files.items()
    }, page


@pytest.mark.parametrize("seed", range(int(os.environ.get("DYADLAB_TEST_SEQUENCES", "2"))))
def test_after_any_edits_and_reruns_the_report_is_a_fresh_runs(server, tmp_path, seed):
    rng, config = random.Random(seed), merge(CONFIG, {"define": {"models": {"m": server.entry}}})
    edited = start(tmp_path / "edited", config)
    call("snakemake", cwd=edited)
    # Seeds deal the edits between them, so that two sequences cover all.
    edits = random.Random(seed // 2).sample(EDITS, len(EDITS))[seed % 2 :: 2]
    for edit, arguments in zip(edits, rng.sample(RUNS, len(RUNS))):
        configure(edited, config := merge(config, edit))
        subprocess.run([BIN / "snakemake", *arguments], cwd=edited, capture_output=True)
    assert "don't match this config" in call("dyadlab", "status", cwd=edited)
    assert "is out of date" in (edited / "reports/s/index.html").read_text()
    assert "index.html" in (edited / "reports/s/OUT-OF-DATE.txt").read_text()
    call("snakemake", cwd=edited)
    call("snakemake", cwd=(fresh := start(tmp_path / "fresh", config)))
    assert numbers_in(edited / "reports/s") == numbers_in(fresh / "reports/s")
    assert report_of(edited) == report_of(fresh)
    assert jobs_in(call("snakemake", "-n", cwd=edited)) == {}
