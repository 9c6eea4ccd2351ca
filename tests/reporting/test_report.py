"""The page, tables and scorecard of a synthetic study on the paper's grid."""

import csv
import os
import shutil
import subprocess
import sys

import polars as pl
import pytest
from synthetic_study import COVERED, HOSTILE, write_report

from dyadlab.analysis.report import Report, write_tables
from dyadlab.analysis.tables.scorecard import differences, scorecard
from dyadlab.reporting.latex import escape

pytestmark = pytest.mark.slow
TABLES = {table for stage in COVERED for table in stage.tables}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_report(tmp_path_factory.mktemp("synthetic"), dyads=22, resamples=300)


@pytest.fixture
def page(report, open_page):
    return open_page(report.folder)


def test_the_page_is_whole_small_and_fits_a_phone(page, report):
    assert page.problems == []
    assert (report.folder / "index.html").stat().st_size < 20e6
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == sum(
        len(stage.figures) for stage in COVERED
    )
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert "Synthetic data" in page.inner_text("header")
    overall = report["effects"].filter(variant="baseline", model="all", game="all", context="all")
    assert f"a change of −{100 * overall['effect'].item():.1f} [" in page.inner_text("#findings")
    assert "had an unusable answer, and are left out" in page.inner_text("#warnings")
    assert "conceptual" not in page.inner_text("#scorecard")


def test_a_cell_opens_its_dyads_and_messages_stay_text(page):
    page.locator("#heatmap button").nth(7).click()
    assert page.inner_text("#stratum") == "Qwen 2.5 7B · Snowdrift · Business"
    assert all(message in page.inner_text("#arms") for message in HOSTILE)
    assert "P(A) 0.50" in page.inner_text("#arms")
    page.locator("#arms select").last.select_option(index=2)
    assert HOSTILE[1] not in page.inner_text("#arms")
    assert page.evaluate("window.hacked") is None


def test_tables_sort_by_value(page):
    page.click("#table-effects summary")
    page.locator("#table-effects th").get_by_text("change", exact=True).click()
    values = [
        float(text) for text in page.locator("#table-effects td:nth-child(8)").all_inner_texts()
    ]
    assert values == sorted(values)
    assert values[0] < 0 < values[-1]


def test_a_spreadsheet_sees_text_as_text_and_negatives_as_numbers(report):
    def rows(name):
        with (report.folder / f"tables/{name}.csv").open() as file:
            return list(csv.DictReader(file))

    assert "'=1+1" in {row["reply"] for row in rows("errors")}
    assert not any(row["message"].startswith("=") for row in rows("transcripts"))
    assert min(float(row["effect"]) for row in rows("effects")) < 0


def test_latex_keeps_text_as_text(report):
    text = (report.folder / "tables/errors.tex").read_text()
    assert r"\textbackslash{}input\{x\}" in text
    assert r"\input" not in text
    assert escape("50% & $1_a\n#") == r"50\% \& \$1\_a \#"
    assert "$-$" in (report.folder / "tables/effects.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="no pdflatex on PATH")
def test_the_latex_tables_compile_and_fit_a_page(report, tmp_path):
    tables = "".join(path.read_text() for path in report.folder.glob("tables/*.tex"))
    preamble = r"\documentclass{article}\usepackage{booktabs,longtable}"
    preamble += r"\setlength{\textwidth}{18cm}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{tables}\\end{{document}}")
    run = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        input="",
    )
    assert run.returncode == 0, run.stdout[-1500:]
    assert "Overfull \\hbox" not in run.stdout


def test_the_scorecard_finds_our_side_of_every_figure(report):
    card = {row["finding"]: row for row in scorecard(report, TABLES).to_dicts()}
    assert [finding for finding, row in card.items() if row["ours"] is None] == []
    assert (card["Comparisons"]["ours"], card["Dyads played"]["ours"]) == (96, 192 * 22)
    qwen = card["Qwen: effect of talk"]
    ours = (
        report["effects"]
        .filter(variant="baseline", model="qwen2.5-7b", game="all")
        .row(0, named=True)
    )
    assert (qwen["ours"], qwen["ours_low"]) == pytest.approx(
        (100 * ours["effect"], 100 * ours["ci_low"])
    )
    assert (qwen["agrees_in_sign"], qwen["agrees_in_size"]) == (True, False)  # planted: under 78
    assert card["Qwen: ablation at layer 22"]["agrees_in_size"]  # planted: 55 to 60
    assert card["Qwen: layer at which ablation does most"]["ours"] == 22


def test_departures_from_the_papers_design_are_listed(report):
    about = report.about | {"config": report.about["config"] | {"opponent": "tit_for_tat"}}
    about["config"]["activations"] = about["config"]["activations"] | {"layers": [8, 24]}
    about["config"]["exclude"] = [{"games": ["harmony"]}]
    about["games"] = about["games"] | {"harmony": about["games"]["snowdrift"]}
    assert differences(Report(report.folder, **about)) == [
        "dyads",
        "opponent",
        "leaving out cells (exclude)",
        "activations.layers",
        "the payoffs of harmony",
    ]


def test_a_partial_grid_of_layers_has_no_peak_and_no_counts(report, tmp_path):
    shutil.copytree(report.folder / "tables", tmp_path / "tables")
    write_tables(tmp_path, {"layers": report["layers"].filter(pl.col("layer").is_in([8, 22]))})
    card = scorecard(Report(tmp_path), TABLES).drop_nulls("ours").filter(source="D.4")
    assert card["finding"].to_list() == ["Qwen: ablation at layer 22"]


def test_other_models_claim_no_replication(report):
    other = Report(report.folder)
    other._tables["arms"] = report["arms"].with_columns(model=pl.lit("smollm2-360m"))
    assert scorecard(other, TABLES)["ours"].count() == 0


def test_drawing_imports_no_engine(report):
    code = (
        "import sys, dyadlab, dyadlab.cli, dyadlab.workflow.snakefile;"
        f"dyadlab.draw_figure('heatmap', {os.fspath(report.folder)!r});"
        "print({'torch', 'llama_cpp', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
