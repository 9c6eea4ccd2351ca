"""One process does many jobs: it loads a model once, and small cells share batches.

Weights are random. In most tests the engine runs on the CPU, in batches formed as for a GPU.
"""

import contextlib
import shutil
from collections import Counter

import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from support.studies import (
    StandIn,
    StandInRunner,
    assert_same_rows,
    jobs_of,
    make_study,
    with_local_model,
)

from dyadlab.engines.memory import Machine
from dyadlab.errors import DyadlabError
from dyadlab.experiments import runner
from dyadlab.experiments.status import state
from dyadlab.experiments.store import Store
from dyadlab.stages import BEHAVIOUR, REPLAY
from dyadlab.stages.group import batches, run_group
from dyadlab.stages.stage import Job

pytestmark = pytest.mark.usefixtures("folder")
SMALL_CELLS = {"contexts": ["neutral", "team", "social"], "treatments": "talk", "synthetic": True}


def rows_alone(study, jobs):
    """Run each job as a cluster does, and leave nothing behind."""
    for job in jobs:
        job.run(study.config.engine)
    rows = [job.result.read()[0] for job in jobs]
    shutil.rmtree("results")
    return rows


@pytest.fixture
def loads(monkeypatch):
    """The name of each model that is loaded."""
    names, open_engine = [], runner.open_engine

    def counted(files, *more):
        names.append(files.name)
        return open_engine(files, *more)

    monkeypatch.setattr(runner, "open_engine", counted)
    return names


@pytest.mark.parametrize("backend", ["llama.cpp", "torch"])
def test_one_load_gives_every_variant_and_replay_what_it_gets_alone(tiny, loads, backend):
    define = {"variants": {"hot": {"sampler": {"temperature": 3, "repeat_penalty": 1.5}}}}
    config = {"variants": "hot", "dyads": 2, "rounds": 2, "synthetic": True, "define": define}
    config |= {"engine": {"backend": backend, "device": "cpu"}, "replay": {"conditions": "none"}}
    study = make_study(**with_local_model(tiny["qwen"], **config))
    jobs = jobs_of(study, BEHAVIOUR, REPLAY)
    alone = rows_alone(study, jobs)
    assert len(loads) == len(jobs) == 6
    run_group(jobs, study.config.engine, Machine("cpu"), gpu=False)
    assert len(loads) == 7
    assert_same_rows(jobs, alone)


def test_two_models_that_play_each_other_are_each_loaded_once(tiny, loads):
    define = {"models": {name: {"path": str(tiny[name])} for name in ("qwen", "gemma")}}
    config = {"models": "qwen", "opponent": "gemma", "message_tokens": 3, "define": define}
    study = make_study(**config, rounds=2, dyads=1, synthetic=True)
    jobs = jobs_of(study, BEHAVIOUR, REPLAY)
    alone = rows_alone(study, jobs)
    loads.clear()
    run_group(jobs, study.config.engine, Machine("cpu"), gpu=False)
    assert loads == ["qwen", "gemma"]
    assert_same_rows(jobs, alone)
    assert list(jobs[-1].result.metadata()["blocks"][0]["engines"]) == ["qwen"]


def test_a_cells_draws_dont_depend_on_which_cells_share_its_batch(tiny):
    config = SMALL_CELLS | {
        "games": ["harmony", "snowdrift"],
        "dyads": 2,
        "rounds": 3,
        "noise": 0.2,
    }
    config["engine"] = {"backend": "torch", "device": "cpu"}
    study = make_study(**with_local_model(tiny["qwen"], **config))
    jobs = jobs_of(study, BEHAVIOUR)
    alone = rows_alone(study, jobs)
    assert len({tuple(rows["message"]) for rows in alone}) == 6
    run_group(jobs, study.config.engine, Machine("cpu"), gpu=True)
    for job, rows in zip(jobs, alone):
        together, about = job.result.read()
        assert_frame_equal(together, rows, abs_tol=1e-4)
        assert [block["batch_size"] for block in about["blocks"]] == [12]


def play_alone_and_together(tiny, treatment):
    """Return the turns of six cells of 20 dyads, played both ways on the GPU if there is one."""
    config = SMALL_CELLS | {"games": ["harmony", "snowdrift"], "treatments": treatment}
    config |= {"dyads": 20, "rounds": 3, "engine": {"backend": "torch", "batch_size": 120}}
    study = make_study(**with_local_model(tiny["qwen"], **config))
    jobs = jobs_of(study, BEHAVIOUR)
    alone = rows_alone(study, jobs)
    run_group(jobs, study.config.engine, Machine(), gpu=True)
    assert jobs[0].result.metadata()["blocks"][0]["batch_size"] == 120
    return pl.concat(alone), pl.concat(job.result.read()[0] for job in jobs)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_nor_do_they_on_a_gpu_where_rounding_may_tip_a_few(tiny, record_property):
    alone, together = play_alone_and_together(tiny, "silent")
    turns = alone.with_columns(
        is_same=alone["action"] == together["action"], gap=(alone["p_a"] - together["p_a"]).abs()
    )
    dyads = turns.group_by("game", "context", "dyad").agg(
        pl.all("is_same"), pl.max("gap"), "action"
    )
    record_property("same_dyads", dyads["is_same"].sum())
    assert dyads["action"].n_unique() > 10  # so other draws would have shown
    assert dyads["is_same"].mean() > 0.85
    assert dyads.filter("is_same")["gap"].max() < 0.03


@pytest.mark.parametrize(
    ("config", "gpu", "sizes"),
    [
        ({"dyads": 20}, True, [6, 6]),
        ({"dyads": 50}, True, [2] * 6),
        ({"dyads": 100}, True, [1] * 12),
        ({"dyads": 20, "engine": {"batch_size": 80}}, True, [4, 2, 4, 2]),
        ({"dyads": 2}, False, [1] * 12),
    ],
)
def test_whole_cells_of_one_treatment_fill_a_gpus_batch(config, gpu, sizes):
    study = make_study(contexts="all", **config)
    jobs = sorted(BEHAVIOUR.jobs(study), key=lambda job: job.result.path.name)
    assert [len(batch) for batch in batches(jobs, study.config.engine, gpu)] == sizes


def test_the_two_replays_of_a_cell_share_a_batch_wherever_they_stand():
    study = make_study(contexts=["neutral", "team"])
    jobs = sorted(REPLAY.jobs(study), key=lambda job: job.result.path.name)
    folders = [
        [job.result.path.parent.name for job in batch]
        for batch in batches(jobs, study.config.engine, gpu=False)
    ]
    assert folders == [["neutral"] * 2, ["team"] * 2]


def run_with(engine, jobs, monkeypatch, **options):
    monkeypatch.setattr(Job, "runner", lambda *_: StandInRunner(engine))
    run_group(jobs, make_study().config.engine, Machine(), gpu=True, **options)


def test_replays_score_the_played_prompts_once_and_repeat_nothing_that_is_stored(monkeypatch):
    def jobs_for(dyads):
        config = {"dyads": 3, "rounds": 3, "replay": {"dyads": dyads}, "synthetic": True}
        study = make_study(treatments="talk", **config)
        return [*BEHAVIOUR.jobs(study), *REPLAY.jobs(study)]

    play, messages, _ = jobs_for(dyads=1)
    run_with(StandIn(), [play, messages], monkeypatch)
    _, *replays = jobs_for(dyads=3)
    run_with(engine := StandIn(), replays, monkeypatch)
    # The played prompt is among Experiment 1's seven, and Experiment 2 has four more.
    asked = Counter(request.place.dyad for request in engine.requests)
    assert asked == {0: (1 + 4) * 6, 1: (7 + 4) * 6, 2: (7 + 4) * 6}
    assert [job.result.read()[0].height for job in replays] == [7 * 18, 4 * 18]
    assert {block["batch_size"] for block in replays[1].result.metadata()["blocks"]} == {3}


def test_memory_shrinks_a_shared_batch_and_a_kill_keeps_every_finished_block(monkeypatch):
    class Cramped(StandIn):
        blocks_left = 2

        def score(self, requests):
            if len(requests) > 2 * 4:
                raise MemoryError
            if requests[0].place.round == 1:
                self.blocks_left -= 1
            if self.blocks_left < 0:
                raise KeyboardInterrupt
            return super().score(requests)

    jobs = list(BEHAVIOUR.jobs(make_study(**SMALL_CELLS)))  # of 3 dyads each
    for job in jobs:
        job.work(StandInRunner(StandIn()))
    alone = [job.result.read()[0] for job in jobs]
    shutil.rmtree("results")
    with pytest.raises(KeyboardInterrupt):
        run_with(Cramped(), jobs, monkeypatch)
    assert [len(Store(job.result.digest).units) for job in jobs] == [3, 3, 2]
    run_with(engine := StandIn(), jobs, monkeypatch)
    assert {(r.place.stream.split("/")[-2], r.place.dyad) for r in engine.requests} == {
        ("social", 2)
    }
    assert [job.result.read()[0].rows() for job in jobs] == [rows.rows() for rows in alone]


@pytest.mark.parametrize(("keep_going", "last"), [(True, "done"), (False, "waiting")])
def test_a_failure_is_laid_to_its_own_cell(monkeypatch, keep_going, last):
    def policy(request):
        if "/team/" in request.place.stream:
            raise DyadlabError("No label.")
        return 0.5

    study = make_study(**SMALL_CELLS)
    jobs = [*BEHAVIOUR.jobs(study), *REPLAY.jobs(study)]
    with contextlib.nullcontext() if keep_going else pytest.raises(DyadlabError, match="No label"):
        run_with(StandIn(policy), jobs, monkeypatch, keep_going=keep_going)
    assert [state(job.result)[0] for job in jobs] == [
        *("done", "failed", last),
        *(last, last, "waiting", "waiting", last, last),
    ]
