"""Measures from a study's own measures.py."""

import re
from pathlib import Path

import polars as pl
import pytest
from support.running import ROOT
from support.studies import StandIn, make_study, run
from support.synthetic import written

import dyadlab
from dyadlab.errors import DyadlabError
from dyadlab.stages import BEHAVIOUR
from dyadlab.workflow import report_parts
from dyadlab.workflow.reports import draw_figure

MANUAL = re.findall(r"(?s)```py\n(.*?)```", (ROOT / "docs/measures.md").read_text())[0]
FILE = Path("measures.py")


def write_measure(value, decorator='measure("Mine", unit="%")', name="mine"):
    imports = "import polars as pl\nfrom dyadlab.measures import *\n"
    FILE.write_text(f'{imports}@{decorator}\ndef {name}():\n    """Mine."""\n    return {value}\n')


def test_the_manuals_measures_lead_a_report_and_an_edit_redoes_only_that(folder):
    FILE.write_text(MANUAL)
    study = make_study(
        analysis={"measure": "last_round_a", "resamples": 100},
        contrasts={"measure": "last_round_a", "levels": ["talk", "silent"]},
    )
    engine = StandIn(lambda request: float("note" in str(request.chat)))
    report = run(study, engine, "behaviour", "contrasts")
    assert report["contrasts"]["effect"][0] == 1
    lengths = report["levels"].filter(measure="message_length")
    assert set(lengths.select("treatment", "value").rows()) == {("talk", 2)}
    assert "late cooperation" in " ".join(BEHAVIOUR.findings(report))
    draw_figure(study.report, "switching")
    parts = [lambda: report_parts.tables(study, BEHAVIOUR)]
    parts.append(lambda: report_parts.figure(study.report, "switching"))
    assert all(part().is_current() for part in parts)

    FILE.write_text(MANUAL.replace("CHOOSES_A.last()", "~CHOOSES_A.last()"))
    assert not any(part().is_current() for part in parts)
    assert all(result.is_current() for result in BEHAVIOUR.results(study))
    assert run(study, None, "contrasts")["contrasts"]["effect"][0] == -1


def compare_mine():
    turns = pl.concat([written("talk", "AA/AA", "AB/AA"), written("silent", "BB/BB", "BA/BB")])
    return dyadlab.compare(turns, measure="mine", levels=("talk", "silent"), resamples=100)


def test_a_rate_counts_only_the_turns_that_have_a_value(folder):
    write_measure("pl.when(CHOSE_A).then(CHOOSES_A)", 'rate("Mine", unit="%")')
    turns = pl.concat([written("talk", "AAAA/BBBB", "ABBB/BBBB"), written("silent", "AB", "AB")])
    table = dyadlab.compare(turns, measure="mine", levels=("talk", "silent"), resamples=100)
    assert table["second"][0] == 0
    assert table["first"][0] == pytest.approx(3 / 4)


@pytest.mark.parametrize(
    ("definition", "problem"),
    [
        ({"value": "CHOOSES_A.last("}, "line 6: SyntaxError"),
        ({"value": "CHOSES_A.last()"}, "line 6: NameError: name 'CHOSES_A'"),
        ({"value": "0.5"}, "line 3: mine must return a Polars expression"),
        ({"value": "pl.col('choise').mean()"}, "line 3: mine .* Did you mean 'choice'"),
        ({"value": "CHOOSES_A"}, "line 3: mine gives a value for each turn"),
        ({"value": "PAYOFF", "decorator": "rate('Pay', unit='points')"}, "line 3: .* bounds="),
        ({"value": "PAYOFF.max()", "name": "payoff"}, "line 3: the name payoff is taken"),
        ({"value": "PAYOFF.max()", "name": "rounds"}, "line 3: the name rounds is taken"),
    ],
)
def test_a_mistake_is_refused_with_its_line_before_play(folder, definition, problem):
    write_measure(**definition)
    with pytest.raises(DyadlabError, match=rf"^measures\.py, {problem}"):
        BEHAVIOUR.check(make_study())


def test_a_value_outside_the_bounds_is_refused_with_its_line(folder):
    write_measure("CHOOSES_A.sum()")
    with pytest.raises(DyadlabError, match=r"measures\.py, line 3: mine is 2 .* 0 to 1"):
        compare_mine()


def test_another_script_of_that_name_is_not_run(folder):
    FILE.write_text("open('ran', 'w')")
    with pytest.raises(DyadlabError, match="unknown measure 'mine'"):
        compare_mine()
    assert not Path("ran").exists()
