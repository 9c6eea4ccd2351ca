"""Variants that are joined with a plus."""

import re

import pytest
from support.studies import QUICK, StandIn, make_study, run

from dyadlab.errors import DyadlabError

DEFINE = {
    "variants": {
        "here": {"games": ["harmony", "stag_hunt"], "rounds": 25},
        "there": {"games": ["stag_hunt", "snowdrift"]},
        "elsewhere": {"games": "snowdrift"},
        "open": {"continuation": 0.5},
    }
}


def test_a_combination_has_every_change_and_the_cells_that_all_its_parts_keep():
    name = "low-temperature+no-penalty+here+there+25-rounds"
    study = make_study(variants=name, games="all", sampler={"repeat_penalty": 1.2}, define=DEFINE)
    settings = study.settings(name)
    assert (settings.sampler.temperature, settings.sampler.repeat_penalty) == (0.3, 1)
    assert settings.rounds == 25
    assert {cell.game for cell in study.grid if cell.variant == name} == {"stag_hunt"}


def test_a_combination_is_played_and_audited_under_its_parts_titles(folder):
    name = "vs-tit-for-tat+last-round"
    study = make_study(variants=name, exclude={"variants": name, "treatments": "talk"}, **QUICK)
    report = run(study, StandIn(), "behaviour", "audit")
    assert name in report["audit_levels"]["variant"]
    assert report.title("variant", name) == "Against tit-for-tat + Last round"


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        (
            "low-temperature+high-temperature",
            "low-temperature sets `sampler.temperature` to 0.3, and high-temperature to 1.2",
        ),
        ("here+elsewhere", "its parts have no games in common"),
        ("open+announced-end", "`announce_end` can't be true with it"),
        ("open+scratchpda", "unknown variant 'scratchpda'. Did you mean 'scratchpad'?"),
        ("open+open", "names 'open' twice"),
    ],
)
def test_parts_that_clash_are_refused_with_the_cause(name, problem):
    place = re.escape(f"test.yaml: variants.{name}")
    with pytest.raises(DyadlabError, match=f"^{place}.*{re.escape(problem)}"):
        make_study(variants=name, games="all", define=DEFINE)
