"""The options of `dyadlab analyze` that ask questions, and `dyadlab power`, on synthetic turns."""

import json
from importlib.metadata import version
from pathlib import Path

import polars as pl
import pytest
from support.running import ROOT, call
from support.synthetic import markov_turns
from typer.testing import CliRunner

from dyadlab import DyadlabError, compare, draw_figure, load_turns
from dyadlab.analysis.measuring.dyads import agents
from dyadlab.analysis.measuring.turns import annotate
from dyadlab.analysis.tables.messages import coded
from dyadlab.cli import app

RATES = {"silent": 0.8, "talk": 0.2, "filler": 0.5}
ANALYZE = "analyze", "in.csv", "--out", "out", "--resamples", "200"


@pytest.fixture(autouse=True)
def turns(folder):
    turns = markov_turns({(m, "g", "c", t): rate for m in "mn" for t, rate in RATES.items()}, 12)
    turns.write_csv("in.csv")
    return turns


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).output


@pytest.mark.slow
def test_analyze_reports_what_was_asked(turns):
    printed = run(
        *(*ANALYZE, "--contrast", "talk,filler", "--strategies", "alternator,always_a"),
        *("--contrast", "{measure: rate_a, factor: model, levels: [m, n]}"),
        *("--figure-width", "two-column"),
    )
    tabled = pl.read_csv("out/tables/contrasts.csv")
    assert set(tabled["contrast"]) == {"switching: talk − filler", "rate_a: m − n"}
    asked = compare(turns, levels=("talk", "filler"), resamples=200)
    numbers = "effect", "ci_low", "p", "q"
    assert tabled.head(len(asked))[numbers].to_numpy() == pytest.approx(asked[numbers].to_numpy())
    assert "less switching" in printed
    assert "less switching" in Path("out/index.html").read_text()
    assert set(pl.read_csv("out/tables/strategies.csv")["strategy"]) == {"alternator", "always_a"}
    assert draw_figure("contrasts", "out").get_figwidth() == 7
    assert draw_figure("contrasts", "out", "one-column").get_figwidth() == 3.4
    with pytest.raises(DyadlabError, match="two-column"):
        draw_figure("contrasts", "out", "wide")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--contrast", "talk,filer"], "filler"),
        (["--contrast", "talk"], "needs two levels"),
        (["--contrast", "{level: [talk, filler]}"], "levels"),
        (["--contrast", "{levels: [talk, filler], measure: coop}"], "rate_a"),
        (["--strategies", "tft"], "tit_for_tat"),
        (["--figure-width", "3"], "one-column"),
    ],
)
def test_a_misspelt_question_is_refused_before_anything_is_written(options, message):
    with pytest.raises(DyadlabError, match=message):
        run(*ANALYZE, *options)
    assert not Path("out").exists()


def test_power_asks_for_four_times_the_dyads_for_half_the_effect():
    def needed(effect):
        said = run("power", "in.csv", "--effect", effect, "--contrast", "talk,filler")
        lines = said.replace(",", "").splitlines()
        return next(int(x.split()[-2]) for x in lines if "/all/all/all/" in x)

    assert needed("0.01") / needed("0.02") == pytest.approx(4, rel=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--effect", "10"], "give 0.1"),
        (["--effect", "0"], "other than zero"),
        (["--effect", "nan"], "other than zero"),
        (["--effect", "0.1", "--power", "80"], "such as 0.8"),
        (["--effect", "0.1", "--measure", "coop"], "rate_a"),
    ],
)
def test_power_refuses_a_request_that_means_nothing(options, message):
    with pytest.raises(DyadlabError, match=message):
        run("power", "in.csv", *options)


@pytest.mark.parametrize(("labels", "said"), [("c,d", "D"), ("Share,Keep", "keep")])
def test_a_files_messages_name_actions_by_its_own_labels(labels, said):
    row = {"round": 1, "action": labels.split(",")[1], "message": f"I will choose {said}."}
    Path("in.jsonl").write_text(json.dumps(row))
    found = coded(load_turns("in.jsonl", actions=labels), "keep")
    assert found.select("code", "named", "kept").row(0) == ("promise", "B", True)


def test_our_own_cells_know_their_game_even_if_an_outcome_never_arose():
    cell = next((ROOT / "tests/format_1").rglob("silent.parquet"))
    one_round = load_turns(cell).filter(dyad=0, round=1)
    efficiency = agents(annotate(one_round))["efficiency"]
    assert efficiency.to_list() == [one_round["payoff"].sum() / 10] * 2  # Harmony's AA pays 5 + 5


@pytest.mark.slow
def test_the_page_names_the_jackknife_where_it_was_used_and_the_variant_that_it_shows(turns):
    sessions = turns.with_columns(session=pl.col("dyad") % 4).filter(model="m")
    pl.concat([sessions, sessions.with_columns(variant=pl.lit("other"))]).write_csv("in.csv")
    run(*ANALYZE, "--column", "cluster=session")
    page = Path("out/index.html").read_text()
    assert "from a jackknife over those" in page
    assert "bootstrap intervals" not in page
    assert "studentized permutation" not in page
    assert "names no variant is of “Baseline” alone" in page


def test_the_version_is_the_packages():
    assert run("--version") == f"dyadlab {version('dyadlab')}\n"


def test_one_config_option_takes_several_settings(folder):
    output = call("dyadlab", "check", "--config", "study=two", "games=[harmony]", cwd=folder)
    assert "The study 'two' is valid: 4 cells" in output
