"""Arms played together, openings kept between blocks, and running out of memory.

Weights are random.
"""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from polars.testing import assert_frame_equal
from support.studies import StandIn, StandInRunner, make_cell
from support.tiny_models import WIDTH

from dyadlab.engines.interventions import add
from dyadlab.engines.memory import HEADROOM, Machine, fit_slots
from dyadlab.errors import DyadlabError
from dyadlab.experiments.ablation import Arm, play_arms
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.simulate import simulate
from dyadlab.experiments.store import Store
from dyadlab.models.opening import llama_engine, transformers_engine
from dyadlab.study.config import Config, Settings

VECTORS = np.random.default_rng(0).standard_normal((3, WIDTH), np.float32)
ARMS = [
    Arm("clean", "clean"),
    Arm("weak", "weak", add(1, 0.02 * VECTORS[0])),
    Arm("strong", "strong", add(2, VECTORS[1])),
    Arm("last", "last", add(4, VECTORS[2])),
]


@pytest.fixture(scope="module")
def engine(tiny):
    return transformers_engine("tiny", tiny["qwen"], Settings(), Machine("cpu"))


def ablate(engine, arms, batch_size=None, prefix="", **settings):
    cell = make_cell(**{"dyads": 2, "rounds": 3, "message_tokens": 4} | settings)
    result = ResultFile(Path("arms.parquet"), "arms", cell.settings.dyads)
    stored = [arm._replace(digest=prefix + arm.digest) for arm in arms]
    play_arms(result, stored, [cell], StandInRunner(engine, batch_size))
    return result.read()


def block_files(digest):
    return sorted(Store(digest).folder.glob("*.parquet"))


def evaluated(about):
    engines = [engine for block in about["blocks"] for engine in block["engines"].values()]
    return sum(engine["tokens"]["evaluated"] for engine in engines)


@pytest.mark.parametrize("decoding", ["forced", "free"])
def test_shared_and_unshared_arms_give_the_same_turns_in_float32(engine, folder, decoding):
    settings = {"decoding": decoding, "action_tokens": 3, "parsing": "paper"}
    together, about = ablate(engine, ARMS, **settings)
    alone = [ablate(engine, [arm], prefix="alone-", **settings) for arm in ARMS]
    assert_frame_equal(together, pl.concat(rows for rows, _ in alone), abs_tol=1e-5)
    assert together.group_by("arm").agg("reply")["reply"].n_unique() > 1
    assert evaluated(about) < 0.7 * sum(evaluated(own) for _, own in alone)
    for arm in ARMS:
        assert set(Store(arm.digest).read(["neutral-0", "neutral-1"])[0]["arm"]) == {arm.name}


@pytest.mark.parametrize("batch_size", [3, 4])
def test_arms_killed_between_their_stores_resume_to_the_same_rows(engine, folder, batch_size):
    whole = ablate(engine, ARMS, batch_size, rounds=2)[0]
    for arm in ARMS[2:]:
        max(block_files(arm.digest)).unlink()
    kept = {path for arm in ARMS for path in block_files(arm.digest)}
    assert ablate(engine, ARMS, batch_size, rounds=2)[0].equals(whole)
    now = {path for arm in ARMS for path in block_files(arm.digest)}
    assert kept < now
    assert len(now - kept) == 2


@pytest.mark.parametrize("treatment", ["silent", "talk"])
@pytest.mark.parametrize("open_engine", [llama_engine, transformers_engine])
def test_later_blocks_reuse_the_opening_and_change_no_bit(tiny, folder, open_engine, treatment):
    sampler = {"repeat_penalty": 1.5}
    cell = make_cell(treatment, dyads=5, rounds=2, message_tokens=3, sampler=sampler)
    engine = open_engine("tiny", tiny["gemma"], cell.settings, Machine("cpu"))
    result = ResultFile(Path("cell.parquet"), "cell", 5)

    def run():
        simulate(result, cell, Config(synthetic=True), StandInRunner(engine, 2))
        turns, about = result.read()
        return turns, [evaluated({"blocks": [block]}) for block in about["blocks"]]

    whole, before = run()
    for path in block_files("cell")[1:]:
        path.unlink()
    result.path.unlink()  # or its dyads would be recovered from it
    resumed, after = run()
    assert resumed.equals(whole)
    assert after[1] - before[1] > 200  # it evaluated the opening, where the unbroken run had not
    assert after[2] == before[2]


def play_silent(engine, digest, batch_size):
    result = ResultFile(Path("cell.parquet"), digest, 4)
    simulate(
        result,
        make_cell("silent", dyads=4, rounds=2),
        Config(synthetic=True),
        StandInRunner(engine, batch_size),
    )
    return result.read()


def limit_memory(monkeypatch, engine, slots):
    logits = engine.backend.network.logits

    def limited(pack, *more):
        if len(engine.slots.held) > slots and pack.feeds[0].start:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return logits(pack, *more)

    monkeypatch.setattr(engine.backend.network, "logits", limited)


@pytest.mark.parametrize(
    ("dyads", "chats", "at_once"), [(3, 60, 3), (3, 59, 2), (3, 40, 2), (3, 39, 1), (7, 70, 3)]
)
def test_a_batch_that_must_shrink_keeps_the_dyads_that_fit(folder, dyads, chats, at_once):
    """A dyad of ten arms takes 20 chats. Half of three such dyads would be room for only one."""
    engine = StandIn()
    engine.reserve = lambda agents, *_: fit_slots(agents, 1, (chats + 0.5) / HEADROOM)
    arms = [Arm(f"arm{number}", f"arm{number}") for number in range(10)]
    ablate(engine, arms, dyads=dyads)
    assert max(len(block.metadata["units"]) for block in Store("arm0").blocks) == at_once


def test_out_of_memory_halves_the_batch_and_loses_nothing(engine, folder, monkeypatch, caplog):
    expected = play_silent(engine, "small", 1)[0]
    limit_memory(monkeypatch, engine, 2)
    turns, about = play_silent(engine, "large", 4)
    assert turns.equals(expected)
    assert [block["batch_size"] for block in about["blocks"]] == [1] * 4
    assert caplog.text.count("Halving the batch") == 2


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("stage", ["allocate", "extend"])
def test_so_it_does_when_cuda_itself_refuses(tiny, folder, monkeypatch, caplog, stage):
    """The allocator gets no more than it holds just before the cache is made, or just after."""
    engine = transformers_engine("tiny", tiny["qwen"], Settings(), Machine("gpu"))
    original, total = getattr(engine.backend, stage), torch.cuda.mem_get_info()[1]

    def limited(*arguments):
        monkeypatch.setattr(engine.backend, stage, original)
        torch.cuda.empty_cache()
        spare = 300e6 if stage == "allocate" else 0
        torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + spare) / total)
        return original(*arguments)

    def run(digest, batch_size):
        result = ResultFile(Path(f"{digest}.parquet"), digest, 128)
        cell = make_cell(dyads=128, rounds=3, message_tokens=4)
        simulate(result, cell, Config(synthetic=True), StandInRunner(engine, batch_size))
        return result.read()

    monkeypatch.setattr(engine.backend, stage, limited)
    try:
        turns, about = run("limited", 128)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert "Halving the batch" in caplog.text
    assert turns.equals(run("free", about["blocks"][-1]["batch_size"])[0])


def test_out_of_memory_with_one_dyad_is_named(engine, folder, monkeypatch):
    limit_memory(monkeypatch, engine, 0)
    with pytest.raises(DyadlabError, match="a smaller batch can't help: CUDA out of memory"):
        play_silent(engine, "any", 2)
