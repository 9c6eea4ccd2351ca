"""Imported turns that join a study."""

from pathlib import Path

import polars as pl
import pytest
from support.studies import QUICK, StandIn, make_study, run
from support.synthetic import written

from dyadlab.errors import DyadlabError
from dyadlab.registration.plan import Plan
from dyadlab.replication.pack import pack
from dyadlab.replication.verify import verify
from dyadlab.reporting.opening import opening
from dyadlab.reporting.plotting.dyads import values_of_level
from dyadlab.stages import BEHAVIOUR
from dyadlab.workflow import report_parts

ENTRY = {"title": "Students", "files": "lab.csv", "actions": ["A", "B"]}
ENTRY |= {"treatments": {"silent": "Control", "talk": "chat"}}


@pytest.fixture(autouse=True)
def lab(folder):
    arms = [written("Control", "BB/BB", "BBB/BBB"), written("chat", "AB/AB", "BA/BA")]
    turns = pl.concat([*arms, written("pilot", "AA/AA")]).drop(
        "variant", "model", "game", "context"
    )
    turns.with_columns(dyad=pl.format("pair-{}", "dyad"), payoff=7).write_csv("lab.csv")


def with_people(entry=(), **config):
    return make_study(imported={"people": ENTRY | dict(entry)}, **QUICK | config)


def test_people_are_compared_with_a_model_and_never_pooled_with_it():
    contrast = {"factor": "model", "levels": ["smollm2-360m", "people"], "measure": "rate_a"}
    study = with_people(contrasts=contrast)
    stages = "behaviour", "contrasts", "dynamics", "messages"
    report = run(study, StandIn(lambda request: 1), *stages)
    assert set(report["contrasts"].select("treatment", "effect").rows()) == {
        ("silent", 1),
        ("talk", 0.5),
    }
    for table in ("levels", "rounds"):
        assert set(report[table].filter(model="all", measure="rate_a")["value"]) == {1}
    effects = report["effects"].filter(game="all", context="all")
    assert dict(effects.select("model", "effect").rows()) == {
        "all": 0,
        "smollm2-360m": 0,
        "people": -1,
    }
    pooled = report["levels"].filter(model="all", measure="switching", treatment="talk")
    assert values_of_level(report, pooled.row(0, named=True), report.measure).to_list() == [0] * 3
    assert set(report["dyads"].filter(model="people")["dyad"]) == {"pair-0", "pair-1"}

    summary = opening(report).summary
    assert "6 dyads in all" in summary
    assert "Beside them stand 4 dyads of Students" in summary
    methods = " ".join(BEHAVIOUR.methods(report))
    assert "The turns of Students were not played in this study" in methods
    assert "lab.csv: 4 dyads of 2 to 3 rounds" in methods
    assert "Silent is what the files call “Control”" in methods
    warnings = " ".join(report["behaviour_warnings"]["warning"])
    assert "were left out: prisoners_dilemma/neutral/pilot" in warnings
    assert "Its payoffs are not those of prisoners_dilemma" in warnings

    assert report_parts.tables(study, BEHAVIOUR).is_current()
    Path("lab.csv").write_text(Path("lab.csv").read_text().replace(",7", ",3"))
    assert not report_parts.tables(study, BEHAVIOUR).is_current()
    assert all(result.is_current() for result in BEHAVIOUR.results(study))


def test_a_plan_and_a_package_hold_the_imported_file(folder):
    contrast = {"factor": "model", "levels": ["random", "people"]}
    study = with_people(models="random", contrasts=contrast)
    assert list(Plan.of(study).files) == ["lab.csv"]
    run(study, None, "behaviour", "contrasts")
    pack(study, folder / "study.zip")
    elsewhere = with_people({"files": str(folder / "lab.csv")}, models="random")
    run(elsewhere, None, "behaviour")
    with pytest.raises(DyadlabError, match="Copy it into the study's folder"):
        pack(elsewhere, folder / "other.zip")
    Path("lab.csv").unlink()
    assert "tables match" in list(verify(folder / "study.zip", 1e8))[-1]


@pytest.mark.parametrize(
    ("entry", "config", "problem"),
    [
        ({"files": "absent.csv"}, {}, "absent.csv: no such file"),
        ({"actions": None}, {}, "needs `actions`"),
        ({"actions": ["A", "B", "C"]}, {}, r"choice: A\.\.C, but prisoners_dilemma has"),
        ({"treatments": {}}, {}, "none of its turns is in a game, context and treatment"),
        ({"treatment": "talk"}, {}, "its files have a column for that"),
        ({"game": "harmony"}, {}, "unknown game of this study 'harmony'"),
        ({}, {"games": "all"}, "needs `game`"),
        ({}, {"define": {"models": {"People": {"path": "x.gguf"}}}}, "is a model or a strategy"),
    ],
)
def test_turns_that_do_not_fit_are_refused_before_play(entry, config, problem):
    with pytest.raises(DyadlabError, match=rf"^test\.yaml: imported\.people.*{problem}"):
        BEHAVIOUR.check(with_people(entry, **config))
