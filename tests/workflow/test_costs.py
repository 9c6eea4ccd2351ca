"""The estimates of `dyadlab check`, against what docs/performance.md has measured."""

import pytest
from support.studies import make_cell, make_study

from dyadlab.files import BUNDLED
from dyadlab.stages import BEHAVIOUR
from dyadlab.stages.costs import play_cost
from dyadlab.study.config import Runtime
from dyadlab.study.study import Study
from dyadlab.workflow.workload import workload


@pytest.mark.parametrize(
    ("config", "seconds_per_dyad"),
    [
        ({"models": "qwen2.5-7b"}, 0.072),
        ({"models": "falcon3-7b"}, 0.081),
        ({"models": "granite3.3-8b"}, 0.098),
        ({"models": "gemma2-9b"}, 0.158),
        ({"models": "qwen2.5-7b", "rounds": 40}, 0.372),
        ({"models": "qwen2.5-7b", "reasoning": "scratchpad"}, 0.345),
    ],
)
def test_a_talk_cells_estimate_is_within_30_percent_of_the_benchmark(config, seconds_per_dyad):
    cell = make_cell(**{"dyads": 100, "rounds": 10, "message_tokens": 36} | config)
    estimate = play_cost([cell], 100, Runtime()).work_seconds("transformers", gpu=True)
    assert estimate / 100 == pytest.approx(seconds_per_dyad, rel=0.3)


def test_so_it_is_on_two_cores():
    cell = make_cell(models="smollm2-135m", dyads=12, rounds=10, message_tokens=36)
    estimate = play_cost([cell], 12, Runtime()).work_seconds("llama.cpp", gpu=False)
    assert estimate / 12 / 2 == pytest.approx(7.8, rel=0.3)


@pytest.mark.usefixtures("folder")
def test_the_papers_estimates_are_within_30_percent_of_the_benchmark():
    stages = list(workload(Study.load([BUNDLED / "config/paper.yaml"])))
    assert 60 * sum(stage.gpu_hours for stage in stages) == pytest.approx(43.8, rel=0.3)
    assert 60 * sum(stage.cluster_hours for stage in stages) == pytest.approx(188, rel=0.3)


def test_the_memory_asked_for_follows_the_batch_size():
    def memory_mb(**engine):
        job = next(BEHAVIOUR.jobs(make_study(models="granite3.3-8b", dyads=100, engine=engine)))
        return job.cost.memory_mb("llama.cpp", gpu=False)

    eight_dyads = memory_mb() - memory_mb(batch_size=8)
    assert eight_dyads > 100
    assert memory_mb(batch_size=32) - memory_mb() == pytest.approx(2 * eight_dyads, abs=3)
