"""The page's Methods say what was done."""

import pytest
from support.studies import StandIn, StandInRunner, make_study

from dyadlab.analysis.report import Report
from dyadlab.stages import BEHAVIOUR
from dyadlab.workflow.reports import analyze_stage

pytestmark = pytest.mark.usefixtures("folder")
HOSTED = {"models": {"m": {"url": "http://127.0.0.1:1/v1", "served_as": "large-2"}}}


@pytest.mark.parametrize(
    ("config", "said", "unsaid"),
    [
        ({}, "Local models sampled text", "server"),
        ({"models": "m", "define": HOSTED}, "reached through a server", "Local models"),
        ({"models": "always_a"}, "Always A played", "temperature"),
    ],
)
def test_they_name_the_kind_of_player(config, said, unsaid):
    study = make_study(**config)
    for job in BEHAVIOUR.jobs(study):
        job.work(StandInRunner(StandIn()))
    analyze_stage(study, BEHAVIOUR)
    text = " ".join(BEHAVIOUR.methods(Report(study.report)))
    assert said in text
    assert unsaid not in text
