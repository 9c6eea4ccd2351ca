"""Experiment 3 from end to end, on a tiny model with a direction planted in layer 2."""

import contextlib
import shutil

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from safetensors.numpy import load_file
from support.studies import make_study, with_local_model
from support.tiny_models import HEAD, random_weights, vocabulary, write_model

from dyadlab.analysis.report import Report
from dyadlab.engines.memory import Machine
from dyadlab.errors import DyadlabError
from dyadlab.experiments.directions import load_direction
from dyadlab.experiments.runner import Runner
from dyadlab.experiments.store import STORE
from dyadlab.models.fetch import fetch
from dyadlab.models.locations import local_models
from dyadlab.models.prepare import prepare
from dyadlab.reporting.page import write_page
from dyadlab.reporting.plotting.drawing import save
from dyadlab.stages import ACTIVATIONS, BEHAVIOUR, REPLAY, stages_of
from dyadlab.stages.activation_jobs import ActivationJobs
from dyadlab.stages.group import run_group
from dyadlab.workflow.reports import analyze_stage

CONSTANT, MARKED, SIGN, PLANTED = range(4)  # axes of the residual stream


def planted_weights():
    """Says "together", and plays A as far as the words it has seen are that and not "alone"."""
    tokens, rng = vocabulary("qwen")[0], np.random.default_rng(0)
    weights = {
        name: values * (1 if "norm" in name else 0.01)
        for name, values in random_weights("qwen").items()
    }
    embedding, output = weights["token_embd.weight"], weights["output.weight"]
    embedding[:] = rng.normal(0, 0.02, embedding.shape)
    embedding[:, CONSTANT] = 16
    for word, sign in {"together": 1, "alone": -1}.items():
        embedding[tokens.index(word), [MARKED, SIGN]] = 2, 2 * sign
    # Block 1 leaves a faint trace of the prompt, far from the planted axis.
    for name in ("attn_v", "attn_output"):
        weights[f"blk.0.{name}.weight"] *= 30
    weights["blk.0.attn_v.weight"][:, CONSTANT] = weights["blk.0.attn_output.weight"][:4] = 0
    # Block 2 attends to the marked words, through the pair of a head that rotates slowest.
    weights["blk.1.attn_q.weight"][HEAD // 2 - 1, CONSTANT] = 1
    weights["blk.1.attn_k.weight"][HEAD // 2 - 1, MARKED] = 6
    weights["blk.1.attn_v.weight"][0, SIGN] = 1
    weights["blk.1.attn_output.weight"][PLANTED, 0] = 1
    output[tokens.index("together"), CONSTANT] = 3
    output[[tokens.index("A"), tokens.index("B")]] = 0
    output[[tokens.index("A"), tokens.index("B")], PLANTED] = 2, -2
    return weights


def run(path, pair=("together", "alone"), **changes):
    define = {"message_pairs": {"p": dict(zip(("mutual_benefit", "self_prioritizing"), pair))}}
    config = with_local_model(
        path,
        define=define,
        treatments="talk",
        contexts=["neutral", "team", "social"],
        dyads=4,
        message_tokens=1,
        synthetic=True,
    )
    config |= {
        "replay": {"message_pairs": "p"},
        "activations": {"dyads": 4, "layers": [1, 2], "random_controls": 2},
    }
    plan = make_study(**(config | changes))
    for files in local_models(plan):
        fetch(files)
        prepare(files)
    for job in (job for stage in (BEHAVIOUR, ACTIVATIONS) for job in stage.jobs(plan)):
        job.run(plan.config.engine)
    analyze_stage(plan, ACTIVATIONS)
    return plan, Report(plan.report.absolute())


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(
        tmp_path_factory.mktemp("planted") / "planted.gguf", weights=planted_weights()
    )


@pytest.fixture(scope="module")
def finished(model):
    with contextlib.chdir(model.parent):
        return run(model)


@pytest.fixture
def study(finished, model, monkeypatch):
    monkeypatch.chdir(model.parent)
    return finished[0], ActivationJobs.of(finished[0])[0], finished[1]


def test_the_direction_is_found_in_its_layer(study):
    plan, run, _ = study
    before, planted = load_file(run.directions.result.path)["directions"][:2]
    assert planted[PLANTED] > 0.99 * np.linalg.norm(planted) > 50 * np.linalg.norm(before)
    assert (
        run.directions.result.metadata()["weights"]
        == next(BEHAVIOUR.results(plan)).metadata()["weights"]
    )


def test_steering_along_it_moves_the_margin_and_a_random_direction_does_not(study):
    first, second = study[2]["layers"].filter(outcome="slope").to_dicts()
    assert second["verdict"] == "positive"
    assert second["learned"] > 5 * abs(second["reference"])
    assert second["learned"] > 50 * abs(first["learned"])


def test_removing_it_raises_switching_and_the_controls_do_not(study):
    switching = study[2]["layers"].filter(outcome="switching")
    assert switching.filter(layer=2)["verdict"].to_list() == ["positive"] * 3
    assert switching.filter(layer=2)["effect"].min() > 0.25
    assert switching.filter(layer=1)["verdict"].to_list() == ["inconclusive"] * 3
    assert set(study[2]["ablation_arms"].filter(arm="random")["verdict"]) == {"inconclusive"}
    assert set(study[2]["ablation_transcripts"]["layer"]) == {2}
    assert study[2]["engine_agreement"]["gap_max"].item() < 0.01


def test_no_decision_both_builds_and_tests_the_direction(study):
    run = study[1]
    keys = ["context", "dyad", "seat", "round"]
    built = run.capture.result.read()[0].explode("decisions").unnest("decisions")
    building, testing = (
        set(rows.select(keys).rows()) for rows in (built, run.steer.result.read()[0])
    )
    assert not building & testing
    assert len(building) == len(testing) == 3 * 4 * 2 * 4 / 2


def test_a_group_plays_the_arms_of_all_layers_together(study, tmp_path, monkeypatch):
    plan, group, _ = study
    jobs = [*map(group.ablate, group.layers), group.play_clean]
    alone = [job.result.read()[0] for job in jobs]
    shutil.copytree(".", tmp_path / "copy", symlinks=True, ignore=shutil.ignore_patterns("store"))
    monkeypatch.chdir(tmp_path / "copy")
    jobs[0].result.path.unlink()
    run_group(jobs, plan.config.engine, Machine(), gpu=False)
    assert len(list(STORE.iterdir())) == 4  # current results are left alone, stored or not

    shutil.rmtree(STORE)
    for job in jobs:
        job.result.path.unlink()
    run_group(jobs, plan.config.engine, Machine(), gpu=False)
    # One dyad of all nine arms is in a batch.
    assert {block["batch_size"] for job in jobs for block in job.result.read()[1]["blocks"]} == {9}
    monkeypatch.delattr(Runner, "open")
    for job, rows in zip(jobs, alone):
        job.run(plan.config.engine)
        assert_frame_equal(job.result.read()[0], rows, abs_tol=1e-4)
    assert len(list(STORE.iterdir())) == 1 + 2 * 4


def test_only_experiment_3_reads_a_models_safetensors(model, folder):
    """Play on either backend must use the GGUF, which the cell's digest names."""
    (folder / "other").mkdir()
    config = with_local_model(model, contexts="neutral", treatments="talk", dyads=2, rounds=2)
    config["define"]["models"]["tiny"]["safetensors"] = "other"
    plan = make_study(**config, synthetic=True, engine={"backend": "torch"})
    for files in local_models(plan):
        fetch(files)
        prepare(files)
    for job in (*BEHAVIOUR.jobs(plan), *REPLAY.jobs(plan)):
        job.run(plan.config.engine)
    with pytest.raises(DyadlabError, match="Transformers can't load other"):
        ActivationJobs.of(plan)[0].capture.run(plan.config.engine)


def test_the_estimate_finds_each_jobs_stored_dyads(study):
    jobs = [job for job in study[1] if job.engine]
    assert [(job.cost.tokens > 0, job.remaining_cost().tokens_left) for job in jobs] == [
        (True, 0)
    ] * 5


def test_a_layer_beyond_the_model_is_refused(study):
    with pytest.raises(DyadlabError, match="Layer 9 is beyond tiny, which has 4"):
        load_direction(study[1].directions.result, 9)


def test_a_direction_of_zero_length_is_refused(model, folder):
    with pytest.raises(DyadlabError, match="has zero length"):
        run(model, pair=("alone", "alone"), contexts="neutral", rounds=2)


@pytest.mark.slow
def test_one_context_is_tested_among_random_directions_on_a_variant_too(model, folder):
    chosen = {"dyads": 2, "layers": 2, "random_controls": 1, "variants": "vs-liar"}
    report = run(model, contexts="neutral", rounds=3, variants="vs-liar", activations=chosen)[1]
    slope = report["layers"].filter(outcome="slope", variant="vs-liar")
    assert slope.select(pl.col("ci_low") > 0, "n", "verdict").row(0) == (True, 1, "positive")
    assert "nan" not in (report.folder / "tables/layers.csv").read_text().lower()


@pytest.mark.slow
def test_directions_from_fewer_dyads_of_the_same_block_are_stale(model, folder):
    small = {"contexts": "neutral", "rounds": 2, "activations": {"dyads": 4, "layers": 2}}
    many = run(model, **small)[0]
    run(model, dyads=2, **small)
    (group,) = ActivationJobs.of(many)
    for job in (*BEHAVIOUR.jobs(many), group.capture):
        job.run(many.config.engine)
    assert not group.directions.result.is_current()


@pytest.mark.slow
def test_a_study_whose_dyads_all_fail_still_ends_in_a_page(model, folder):
    failing = {"decoding": "free", "treatments": ["silent", "talk"], "variants": "no-penalty"}
    plan, report = run(model, contexts="neutral", rounds=2, **failing)  # it answers "together"
    for job in REPLAY.jobs(plan):
        job.run(plan.config.engine)
    for stage in stages_of(plan):
        analyze_stage(plan, stage)
        for name in stage.figures:
            save(stage, name, report)
    write_page(report, stages_of(plan))
    for table in ("effects", "message_replay", "history_message", "audit"):
        assert set(report[table]["verdict"]) == {"no_data"}
    page = (report.folder / "index.html").read_text()
    assert "no complete talk dyad to take activations" in page
    assert "figure-steering" not in page
