"""A plan is frozen before play, and the report says how the study kept to it."""

import hashlib
from pathlib import Path

import pytest
from support.studies import QUICK, StandIn, make_study, run
from support.synthetic import written

from dyadlab.errors import DyadlabError
from dyadlab.registration.departures import departures, statuses
from dyadlab.registration.document import read_plan
from dyadlab.registration.freeze import freeze
from dyadlab.registration.plan import Plan
from dyadlab.replication.pack import pack
from dyadlab.replication.verify import verify
from dyadlab.stages import BEHAVIOUR, STAGES
from dyadlab.workflow import report_parts

PRIMARY = {"measure": "rate_a", "levels": ["talk", "silent"], "family": "f", "smallest_effect": 0.1}
OTHER = {"measure": "payoff", "levels": ["talk", "silent"]}
CONFIG = QUICK | {"contrasts": [PRIMARY], "stages": "behaviour"}
DOCUMENT = Path("plans/demo.md")
pytestmark = pytest.mark.usefixtures("folder")


def frozen(**changes):
    study = make_study(**CONFIG | changes)
    freeze(study, list(BEHAVIOUR.results(study)), ["Talk raises cooperation.\r\n```json\n"])
    return study


def test_the_document_says_what_is_promised_and_ends_in_its_checksum():
    study = frozen(variants="25-rounds")
    *lines, last = DOCUMENT.read_text().splitlines(keepends=True)
    text = "".join(lines)
    assert last == f"SHA-256: {hashlib.sha256(text.encode()).hexdigest()}\n"
    for promise in (
        "1. Talk raises cooperation.",
        "The study has 12 dyads.",
        "| 25-rounds | 2 | 3 | 25 |",
        "**rate_a: talk − silent**",
        "±10 percentage points",
        "repo: HuggingFaceTB/SmolLM2-360M-Instruct",
    ):
        assert promise in text
    assert read_plan(study).plan == Plan.of(study)


def test_an_edited_plan_is_refused_but_other_line_ends_are_no_edit():
    study = frozen()
    checksum = read_plan(study).sha256
    DOCUMENT.write_bytes(DOCUMENT.read_bytes().replace(b"\n", b"\r\n"))
    assert read_plan(study).sha256 == checksum
    DOCUMENT.write_bytes(DOCUMENT.read_bytes().replace(b"raises", b"lowers"))
    with pytest.raises(DyadlabError, match=r"demo\.md doesn't match its checksum"):
        STAGES["plan"].check(study)


def test_a_plan_needs_a_question_and_is_never_overwritten():
    with pytest.raises(DyadlabError, match="needs a question"):
        frozen(contrasts=[])
    frozen()
    with pytest.raises(DyadlabError, match="exists, and was kept"):
        frozen(dyads=5)


def test_dyads_that_a_pilot_has_played_cant_be_planned():
    run(make_study(**CONFIG, study="pilot"), StandIn(), "behaviour")
    with pytest.raises(DyadlabError, match="too late for a plan"):
        frozen(dyads=30, reuse=True)
    assert read_plan(frozen(seed=1))


@pytest.mark.parametrize(
    ("changes", "marks", "said"),
    [
        ({"engine": {"threads": 1}, "budget": 5}, ["planned"], []),
        ({"dyads": 5}, ["departed"], ["5 dyads, not 3 as planned: 2 cells"]),
        (
            {"sampler": {"top_k": 5}},
            ["departed"],
            ["sampler.top_k was planned as 40, and is 5.", "Other prompts, payoffs"],
        ),
        ({"define": {"contexts": {"neutral": {"text": "Hi."}}}}, ["departed"], ["Other prompts"]),
        ({"analysis": {"resamples": 100, "alpha": 0.1}}, ["departed"], ["alpha was planned as"]),
        ({"contrasts": [PRIMARY | {"smallest_effect": 0.3}]}, ["departed"], ["as 0.1, and is 0.3"]),
        ({"contrasts": [PRIMARY, OTHER]}, ["planned", "exploratory"], ["was added"]),
        # One more test in its family changes its q.
        ({"contrasts": [PRIMARY, OTHER | {"family": "f"}]}, ["departed", "exploratory"], ["added"]),
        ({"contrasts": [OTHER]}, ["dropped", "exploratory"], ["was dropped", "was added"]),
        ({"contrasts": []}, ["dropped"], ["was dropped"]),
        (
            {"treatments": ["silent", "talk", "filler"]},
            ["planned"],
            ["treatments was planned as", "Added: 1 cell"],
        ),
    ],
)
def test_each_departure_is_listed_and_marks_the_tests_that_it_bears_on(changes, marks, said):
    planned, now = (Plan.of(make_study(**config)) for config in (CONFIG, CONFIG | changes))
    assert statuses(planned, now)["status"].to_list() == marks
    listed = [text for _, text in departures(planned, now)]
    assert len(listed) == len(said), listed
    assert all(part in text for part, text in zip(said, listed))


def test_a_change_to_ones_own_measures_is_a_departure():
    Path("measures.py").write_text("import dyadlab\n")
    study = frozen()
    Path("measures.py").write_text("import dyadlab.measures\n")
    plans = read_plan(study).plan, Plan.of(study)
    assert list(departures(*plans)) == [("file", "measures.py was changed.")]
    assert statuses(*plans)["status"].to_list() == ["departed"]


def test_imported_turns_are_declared_as_older_and_reading_them_otherwise_is_a_departure():
    turns = written("silent", "AAB/ABA", "BBA/AAA").select(
        "treatment", "dyad", "seat", "round", "action"
    )
    turns.write_csv("lab.csv")
    contrast = {"factor": "model", "levels": ["smollm2-360m", "people"]}
    study = frozen(
        contrasts=contrast, imported={"people": {"files": "lab.csv", "actions": ["A", "B"]}}
    )
    assert "people. They existed before this plan." in DOCUMENT.read_text()
    swapped = {"people": {"files": "lab.csv", "actions": ["B", "A"]}}
    now = Plan.of(make_study(**CONFIG | {"contrasts": contrast, "imported": swapped}))
    assert set(statuses(read_plan(study).plan, now)["status"]) == {"departed"}


def test_the_report_marks_its_results_and_its_package_carries_the_plan():
    frozen()
    config = CONFIG | {"contrasts": [PRIMARY, OTHER]}
    report = run(study := make_study(**config), StandIn())
    marks = report["contrasts"].select("measure", "status").unique(maintain_order=True)
    assert marks.rows() == [("rate_a", "planned"), ("payoff", "exploratory")]
    findings = STAGES["contrasts"].findings(report)
    assert [text.partition(".")[0] for text in findings] == ["Planned", "Exploratory"]
    assert "with 1 departure." in next(STAGES["plan"].findings(report))
    assert read_plan(study).sha256 in next(STAGES["plan"].methods(report))
    assert report["plan_warnings"]["warning"].to_list() == [
        "The contrast 'payoff: talk − silent' was added."
    ]
    assert str(DOCUMENT) in pack(study, Path("study.zip")).sha256
    assert "tables match" in list(verify(Path("study.zip"), 1e8))[-1]

    reworded = make_study(**config, define={"contexts": {"neutral": {"text": "Hi."}}})
    assert not report_parts.tables(reworded, STAGES["plan"]).is_current()
