"""The torch backend's use of its pages, and its decoding ahead of the host. Weights are random."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
import torch
from polars.testing import assert_frame_equal
from support.engines import ask
from support.studies import StandInRunner, make_cell, play_cell
from support.tiny_models import random_weights, write_leaning_model, write_model

from dyadlab.engines.base import Message
from dyadlab.engines.local.backend import Feed
from dyadlab.engines.local.chat import ChatFormat
from dyadlab.engines.memory import HEADROOM, Machine
from dyadlab.engines.pytorch.page_table import PAGE_TOKENS, pages_for
from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.simulate import simulate, turns_frame
from dyadlab.game.probe import longest_chat
from dyadlab.models.opening import llama_engine, transformers_engine
from dyadlab.study.config import Config, Sampler, Settings


@pytest.fixture
def engine(tiny):
    return transformers_engine("tiny", tiny["qwen"], Settings(), Machine("cpu"))


def leave_room_for(monkeypatch, engine, pages):
    free = (pages + 0.5) * engine.backend.network.page_format.page_bytes / HEADROOM
    monkeypatch.setattr(engine.backend, "_free_for_cache", lambda: free)


def test_memory_follows_the_tokens_in_use_and_not_the_longest_chat(engine):
    common = "x" * 300
    requests = [ask(f"{common} {n}", n) for n in range(7)] + [ask(common + "y" * 600, 7)]
    engine.reserve(8, requests[-1].chat, 0)
    engine.score(requests)
    short, *_, long = (len(engine.format.encode(request.chat)) for request in requests)
    # The long chat's pages, and for each short one those from where it parts from the others.
    parting = pages_for(short) - len(common) // PAGE_TOKENS
    assert engine.backend.cache.table.pages_touched <= pages_for(long) + 7 * parting + 1
    assert pages_for(long) + 7 * parting + 1 < 8 * pages_for(long) / 3


def test_chats_are_admitted_by_what_they_should_hold_and_not_by_their_limit(engine, monkeypatch):
    leave_room_for(monkeypatch, engine, 8 * 10)
    assert engine.backend.allocate(8, 16 * PAGE_TOKENS, expected=10 * PAGE_TOKENS) == 8
    assert engine.backend.allocate(8, 16 * PAGE_TOKENS, expected=11 * PAGE_TOKENS) == 4


@pytest.mark.parametrize(
    ("slots", "capacity", "is_kept"),
    [(8, 1024, True), (8, 768, True), (8, 512, False), (8, 1280, False), (4, 1024, False)],
)
def test_a_cache_is_emptied_and_kept_for_chats_of_over_half_its_length(
    engine, slots, capacity, is_kept
):
    backend = engine.backend
    backend.allocate(8, 1024, expected=100)
    list(backend.extend([Feed(0, 0, np.arange(9))], read=True))
    before = backend.cache
    assert backend.allocate(slots, capacity, expected=100) == slots
    assert (backend.cache is before) == is_kept
    assert backend.cache.table.pages_in_use == 0


def test_a_pool_that_fills_up_halves_the_batch_and_loses_nothing(
    engine, folder, monkeypatch, caplog
):
    def run(digest, batch_size):
        result = ResultFile(Path(f"{digest}.parquet"), digest, 4)
        simulate(result, cell, Config(synthetic=True), StandInRunner(engine, batch_size))
        return result.read()

    cell = make_cell(dyads=4, rounds=3, message_tokens=8)
    expected, most = run("roomy", 2)[0], engine.backend.cache.table.pages_touched
    leave_room_for(monkeypatch, engine, most)
    monkeypatch.setattr("dyadlab.engines.pytorch.backend.fit_slots", lambda wanted, *_: wanted)
    turns, about = run("tight", 4)
    assert caplog.text.count("Halving the batch") == 1
    assert [block["batch_size"] for block in about["blocks"]] == [2, 2]
    assert turns.equals(expected)


@pytest.mark.parametrize("decoding", ["forced", "free"])
def test_running_ahead_writes_what_waiting_for_each_token_writes(tmp_path, decoding):
    path = write_leaning_model(tmp_path / "brief.gguf", ["<|im_end|>", "A", "B"], 2.5, lean=6)
    sampler = {"repeat_penalty": 1.5}
    cell = make_cell(
        dyads=4, rounds=3, message_tokens=9, decoding=decoding, parsing="paper", sampler=sampler
    )
    engine = transformers_engine("tiny", path, cell.settings, Machine("cpu"))
    engine.reserve(8, *longest_chat(cell, 0))
    waited = turns_frame(play_cell(cell, engine))
    assert set(waited["message_truncated"]) == {True, False}

    engine.backend.runs_ahead, engine.backend.pass_tokens = True, 100
    engine.reset()
    with patch.object(engine.backend, "step", wraps=engine.backend.step) as step:
        assert_frame_equal(turns_frame(play_cell(cell, engine)), waited, abs_tol=1e-5)
    assert step.call_count > 8


def test_early_prompts_are_evaluated_before_later_ones_are_tokenized_and_only_once(engine):
    cell = make_cell(dyads=4, rounds=2, message_tokens=5)
    engine.reserve(8, *longest_chat(cell, 0))
    play_cell(cell, engine)  # its opening is kept
    encode, counts = engine.format.encode, []
    engine.format.encode = lambda *given: counts.append(engine.slots.evaluated) or encode(*given)
    engine.backend.pass_tokens, totals = 100, []
    for engine.backend.runs_ahead in (False, True):
        engine.reset()
        play_cell(cell, engine)
        totals.append(engine.slots.evaluated)
        assert (counts[-1] > counts[-8]) == engine.backend.runs_ahead
    assert totals[0] == totals[1]


def test_a_reply_that_ends_early_is_tokenized_while_the_others_are_written(engine):
    requests = [ask("Write", n, "thought", tokens) for n, tokens in enumerate((5, 9))]
    engine.backend.runs_ahead = True
    replies = engine.generate(requests)
    vocabulary, asked = engine.format.vocabulary, requests[0].chat
    engine.format.encode((*asked, Message("assistant", "A"), asked[-1]))  # is checked as a whole
    for reply, is_ready in zip(replies, (True, False), strict=True):
        chat = (*asked, Message("assistant", reply.text.strip()), asked[-1])
        with patch.object(vocabulary, "tokenize", wraps=vocabulary.tokenize) as tokenize:
            tokens = engine.format.encode(chat)
        assert tokenize.called != is_ready
        assert tokens.tolist() == vocabulary.tokenize(engine.format.render(chat), True)


def test_a_reply_that_no_prompt_quotes_changes_no_prompt(engine, monkeypatch):
    """Some templates trim a turn, and some refuse an empty one."""
    vocabulary = engine.format.vocabulary
    turn = "<|im_start|>{{ m.content | trim or raise_exception('empty') }}<|im_end|>"
    monkeypatch.setattr(vocabulary, "template", "{% for m in messages %}" + turn + "{% endfor %}")
    format, asked = ChatFormat("picky", vocabulary), ask("Write").chat
    format.anticipate(asked, "")
    format.anticipate(asked, "A")
    chat = (*asked, Message("assistant", "A "), asked[-1])
    assert format.encode(chat).tolist() == vocabulary.tokenize(format.render(chat), True)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_batch_may_shrink_through_graphs_with_other_kernels(tiny):
    """Above 256 chats a step has other products."""
    engine = transformers_engine("tiny", tiny["qwen"], Settings(), Machine("gpu"))
    engine.sampler = Sampler(temperature=0)
    requests = [ask(f"{n} Write", n, "message", 2 + n // 40) for n in range(320)]
    engine.reserve(320, requests[-1].chat, 50)
    together = engine.generate(requests)[::8]
    apart = engine.generate(requests[::8])
    assert np.mean([a == b for a, b in zip(together, apart, strict=True)]) > 0.7  # but for rounding


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_running_ahead_changes_no_reply_on_a_gpu(tiny):
    """Steps of up to 40 chats replay one graph, so even their rounding is the same."""
    engine = transformers_engine("tiny", tiny["qwen"], Settings(), Machine("gpu"))
    requests = [ask(f"Write {n}", n, "message", 5 + n) for n in range(40)]
    replies = []
    for engine.backend.runs_ahead in (False, True):
        engine.reserve(40, requests[-1].chat, 50)
        replies.append(engine.generate(requests))
    assert replies[0] == replies[1]
    assert len({reply.text for reply in replies[0]}) > 30


@pytest.mark.parametrize("open_engine", [llama_engine, transformers_engine])
def test_logits_that_are_not_numbers_write_no_message(tmp_path, open_engine):
    weights = random_weights("qwen") | {"output_norm.weight": np.full(256, np.nan)}
    path = write_model(tmp_path / "damaged.gguf", weights=weights)
    engine = open_engine("damaged", path, Settings(), Machine())
    with pytest.raises(DyadlabError, match="damaged gave logits that are not numbers"):
        engine.generate([ask("Write", 0, "message", 4)])
