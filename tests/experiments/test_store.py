"""Resume and the store, in one process. test_interruptions.py kills real ones."""

import errno
import os
import random
import shutil
from pathlib import Path

import polars as pl
import pytest
from support.studies import StandIn, StandInRunner, make_study

from dyadlab import load_turns
from dyadlab.analysis.report import Report
from dyadlab.errors import DyadlabError
from dyadlab.experiments.status import running, state
from dyadlab.experiments.store import Store
from dyadlab.results import read_result, write_result
from dyadlab.stages import BEHAVIOUR, JOBS
from dyadlab.study.study import Study
from dyadlab.workflow.reports import analyze_stage
from dyadlab.workflow.transcripts import dialogue
from dyadlab.workflow.workload import workload

pytestmark = pytest.mark.usefixtures("folder")


def job_of(**config):
    config = {"dyads": 6, "treatments": "talk", "synthetic": True} | config
    return next(BEHAVIOUR.jobs(make_study(**config)))


def run(sha256="synthetic", **config):
    """The dyads that had to be played, and the rows."""
    job, engine = job_of(**config), StandIn()
    job.work(StandInRunner(engine, 2, sha256))
    return {request.place.dyad for request in engine.requests}, job.result.read()[0]


def blocks(**config):
    return sorted(Store(job_of(**config).result.digest).folder.glob("*.parquet"))


def test_more_dyads_play_only_the_new_ones_and_fewer_play_none():
    _, six = run()
    played, nine = run(dyads=9)
    assert played == {6, 7, 8}
    assert nine.head(len(six)).equals(six)
    played, three = run(dyads=3, study="another", reuse=True)
    assert not played
    assert three.equals(six.head(len(six) // 2))


def test_the_estimate_leaves_out_the_dyads_that_are_stored():
    def left(**config):
        return next(workload(make_study(treatments="talk", synthetic=True, **config)))

    three, nine = left(dyads=3), left(dyads=9)
    assert nine.tokens == pytest.approx(3 * three.tokens, abs=200)
    run()
    assert left(dyads=9).tokens == pytest.approx(three.tokens, abs=200)
    assert left(dyads=9).core_hours == pytest.approx(three.core_hours, rel=0.01)
    assert left(dyads=6)[1:] == (1, 0, 0, 0, 0, 0, 0, 0)
    cut = left(dyads=3)  # from the store
    assert (cut.jobs, cut.to_run, cut.tokens, cut.gpu_hours, cut.core_hours) == (1, 1, 0, 0, 0)


def test_the_estimate_of_memory_grows_with_the_batch_and_covers_a_measured_job():
    def gigabytes(dyads):
        study = make_study(models="granite3.3-8b", treatments="talk", rounds=10, dyads=dyads)
        return next(workload(study)).memory_mb / 1000

    measured = 13.1  # 6 dyads on a CPU
    assert measured < gigabytes(6) < 2 * measured
    assert gigabytes(2) < gigabytes(6) < gigabytes(16) == gigabytes(100)


def test_the_least_gpu_memory_is_near_that_of_a_measured_job():
    def gigabytes(backend):
        config = {"models": "qwen2.5-7b", "treatments": "talk", "rounds": 10, "dyads": 100}
        return next(workload(make_study(**config, engine={"backend": backend}))).least_gpu_mb / 1000

    assert gigabytes("torch") == pytest.approx(20, rel=0.1)  # with 24 GB free
    assert gigabytes("llama.cpp") == pytest.approx(10, rel=0.1)  # replaying 20 dyads


def test_a_job_says_how_many_dyads_ended_early(caplog):
    engine = StandIn(answer=lambda request: "A" if request.place.dyad else "Hmm.")
    job_of(decoding="free", dyads=3).work(StandInRunner(engine))
    assert "1 of 3 dyads ended early (no choice in the reply)" in caplog.text


def test_a_slip_in_the_config_loses_nothing():
    _, before = run()
    assert len(run(rounds=5)[0]) == 6
    with pytest.raises(DyadlabError, match="made under other settings"):
        job_of().result.read()
    played, after = run()
    assert not played
    assert after.equals(before)


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b"", lambda b: b[:40] + b"x" + b[41:]]
)
def test_a_torn_block_is_played_again(damage):
    _, before = run()
    blocks()[1].write_bytes(damage(blocks()[1].read_bytes()))
    job_of().result.path.unlink()  # or its dyads would be recovered from there
    played, after = run()
    assert played == {2, 3}
    assert after.equals(before)


def test_a_block_from_other_settings_is_never_used():
    run(seed=1)
    shutil.copytree(blocks(seed=1)[0].parent, Store(job_of().result.digest).folder)
    assert len(run()[0]) == 6


def test_two_sets_of_weights_are_never_pooled():
    run()
    with pytest.raises(DyadlabError, match="two are never mixed"):
        run("other", study="another", reuse=True)
    run("other", treatments="silent")
    with pytest.raises(DyadlabError, match="two are never mixed"):
        analyze_stage(make_study(dyads=6), BEHAVIOUR)


def test_cells_left_from_other_prompts_are_not_pooled():
    run(games="harmony")
    run(games="snowdrift", define={"prompts": {"ask_action": "{first} or {second}?"}})
    with pytest.raises(DyadlabError, match="differ in the phrase 'ask_action'"):
        load_turns("results/demo")


def test_cells_from_two_builds_are_warned_of():
    for treatment in ("silent", "talk"):
        engine = StandIn()
        engine.provenance = lambda treatment=treatment: {"build": treatment}
        job_of(treatments=treatment).work(StandInRunner(engine))
    analyze_stage(plan := make_study(dyads=6), BEHAVIOUR)
    assert "provenance" in Report(plan.report)["behaviour_warnings"]["kind"]


def test_a_full_disk_is_named_and_keeps_what_was_finished(monkeypatch):
    writes, fsync = iter(range(99)), os.fsync

    def filling(descriptor):
        if next(writes) >= 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        fsync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", filling)
        with pytest.raises(DyadlabError, match=r"No space left on device\. Finished work is kept"):
            run()
    assert not list(blocks()[0].parent.glob(".*.partial"))
    assert run()[0] == {4, 5}


def test_status_follows_a_job():
    result = job_of().result
    assert state(result) == ("waiting", "")
    with running(result):
        assert state(result) == ("running", "")
    with pytest.raises(DyadlabError), running(result):
        raise DyadlabError("Out of memory.")
    assert state(result) == ("failed", "Out of memory.")
    run()
    assert state(result) == ("done", "")


def test_no_flipped_bit_changes_a_cells_turns_silently():
    _, before = run()
    path, rng = job_of().result.path, random.Random(0)
    whole, refused = path.read_bytes(), 0
    for bit in rng.sample(range(8 * len(whole)), 400):
        damaged = bytearray(whole)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        try:
            assert read_result(path)[0].equals(before)
        except DyadlabError:
            refused += 1
    assert refused >= 395  # a flip in the checksum's own name harms nothing
    path.write_bytes(whole[:50] + b"?" + whole[51:])
    with pytest.raises(DyadlabError, match=r"talk\.parquet is damaged\. Copy it again"):
        load_turns("results/demo")


def test_a_cell_gives_its_dyads_back_to_a_deleted_store():
    _, six = run()
    result = job_of().result
    made = result.metadata()
    shutil.rmtree("results/store")
    assert not run()[0]
    assert result.metadata() == made
    played, nine = run(dyads=9)
    assert played == {6, 7, 8}
    assert nine.head(len(six)).equals(six)
    assert not run(dyads=3)[0]


def test_a_job_reads_each_block_once(monkeypatch):
    run()
    job_of().result.path.unlink()  # as Snakemake does
    reads, read_bytes = [], Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: reads.append(path) or read_bytes(path))
    stored = blocks()
    run(dyads=9)
    assert [path for path in reads if "store" in path.parts] == stored


def test_a_job_builds_only_its_own_cell_however_large_the_study(monkeypatch):
    contexts = {f"c{n}": {"text": "Hello."} for n in range(50)}
    study, built, cell = (
        make_study(contexts=[*contexts], define={"contexts": contexts}),
        [],
        Study.cell,
    )
    monkeypatch.setattr(Study, "cell", lambda *given: built.append(given[1]) or cell(*given))
    JOBS["rescore"](study, "baseline", "smollm2-360m", "prisoners_dilemma", "c7", "message_replay")
    assert {name.context for name in built} == {"c7"}
    assert "grid" not in vars(study)
    with pytest.raises(DyadlabError, match="is not part of this study"):
        JOBS["simulate"](study, "baseline", "smollm2-360m", "harmony", "c7", "talk")


@pytest.mark.parametrize(
    "damage",
    [lambda path: path.write_bytes(b""), lambda path: pl.read_parquet(path).write_parquet(path)],
)
def test_an_emptied_or_resaved_cell_is_rebuilt_from_the_store(damage, caplog):
    _, before = run()
    damage(job_of().result.path)
    played, after = run()
    assert (played, after.equals(before)) == (set(), True)
    assert "will be rebuilt" in caplog.text


def test_a_cell_with_text_that_is_refused_today_still_opens():
    run()
    turns, metadata = read_result(path := job_of().result.path)
    metadata["cell"]["treatment"]["instructions"] = ["Say {greeting}."]
    write_result(path, turns, metadata)
    assert len(load_turns(path)) == len(turns)
    assert "Round 1" in "".join(dialogue(path, 0))
