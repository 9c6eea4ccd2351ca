"""Digests, draws and whole prompts, as release 919d3f3 made them. Never regenerate the file.

Stored dyads are found by these digests, and replay insists on these prompts.
"""

import json

import pytest
from support.running import ROOT
from support.studies import make_study

from dyadlab.game.agent import Agent
from dyadlab.game.probe import sample_rounds
from dyadlab.stages import STAGES

PINNED = json.loads((ROOT / "tests/cases/pinned.json").read_text())
each_case = pytest.mark.parametrize("case", PINNED.values(), ids=PINNED)


@each_case
def test_digests(case):
    study = make_study(**case["config"])
    jobs = (job for stage in STAGES.values() for job in stage.jobs(study))
    digests = {"/".join(job.result.path.parts[2:]): job.result.digest for job in jobs}
    assert {path: digests[path] for path in case["digests"]} == case["digests"]


@each_case
def test_prompts_and_draws(case):
    cell = make_study(**case["config"]).cells[-1]
    rounds = sample_rounds(cell, case["seat"], 3, "(sent)", "(heard)", "(thought)")
    request = Agent(cell, 1, case["seat"]).request("action", rounds)
    assert [f"{role}: {content}" for role, content in request.chat] == case["prompt"]
    assert request.place.draw() == case["draw"]
