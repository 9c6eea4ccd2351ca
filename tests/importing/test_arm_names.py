"""Arms that `--treatment` renames keep their own names wherever a reader meets them."""

from unittest.mock import MagicMock

import polars as pl
from support.synthetic import written
from typer.testing import CliRunner

from dyadlab.analysis.report import Report
from dyadlab.cli import app
from dyadlab.importing.arm_names import in_their_words, titles_of_arms
from dyadlab.workflow import imported


def test_a_control_arm_keeps_its_name_but_in_the_tables_keys(folder, monkeypatch):
    # Figures and the page are slow to make, and take their names from the titles.
    monkeypatch.setattr(imported, "ProcessPoolExecutor", MagicMock())
    monkeypatch.setattr(imported, "make_page", MagicMock())
    arms = [written("NoInfo", "AB/BB", "BB/BA"), written("info", "AA/AA", "AA/AB")]
    pl.concat([*arms, written("info", "AA/AA", "AA/AB", context="d")]).write_csv("in.csv")
    options = "--out out --resamples 100 --treatment silent=noinfo --contrast info,noinfo"
    printed = CliRunner().invoke(app, ["analyze", "in.csv", *options.split()]).output
    assert "2 dyads (baseline, NoInfo): 0.5" in printed
    assert "baseline/m/g/d (no noinfo)" in printed
    report = Report(folder / "out")
    assert report.title("treatment", report["contrasts"]["treatment"][0]) == "Info − NoInfo"
    assert set(report["arms"]["treatment"]) == {"silent", "info"}
    assert set(report["effects"]["reason"].drop_nulls()) == {"no noinfo arm"}


def test_arms_that_become_one_are_all_named_and_plain_words_stay():
    renamed = {"talk": ["Chat", "free_text"]}
    assert titles_of_arms(renamed, {"chat": "CHAT"}) == {"talk": "CHAT + Free text"}
    table = pl.DataFrame({"warning": ["They count as talk in m/g/c/talk."]})
    assert in_their_words(table, renamed).item() == "They count as talk in m/g/c/chat + free_text."
