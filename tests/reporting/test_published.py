"""The published tables follow from the published turns, and the docs from both."""

import re
import shlex
import shutil
from itertools import pairwise
from statistics import mean

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.running import ROOT, call

import dyadlab
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import q_value, with_interval

EXAMPLES = ROOT / "reports/example"
OVERALL = {"model": "all", "game": "all", "context": "all"}
TURNS = {
    "confirmatory": "cells",
    "experiments": "cells",
    "granite": "cells",
    "smollm2-window": "cells",
    "smollm2-360m": "tables/transcripts.csv",
    "smollm2-1.7b": "tables/transcripts.csv",
}


def text(page):
    return " ".join((ROOT / page).read_text().replace("**", "").split())


def overall(name, table="effects"):
    return Report(EXAMPLES / name).changes(table).filter(**OVERALL).to_dicts()


def test_granites_rates_are_a_plain_count_of_its_turns():
    for arm in Report(EXAMPLES / "granite")["arms"].to_dicts():
        path = "granite/cells/{variant}/{model}/{game}/{context}/{treatment}.parquet".format(**arm)
        turns = pl.read_parquet(EXAMPLES / path).filter(
            pl.col("error").is_null().all().over("dyad")
        )
        agents = turns.sort("round").group_by("dyad", "seat").agg("action")["action"].to_list()
        changes = [a != b for actions in agents for a, b in pairwise(actions)]
        assert arm["switching"] == pytest.approx(sum(changes) / len(changes))


@pytest.mark.parametrize("name", TURNS)
def test_the_published_effects_follow_from_the_turns(name):
    keys, numbers = [*OVERALL, "variant", "treatment"], ["effect", "ci_low", "ci_high", "q"]
    tables = dyadlab.compute_effects(dyadlab.load_turns(EXAMPLES / name / TURNS[name]))
    ours, published = (
        table.drop_nulls("effect").select(*keys, *numbers, "verdict").sort(keys)
        for table in (tables, Report(EXAMPLES / name)["effects"])
    )
    assert_frame_equal(ours, published, abs_tol=1e-9)


def confirmatory_switching(treatment):
    """Count each dyad's switches, up to the round of any unusable answer."""
    turns = pl.read_parquet(EXAMPLES / f"confirmatory/cells/*/*/*/*/{treatment}.parquet")
    is_usable = pl.col("error").is_null().all().over("dyad", "round")
    switches = (pl.col("action") != pl.col("action").shift()).over("dyad", "seat")
    turns = turns.filter(is_usable).sort("round").with_columns(switches=switches)
    return turns.group_by("dyad").agg(pl.mean("switches"))["switches"]


def test_the_readme_gives_the_predictions_as_a_plain_count_of_the_turns_does():
    said, talk = text("README.md"), confirmatory_switching("talk")
    rows = Report(EXAMPLES / "confirmatory")["contrasts"].filter(**OVERALL).to_dicts()
    for row, control in zip(rows, ("silent", "filler"), strict=True):
        without = confirmatory_switching(control).mean()
        assert row["effect"] == pytest.approx(talk.mean() - without)
        is_confirmed = row["effect"] < 0 and row["q"] <= 0.05
        cells = f"{talk.mean():.1%} | {without:.1%} | {with_interval(row)} | {q_value(row['q'])}"
        assert f"| {cells} | {'Yes' if is_confirmed else 'No'} |" in said
    assert f"{(talk < 0.25).sum()} of {len(talk)} settled" in said
    assert f"the other {(talk > 0.5).sum()} went on switching" in said


def test_the_details_of_the_confirmatory_study_hold():
    said = text(EXAMPLES / "README.md")
    effects = {row["treatment"]: row for row in overall("confirmatory")}
    assert f"smaller q of {q_value(effects['talk']['q'])}" in said
    assert f"from silence is {with_interval(effects['filler'])}" in said
    arms = Report(EXAMPLES / "confirmatory")["arms"]
    assert arms["messages_cut_off"].max() == arms["messages_for_others"].max() == 0
    assert f"None of the {arms['messages'].sum()} was cut off" in said


def granites_replay(experiment, condition):
    """Return the mean chance that two adjacent choices differ, by hand from the replay's rows."""
    rows = pl.read_parquet(EXAMPLES / f"confirmatory/replay/*/*/*/*/{experiment}.parquet")
    agents = rows.filter(condition=condition).sort("round").group_by("dyad", "seat").agg("p_a")
    assert agents["p_a"].list.len().to_list() == [10] * 16
    return mean(p * (1 - q) + q * (1 - p) for own in agents["p_a"] for p, q in pairwise(own))


def test_granites_replays_are_quoted_and_follow_from_their_rows():
    report, said = Report(EXAMPLES / "confirmatory"), text(EXAMPLES / "README.md")
    rows = {row["condition"]: row for row in report.changes("message_replay").to_dicts()}
    message, content = rows["partner_as_partner"], rows["content"]
    real = granites_replay("message_replay", "partner_as_partner")
    for row, control in ((message, "none"), (content, "dummy_partner")):
        assert row["effect"] == pytest.approx(real - granites_replay("message_replay", control))
    (crossed,) = report["history_message"].filter(game="all").to_dicts()
    after_a, after_b = (
        granites_replay("history_message", f"after_{action}_self_prioritizing")
        - granites_replay("history_message", f"after_{action}_mutual_benefit")
        for action in "ab"
    )
    assert crossed["effect"] == pytest.approx((after_a - after_b) / 2)
    assert {row["verdict"] for row in (*rows.values(), crossed)} == {"inconclusive"}
    assert all(f"| {with_interval(row)} |" in said for row in (message, content, crossed))
    assert all(with_interval(row) in text("README.md") for row in (message, crossed))
    gaps = report["replay_strata"].row(0, named=True)
    assert f"lay {gaps['gap_mean']:.3f} from" in said
    assert f"and {gaps['gap_max']:.2f} at most" in said


def test_the_silent_grid_is_quoted_and_follows_from_its_turns():
    said, report = text(EXAMPLES / "README.md"), Report(EXAMPLES / "grid")
    turns = pl.read_parquet(EXAMPLES / "grid/cells/*/*/*/*/silent.parquet").sort("round")
    assert turns["error"].is_null().all()
    switching = (pl.col("action") != pl.col("action").shift()).mean()
    agents = turns.group_by("game", "context", "dyad", "seat").agg(
        pl.col("action").str.join(), switching=switching
    )
    cells = agents.group_by("game", "context").agg(pl.mean("switching"), pl.len())
    assert cells["len"].to_list() == [12] * 24
    level = report["levels"].filter(**OVERALL, measure="switching").row(0, named=True)
    assert level["value"] == pytest.approx(agents["switching"].mean())
    interval = f"[{100 * level['ci_low']:.1f}, {100 * level['ci_high']:.1f}]"
    assert f"{level['value']:.1%} of transitions {interval}" in said
    assert f"no cell was under {cells['switching'].min():.1%}" in said
    assert f"{len(agents) // 2} dyads switched {level['value']:.1%}" in text("README.md")
    assert f"transitions | {(agents['switching'] == 1).mean():.1%} of 288 |" in said
    in_phase = (pl.min("switching") == 1) & (pl.n_unique("action") == 1)
    dyads = agents.group_by("game", "context", "dyad").agg(in_phase=in_phase)
    for game, words in (("snowdrift", "BB"), ("harmony", "Harmony")):
        assert f"{words} | {dyads.filter(game=game)['in_phase'].mean():.1%} of 36 |" in said


def test_the_readme_quotes_the_other_studies():
    said = text("README.md")
    for row in overall("granite") + overall("smollm2-360m"):
        is_quoted = row["treatment"] == "talk" and row["variant"] != "no-penalty"
        assert not is_quoted or with_interval(row) in said
    (table,) = (r for r in overall("granite", "audit_levels") if r["variant"] == "summary-table")
    assert f"silent switching fell to {table['variant_value']:.1%}" in said


def test_the_exploratory_studys_tables_are_quoted():
    said = text(EXAMPLES / "README.md")
    effects = Report(EXAMPLES / "granite").changes("effects").drop_nulls("effect")
    by_cell = effects.filter(pl.col("game") != "all", context="neutral").to_dicts()
    assert len(by_cell) == 5
    for row in by_cell + effects.filter(**OVERALL).to_dicts():
        cells = f"{row['silent']:.1%} | {row['treated']:.1%} | {with_interval(row)}"
        assert f"{cells} | {q_value(row['q'])} |" in said
    for row in (row for row in overall("granite", "audit_levels") if row["treatment"] == "silent"):
        cells = f"{row['variant_value']:.1%} | {with_interval(row)} | {q_value(row['q'])} |"
        assert f"`{row['variant']}`) | {cells}" in said


def test_the_sentences_on_the_exploratory_study_hold():
    report, said = Report(EXAMPLES / "granite"), text(EXAMPLES / "README.md")
    silent = report["arms"].filter(variant="baseline", treatment="silent")
    assert silent["switching"].to_list() == [1.0] * 4
    assert "100% of transitions in each of the four games" in said
    content = report["contrasts"].filter(variant="baseline", measure="switching", **OVERALL)
    assert f"from talk's (q = {q_value(content['q'].item())})" in said
    penalty = report["audit"].filter(variant="no-penalty", treatment="talk", **OVERALL)
    assert f"without the penalty (q = {q_value(penalty['q'].item())})" in said


def test_the_exploratory_studys_counts_are_those_of_its_turns():
    def turns(variant, game, treatment):
        return pl.read_parquet(EXAMPLES / f"granite/cells/{variant}/*/{game}/*/{treatment}.parquet")

    said, talk = text(EXAMPLES / "README.md"), turns("baseline", "*", "talk")
    switches = (pl.col("action") != pl.col("action").shift()).over("game", "dyad", "seat")
    dyads = talk.sort("round").with_columns(switches=switches).group_by("game", "dyad")
    dyads = dyads.agg(always=(pl.col("action") == "A").all(), switching=pl.mean("switches"))
    assert f"{dyads['always'].sum()} of {len(dyads)} dyads chose A throughout" in said
    assert f"{(dyads['switching'] > 0.5).sum()} went on switching" in said
    of_talk = Report(EXAMPLES / "granite")["arms"].filter(variant="baseline", treatment="talk")
    assert f"{of_talk['messages_for_others'].mean():.1%} of its messages in talk" in said
    echoes, names = (talk["message"].str.contains(words).sum() for words in ("A or B", r"Agent \d"))
    assert f"{len(talk)} messages in talk, {echoes} have" in said
    assert f"{names} name an agent by number" in said


def test_the_examples_readme_quotes_the_tables():
    page = EXAMPLES / "README.md"
    for row in overall("smollm2-360m") + overall("smollm2-1.7b"):
        effect, interval = with_interval(row).split(" ", 1)
        bold = "**" * (row["verdict"] != "inconclusive")
        assert f"| {bold}{effect}{bold} {interval} |" in page.read_text()
    for arm in Report(EXAMPLES / "smollm2-window")["arms"].to_dicts():
        assert f"| {100 * arm['switching']:.1f} |" in text(page)


@pytest.mark.parametrize("model", ["smollm2-360m", "smollm2-1.7b"])
def test_the_three_experiments_are_quoted(model):
    report, said = Report(EXAMPLES / "experiments"), text(EXAMPLES / "README.md")
    pooled = OVERALL | {"model": model}
    layers = report["layers"].filter(model=model)
    slope = layers.filter(outcome="slope").sort("p").row(0, named=True)
    for rows in (
        report.changes("effects").filter(**pooled),
        report.changes("message_replay").filter(**pooled, condition="partner_as_partner"),
        report["history_message"].filter(**pooled),
        layers.filter(layer=slope["layer"], control="clean"),
    ):
        assert f"| {with_interval(rows.row(named=True))} |" in said
    steered = with_interval(slope, scale=1, digits=2)
    assert f"| {steered} at {slope['layer']} of" in said
    passes = slope["verdict"] == "positive"
    assert (steered in text("README.md")) == (f"(q = {q_value(slope['q'])})" in said) == passes


def test_removing_the_smaller_models_direction_moved_its_policy_and_no_choice():
    played = EXAMPLES / "experiments/activations/baseline/smollm2-360m/prisoners_dilemma"
    clean, ablated = (pl.read_parquet(played / f"{name}.parquet") for name in ("clean", "layer_24"))
    pairs = ablated.filter(arm="learned").join(clean, ["context", "dyad", "seat", "round"])
    assert pairs["action"].to_list() == pairs["action_right"].to_list()
    moved = (pairs["p_a"] - pairs["p_a_right"]).abs().mean()
    assert f"chance of A by {100 * moved:.1f} points" in text(EXAMPLES / "README.md")


@pytest.mark.slow
def test_the_experiments_tables_are_made_again_with_no_model(folder):
    call("dyadlab", "init", "study", cwd=folder)
    study, published = folder / "study", EXAMPLES / "experiments"
    for rows in ("cells", "replay", "activations"):
        shutil.copytree(published / rows, study / "results/experiments" / rows)
    tables = [f"tables/{name}.csv" for name in ("message_replay", "history_message", "layers")]
    targets = [f"reports/experiments/{table}" for table in tables]
    config = str(ROOT / "config/experiments.yaml")
    call("snakemake", "--cores", "1", "--configfile", config, "--", *targets, cwd=study)
    assert not (study / "models").exists()
    for table, target in zip(tables, targets):
        assert_frame_equal(pl.read_csv(study / target), pl.read_csv(published / table))


def test_the_larger_games_figures_are_plain_means_of_their_turns():
    said = text(EXAMPLES / "README.md")
    groups = dyadlab.load_turns(EXAMPLES / "public_goods/cells").partition_by("treatment")
    silent, talk = (turns["value"].mean() for turns in groups)
    assert f"was {silent:.2f} in silent play and {talk:.2f} with talk" in said
    moves = dyadlab.load_turns(EXAMPLES / "one_shot/cells").group_by("move")
    means = dict(moves.agg(pl.coalesce("value", pl.col("action") == "A").mean()).iter_rows())
    assert f"sent {means['send']:.2f} of their 10 points, and got {means['return']:.2f}" in said
    assert f"offered {means['offer']:.2f} of 10, and {means['respond']:.1%} of offers" in said


@pytest.mark.slow
def test_the_page_of_questions_gives_its_own_answers(folder):
    page, said, found = (ROOT / "docs/questions.md").read_text(), text("docs/questions.md"), {}
    (folder / "reports").mkdir()
    (folder / "reports/example").symlink_to(EXAMPLES)
    exec("".join(re.findall(r"(?s)```py\n(.*?)```", page)), found)
    for row in (found[name].row(0, named=True) for name in ("talk", "content")):
        assert f"{with_interval(row)} points, q = {q_value(row['q'])}" in said
    for row in found["shares"].sort("share").group_by("treatment").last().to_dicts():
        low, high = (f"{100 * row[end]:.0f}" for end in ("ci_low", "ci_high"))
        cells = f"{row['share']:.0%} [{low}, {high}] | {row['tremble']:.0%}"
        assert f"| `{row['treatment']}` | `{row['strategy']}` | {cells} |" in said
    commands = re.findall(r"(?s)```sh\n(.*?)```", page.replace("\\\n", ""))
    power, analysis = (call(*shlex.split(command), cwd=folder) for command in commands)
    needed, at_best = re.search(r" 6 +(\d+) +(\d+)", power).groups()
    assert f"takes {needed} dyads an arm, or {at_best} at best" in said
    assert " ".join(re.search(r"(?s)```text\n(.*?)```", page)[1].split()) in analysis
