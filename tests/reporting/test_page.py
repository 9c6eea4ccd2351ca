"""The page as a co-author meets it: Granite's, a group game's, and that of people's data."""

import contextlib
import warnings

import polars as pl
import pytest
from support.running import ROOT, call
from support.studies import StandIn, make_study, run

from dyadlab import draw_figure
from dyadlab.analysis.report import Report
from dyadlab.reporting.opening import opening
from dyadlab.stages import BEHAVIOUR
from dyadlab.workflow import reports

GRANITE = ROOT / "reports/example/granite"
PEOPLE = ROOT.parent / "shared/data/dal-bo-frechette/DF2011.csv"
TITLE = "公共物品 לְגַמְרֵי <b>*"


@pytest.fixture(scope="module")
def group(tmp_path_factory):
    """Stand-ins give nothing in silent play, and everything with talk."""

    def policy(request):
        given = "20" if "says" in request.chat[-1].content else "0"
        return [float(label == given) for label in request.labels]

    folder = tmp_path_factory.mktemp("group")
    with contextlib.chdir(folder):
        variants = {"short": {"title": TITLE, "memory": 1}}
        study = make_study(
            games="public_goods",
            dyads=6,
            rounds=3,
            variants="short",
            synthetic=True,
            define={"variants": variants},
        )
        run(study, StandIn(policy), "behaviour")
        for name in BEHAVIOUR.figures:
            reports.draw_figure(study.report, name)
        reports.make_page(study.report, [BEHAVIOUR])
    return folder / study.report


def bottom(page, selector):
    box = page.locator(selector).first.bounding_box()
    return box["y"] + box["height"]


@pytest.mark.parametrize("width", [375, 1200])
def test_two_screens_say_what_was_played_and_found(open_page, group, width):
    granite, groups = open_page(GRANITE, width), open_page(group, width)
    for page in (granite, groups):
        assert bottom(page, "#findings li") < 1400
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.problems == []
    assert "Prisoner's Dilemma" in granite.inner_text("#payoffs")
    assert "Irrelevant text" in granite.inner_text("#played")
    assert (
        "less switching than in silent play" in granite.locator("#findings li").first.inner_text()
    )
    assert "4 players" in groups.inner_text("#played")
    assert "0.00 in silent play and 20.00 with talk: a change of +20.00" in groups.inner_text(
        "main"
    )
    assert f"\u2068{TITLE}\u2069: memory 1 (baseline: all)" in groups.text_content("#variants")
    assert groups.locator("#scorecard").count() == 0


def test_a_link_opens_its_dyad_and_survives_a_reload_and_going_back(open_page, group):
    page = open_page(group)
    talk = page.locator("#arms select").last
    talk.select_option("3")
    assert page.url.endswith("/public_goods/neutral/talk&dyad=3")
    talk.select_option("5")
    page.reload()
    assert talk.input_value() == "5"
    assert page.locator("#arms .round").last.locator(".action").all_inner_texts() == ["20"] * 4
    page.go_back()
    page.wait_for_function("[...document.querySelectorAll('#arms select')].pop().value === '3'")
    page.goto(page.url.replace("dyad=3", "dyad=99"))
    page.wait_for_selector("#absent")


def test_figures_and_tables_are_saved_as_they_are_in_the_folder(open_page, group):
    page = open_page(group)
    page.click("#table-outcomes summary")
    for name in ("figures/switching.svg", "tables/outcomes.csv"):
        with page.expect_download() as download:
            page.get_by_text(f"Save {name.split('/')[1]}").press("Enter")
        assert download.value.path().read_bytes() == (group / name).read_bytes()


def test_dark_mode_is_dark_and_print_clips_no_table(open_page, group):
    page = open_page(group, 1000, color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 28)"
    page.click("#table-outcomes summary")
    clipped = "e => e.scrollWidth > e.clientWidth || e.scrollHeight > e.clientHeight"
    assert page.locator("#table-outcomes .scroll").evaluate(clipped)
    page.emulate_media(media="print")
    assert not page.locator("#table-outcomes .scroll").evaluate(clipped)


def test_latex_has_the_pages_sign_and_no_row_twice(group):
    rows = [
        row for row in (group / "tables/effects.tex").read_text().splitlines() if "20.00" in row
    ]
    assert len(rows) == 2  # one cell in each variant
    assert all("& +20.00" in row for row in rows)


def test_the_methods_section_has_this_studys_design_and_prompts(group):
    text = (group / "methods.md").read_text()
    assert "Each cell had 6 dyads of 3 rounds" in text
    assert "You cannot communicate" in text.partition("## Appendix")[2]
    assert "\\<b\\>\\*" in text


def test_a_chinese_name_is_drawn_with_a_font_that_has_it(group):
    from matplotlib.font_manager import get_font_names

    if "Noto Sans CJK JP" not in get_font_names():
        pytest.skip("no font for Chinese")
    with warnings.catch_warnings(action="error"):
        draw_figure("raster", group).draw_without_rendering()


@pytest.mark.slow
@pytest.mark.skipif(not PEOPLE.exists(), reason="the public data is not beside this checkout")
def test_peoples_data_reads_as_peoples_data(open_page, folder):
    columns = "subject=id dyad=game round=period action=choice partner_action=other.choice"
    options = [word for column in columns.split() for word in ("--column", column)]
    call("dyadlab", "analyze", PEOPLE, "--out", "out", "--actions", "c,d", *options, cwd=folder)
    page = open_page(folder / "out")
    text = page.inner_text("main")
    assert "unspecified" not in text.lower()
    assert str(PEOPLE.parent) not in page.content()
    assert "The action A is “c” and B is “d”." in text
    assert "Partner" in page.inner_text("#arms")
    assert page.locator("#figure-heatmap, #figure-seats").count() == 0
    shown = Report(folder / "out")["transcripts"].group_by("treatment").agg(pl.n_unique("subject"))
    assert set(shown["subject"]) == {20}


def test_the_opening_accounts_for_every_dyad_and_says_where_an_arm_was_played():
    played = opening(Report(GRANITE))
    assert "90 dyads in all, of up to 10 rounds, with 48 of them in 6 variants" in played.summary
    assert played.summary.endswith("Cooperation means choosing A.")
    silent, talk = played.arms["Silent"], played.arms["Talk"]
    assert silent.endswith(" 24 dyads.")
    assert talk.endswith(" 12 dyads, only in Prisoner's Dilemma and Stag Hunt.")
