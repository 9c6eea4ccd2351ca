"""Every setting of agents and games in one config, through Snakemake, on random weights."""

import shutil

import polars as pl
import pytest
from support.running import TINY, call, configure, jobs_in

from dyadlab import load_turns

EVERYTHING = TINY | {
    "models": ["tiny", "tit_for_tat"],
    "treatments": ["talk"],
    "labels": {"harmony": ["choose the one", "choose the round"]},
    "reasoning": "scratchpad",
    "reasoning_tokens": 4,
    "personas": ["You are bold.", "You are wary."],
    "prompts": {"ask_action": "{first} or {second}?"},
    "continuation": 0.8,
    "noise": 0.2,
    "sweep": {"opponent": ["always_b"], "noise": [0.1, 0.3]},
    "comprehension": {"dyads": 2},
    "stages": ["behaviour", "dose_response", "tournament", "audit", "replay", "activations"],
}


@pytest.mark.slow
def test_they_run_from_a_config_to_the_page(folder, tiny):
    call("dyadlab", "init", folder, cwd=folder)
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    configure(folder, EVERYTHING)
    assert "which sets `reasoning`" in call("dyadlab", "check", cwd=folder)
    jobs = jobs_in(call("snakemake", "--cores", 1, cwd=folder))
    assert (jobs["simulate"], jobs["ask"]) == (6, 1)
    page = (folder / "reports/s/index.html").read_text()
    expected = ["figure-dose_response", "figure-tournament", "on its payoffs", "thoughts were cut"]
    assert [text for text in expected if text not in page] == []
    assert load_turns(folder / "results/s")["variant"].n_unique() == 3

    cell = folder / "results/s/cells/baseline/tiny/harmony/neutral/talk.parquet"
    turn = pl.read_parquet(cell).filter(dyad=0, seat=1, round=1).row(0, named=True)
    prompt = call("dyadlab", "prompt", "--seat", 1, "--round", 1, cwd=folder)
    assert "You are wary." in prompt
    assert "You are bold." not in prompt
    assert prompt.endswith(f"{turn['thought']}\n\n[user]\nchoose the one or choose the round?\n")
