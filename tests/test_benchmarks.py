"""The benchmarks run, and write what the docs quote. Their model here has tiny random weights."""

import json

import pytest

from benchmarks import __main__ as benchmark
from benchmarks import contenders


@pytest.mark.slow
def test_a_contender_runs_in_its_own_process_and_reports_under_its_name(folder, tiny, monkeypatch):
    monkeypatch.setattr(benchmark, "weights_for", lambda *_: tiny["qwen"])
    monkeypatch.setattr(
        contenders, "CPU", contenders.CPU._replace(cell=2, replay=1, mechanism_rounds=2)
    )
    monkeypatch.setattr("sys.argv", ["benchmarks", "--only", "torch"])
    benchmark.main()
    run = json.loads((folder / "results/benchmark.json").read_text())["talk"]["runs"]["torch"]
    assert run["seconds_per_dyad"] == pytest.approx(run["seconds"] / 2, abs=0.01)
    assert run["load_seconds"] > 0
