"""Closed-loop arms written by hand, and what the tables and the page say of them."""

import polars as pl
import pytest

from dyadlab.analysis.report import Report, write_tables
from dyadlab.analysis.tables.activations import analyze_activations
from dyadlab.reporting.latex import write_latex
from dyadlab.reporting.sections.activations.findings import findings
from dyadlab.stages import ACTIVATIONS
from dyadlab.study.questions import Analysis

CELL = {"variant": "baseline", "model": "m", "game": "harmony", "context": "neutral"}
STILL, ALTERNATING = ["AAAA"] * 10, ["ABAB"] * 9 + ["ABAA"]


def arm(layer, name, dyads, label_mass=0.9):
    """A string a dyad, for both seats; `!` is an unusable answer."""
    return [
        CELL
        | {"treatment": "talk", "layer": layer, "arm": name, "label_mass": label_mass}
        | {"dyad": dyad, "seat": seat, "round": round, "action": action.replace("!", "B")}
        | {"error": "no choice" if action == "!" else None}
        for dyad, actions in enumerate(dyads)
        for seat in (0, 1)
        for round, action in enumerate(actions, 1)
    ]


def analyzed(folder, clean, learned, label_mass=0.9, random=None, failed_dyads="keep", slope=1.0):
    rows = arm(0, "clean", clean) + arm(2, "learned", learned, label_mass)
    rows += arm(2, "mean", clean) + arm(2, "random_1", random or clean)
    rows += arm(2, "random_2", random or clean)
    steering = pl.DataFrame(
        CELL
        | {"dyad": 0, "seat": 0, "round": 1, "condition": "c", "layer": 2}
        | {"direction": direction, "strength": strength, "margin": rise * strength}
        for direction, rise in {"learned": slope, "random_1": -0.1, "random_2": 0.1}.items()
        for strength in (-1.0, 1.0)
    )
    gaps = steering.with_columns(gap_mean=0.0, gap_max=0.0)
    turns = pl.DataFrame(rows, schema_overrides={"error": pl.String})
    write_tables(
        folder, analyze_activations(steering, turns, gaps, Analysis(failed_dyads=failed_dyads))
    )
    write_tables(folder, {"arms": pl.DataFrame({"label_a": [None], "label_b": [None]})})
    report = Report(folder, titles_by_axis={}, synthetic=True, analysis={"measure": "switching"})
    warnings = dict(report["activations_warnings"].rows())
    return report, next(findings(report)), warnings


@pytest.mark.parametrize(
    ("clean", "learned", "claim"),
    [
        (STILL, ALTERNATING, "raised switching at layer 2"),
        (ALTERNATING, STILL, "lowered switching at layer 2"),
        (STILL, STILL, "changes switching at any layer"),
        (STILL[:2], ALTERNATING[:2], "changes switching at any layer"),
        (STILL[:1], ALTERNATING[:1], "could not be tested"),
    ],
)
def test_the_finding_says_which_way_switching_went(folder, clean, learned, claim):
    _, finding, warnings = analyzed(folder, clean, learned)
    doubt = "the test can't tell whether " * claim.startswith("changes")
    assert finding.startswith(f"In Harmony, {doubt}removing the direction in M {claim}")
    assert not {"label mass", "exclusions"} & warnings.keys()


def test_parse_errors_make_no_effect(folder):
    assert "is 0.0 [" in analyzed(folder, STILL, ["AA!"] * 7 + STILL[:3])[1]


def test_under_the_papers_rule_they_do_and_it_is_shown_without_them(folder):
    broken = ["A!"] * 7 + STILL[:3]
    report, finding, warnings = analyzed(folder, STILL, broken, failed_dyads="drop")
    assert "is +70.0 [" in finding
    assert "or 0.0 in the 3 of 10 pairs that had no unusable answer" in finding
    assert "changes a verdict at baseline/m/harmony layer 2." in warnings["exclusions"]
    write_latex(report, ACTIVATIONS)
    assert "Effect without errors" in (folder / "tables/layers.tex").read_text()


def test_an_edit_that_breaks_the_answer_is_named(folder):
    warnings = analyzed(folder, STILL, ALTERNATING, label_mass=0.001)[2]
    assert warnings["label mass"].endswith(": baseline/m/harmony layer 2, learned (100%).")


@pytest.mark.parametrize(
    ("learned", "random", "claim"),
    [
        (ALTERNATING, STILL, "At layer 2 it did so more than a random displacement"),
        (ALTERNATING, ALTERNATING, "At layer 2 it was not shown to do more than a random"),
        (["AABB"] * 10, ALTERNATING, "At layer 2 it was not shown to do more than a random"),
    ],
)
def test_a_change_is_the_directions_own_only_beyond_the_random_control(
    folder, learned, random, claim
):
    assert claim in analyzed(folder, STILL, learned, random=random)[1]


@pytest.mark.parametrize(
    ("slope", "claim"),
    [
        (5.0, "toward A at layer 2. The clearest difference, at layer 2, is +5.00 [+2.80, +7.20]"),
        (-5.0, "toward B at layer 2"),
        (0.1, "the test can't tell whether adding the direction in M moves the choice"),
    ],
)
def test_the_finding_says_which_way_steering_went(folder, slope, claim):
    # By hand: 12.706 × the random slopes' deviation of 0.1414 × √(1 + 1/2) is 2.20.
    report, _, _ = analyzed(folder, STILL, STILL, slope=slope)
    assert claim in list(findings(report))[1]
