"""The benchmarks run, and write what the docs quote. Their model here has tiny random weights."""

import json
import os
import shutil

import polars as pl
import pytest
from support.running import ROOT
from support.tiny_models import write_leaning_model

from benchmarks import __main__ as benchmark
from benchmarks import contenders, rounding
from benchmarks.paper import seconds_in_blocks
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.store import Store
from dyadlab.stages.stage import Group, Job


@pytest.fixture
def measure(folder, monkeypatch):
    # Leaning toward letters: for a stray byte, llama-server reports no log-probabilities.
    path = write_leaning_model(folder / "tiny.gguf", "ABxyz", lead=4, lean=100)
    monkeypatch.setattr(benchmark, "weights_for", lambda *_: path)
    monkeypatch.setattr(benchmark, "usable_cores", lambda: 1)  # other tests need the others
    monkeypatch.setattr(contenders, "CPU", contenders.Sizes(2, 2, 1, 1, 2, 2, 1, 1, 2, 1, 12, 6))

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["benchmarks", *arguments])
        benchmark.main()
        return json.loads((folder / "results/benchmark.json").read_text())

    return run


@pytest.mark.slow
def test_each_contender_runs_in_its_own_process_and_reports_under_its_name(measure):
    figures = measure("--only", *(name for name in benchmark.EVERYWHERE if name != "server"))
    assert list(figures["talk"]["runs"]) == ["dyadlab", "torch", "serial"]
    assert list(figures["ablation"]["runs"]) == ["torch", "serial"]
    assert figures["scaling_10x"]["runs"]["dyadlab"]["dyads"] == 10
    run = figures["talk"]["runs"]["torch"]
    assert run["seconds_per_dyad"] == pytest.approx(run["seconds"] / 2, abs=0.01)
    assert run["load_seconds"] > 0


@pytest.mark.slow
def test_small_cells_long_matches_and_thoughts_each_have_a_row(measure):
    figures = measure("--only", "torch_variants")
    small, long, thinking = (
        figures[work]["runs"]["torch"] for work in ("small_cells", "long_match", "scratchpad")
    )
    assert (small["cells"], small["dyads"]) == (6, 6)
    # For each dyad, seat and round: a message of 12 to 36 tokens, and a thought of 2 to 6.
    assert long["tokens"]["generated"] / (2 * 2 * 12) == pytest.approx(24, abs=3)
    assert thinking["tokens"]["generated"] / (2 * 2 * 10) == pytest.approx(28, abs=3)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("llama-server"), reason="no llama-server on PATH")
def test_so_does_the_server(measure):
    run = measure("--only", "server", "--server", "llama-server")["talk"]["runs"]["server"]
    assert 12 <= run["tokens"]["generated"] / (2 * 2 * 10) <= 37  # for each dyad, seat and round


def test_the_papers_projection_scales_only_the_time_between_a_models_blocks(folder):
    def job(digest, model, *blocks):
        for start, end in blocks:
            Store(digest).add([str(end)], pl.DataFrame({"unit": [end]}), {"seconds": end - start})
            os.utime(max(Store(digest).folder.glob("*.parquet")), (end, end))
        result = ResultFile(folder / digest, digest, 1)
        return Job("simulate", result, print, group=Group(model, "play", []))

    jobs = [job("a", "x", (100, 110)), job("b", "x", (115, 120)), job("c", "y", (118, 130))]
    assert seconds_in_blocks(jobs) == 30  # with a pause, and an overlap that counts once
    assert seconds_in_blocks([*jobs, job("d", "z", (200, 204))]) == 34  # without z's loading


@pytest.mark.slow
def test_8_bit_values_move_a_trained_model_less_than_bfloat16_does():
    cells = ROOT / "reports/example/smollm2-window/cells"
    talk = cells / "baseline/smollm2-360m/prisoners_dilemma/neutral/talk.parquet"
    found = rounding.gaps("HuggingFaceTB/SmolLM2-135M-Instruct", talk, dyads=1)
    assert 0 < found["float32, with 8-bit values"]["mean_kl"] < found["bfloat16"]["mean_kl"] / 4
