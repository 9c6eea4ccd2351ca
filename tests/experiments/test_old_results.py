"""A study that release 919d3f3 played with every kind of agent opens whole, and plays nothing."""

import shutil

import polars as pl
import pytest
from support.running import ROOT
from support.studies import StandIn, StandInRunner

from dyadlab import load_turns
from dyadlab.analysis.report import Report
from dyadlab.old_results import note_old_caps, with_old_caps
from dyadlab.stages import BEHAVIOUR, stages_of
from dyadlab.study.study import Study
from dyadlab.workflow.preflight import check_study
from dyadlab.workflow.reports import analyze_stage


@pytest.fixture
def study(folder):
    shutil.copytree(ROOT / "tests/format_1_agents", folder, dirs_exist_ok=True)
    return with_old_caps(Study.load())


def test_every_cell_is_current(study):
    check_study(study, stages_of(study))
    assert [cell.is_current() for cell in BEHAVIOUR.results(study)] == [True] * 11


def test_cells_that_were_deleted_come_back_from_the_store(study):
    stored = {cell.path: cell.read() for cell in BEHAVIOUR.results(study)}
    note_old_caps(study)
    for path in stored:
        path.unlink()
    engine, sha256 = StandIn(), next(iter(stored.values()))[1]["weights"]["tiny"]["sha256"]
    for job in BEHAVIOUR.jobs(with_old_caps(Study.load())):
        job.work(StandInRunner(engine, sha256=sha256))
        assert job.result.read()[0].equals(stored[job.result.path][0])
    assert not engine.requests


def test_only_the_variant_as_it_was_played_keeps_its_cap_of_ten_rounds(study):
    assert study.settings("random-ending").rounds == 10
    assert with_old_caps(Study.load([], {"seed": 1})).settings("random-ending").rounds == 31


def test_a_choice_that_was_read_from_a_cut_off_reply_is_now_unusable(study):
    stored = pl.read_parquet(study.results / "cells/free")
    guessed = stored.filter(pl.col("reply").is_in(["You\nA", "You\nB"]), "truncated")
    assert (len(guessed), guessed["error"].count()) == (13, 0)
    analyze_stage(study, BEHAVIOUR)
    for turns in (Report(study.report)["errors"], load_turns(study.results).drop_nulls("error")):
        assert len(turns.filter(variant="free")) == stored["error"].count() + len(guessed)
