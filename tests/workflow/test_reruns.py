"""What each kind of change reruns. The model has random weights."""

import os
import re
import shutil
import subprocess

import pytest
from support.running import BIN, ROOT, TINY, call, configure, jobs_in, numbers_in

from dyadlab.results import read_result
from dyadlab.study.sources import merge

pytestmark = pytest.mark.slow
CONFIG = TINY | {"games": ["harmony", "snowdrift"], "stages": ["behaviour", "replay"]}
MODEL_JOBS = {"simulate", "rescore", "fetch_model", "prepare_model"}
TALK = "results/s/cells/baseline/tiny/harmony/neutral/talk.parquet"


def snakemake(folder, *arguments):
    """With the folder's own copy of the code, so that a test can edit it."""
    return jobs_in(
        call("snakemake", *arguments, cwd=folder, env={"PYTHONPATH": str(folder / "src")})
    )


def model_jobs(folder, *arguments):
    return {rule: n for rule, n in snakemake(folder, *arguments).items() if rule in MODEL_JOBS}


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


@pytest.fixture(scope="module")
def finished(tmp_path_factory, tiny):
    folder = tmp_path_factory.mktemp("reruns") / "study"
    for part in ("src", "resources", "workflow", "config"):
        shutil.copytree(ROOT / part, folder / part)
    shutil.copy(ROOT / "Snakefile", folder)
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    configure(folder, CONFIG)
    snakemake(folder)
    return shutil.copytree(folder, folder.with_name("finished"), symlinks=True)


@pytest.fixture
def study(finished):
    shutil.rmtree(finished.with_name("study"))
    return shutil.copytree(finished, finished.with_name("study"), symlinks=True)


def test_a_deleted_figure_reruns_itself_and_edited_code_its_stages_figures(study):
    (study / "reports/s/figures/raster.png").unlink()
    edit(study / "src/dyadlab/reporting/sections/replay/figures.py", "Mutual-", "Shared-")
    figures = ["raster", "replay_conditions", "replay_components", "history_message"]
    expected = [f"figure_{name}" for name in (*figures, "replay_rounds")]
    assert snakemake(study, "-n") == dict.fromkeys([*expected, "report"], 1)


@pytest.mark.parametrize("change", ["analysis={resamples: 300}", "analysis={alpha: 0.1}"])
def test_statistical_settings_rerun_statistics_and_figures(study, change):
    jobs = snakemake(study, "-n", "--config", change)
    assert {"analyze_behaviour", "analyze_replay", "figure_heatmap", "report"} <= jobs.keys()
    assert not MODEL_JOBS & jobs.keys()


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"games": ["harmony", "snowdrift", "stag_hunt"]}, {"simulate": 2, "rescore": 2}),
        ({"contexts": ["neutral", "team"]}, {"simulate": 4, "rescore": 4}),
        ({"variants": ["no-penalty"]}, {"simulate": 4}),
        (
            {"models": ["tiny", "smollm2-135m"]},
            {"simulate": 4, "rescore": 4, "fetch_model": 1, "prepare_model": 1},
        ),
    ],
)
def test_an_addition_runs_only_its_own_cells(study, change, expected):
    configure(study, CONFIG | change)
    assert model_jobs(study, "-n") == expected


def test_payoffs_and_wording_rerun_the_cells_that_use_them(study):
    edit(study / "resources/contexts.yaml", "a friend", "an old friend")
    edit(study / "resources/games.yaml", "AA: 5, AB: 1", "AA: 6, AB: 1")
    assert model_jobs(study, "-n") == {"simulate": 2, "rescore": 2}
    edit(study / "resources/contexts.yaml", "series of", "number of")
    assert model_jobs(study, "-n") == {"simulate": 4, "rescore": 4}


def test_comments_threads_batch_size_and_touch_rerun_nothing(study):
    edit(study / "src/dyadlab/engines/local/engine.py", "\nfrom ", "\n# A comment.\nfrom ")
    configure(study, merge(CONFIG, {"engine": {"threads": 2, "batch_size": 1}}))
    for path in [study / "tiny.gguf", *study.glob("models/*/*")]:
        os.utime(path)
        os.utime(path, follow_symlinks=False)
    assert snakemake(study, "-n") == {}


def test_more_dyads_keep_the_finished_ones(study):
    before, made = read_result(study / TALK)
    snakemake(study, TALK, "--config", "dyads=4")
    after, remade = read_result(study / TALK)
    assert after.head(len(before)).equals(before)
    assert remade["blocks"][:-1] == made["blocks"]
    assert after["dyad"].max() == 3


def test_changing_a_slip_back_finds_the_finished_dyads(study):
    made = read_result(study / TALK)[1]
    snakemake(study, TALK, "--config", "rounds=2")
    assert read_result(study / TALK)[0]["round"].max() == 2
    snakemake(study, TALK)
    assert read_result(study / TALK)[1] == made
    assert model_jobs(study, "-n") == {}


def test_copied_results_rebuild_figures_without_weights_or_history(study, finished):
    for part in ("models", ".snakemake", "reports", "results"):
        shutil.rmtree(study / part)
    (study / "tiny.gguf").unlink()
    shutil.copytree(finished / "results", study / "results", copy_function=shutil.copy)
    assert model_jobs(study, "-n", "--config", "seed=1")["simulate"] == 4
    assert (
        model_jobs(study, "-n", "figures", "--config", "stages=[behaviour,replay,activations]")
        == {}
    )
    more = model_jobs(study, "-n", "--config", "replay={dyads: 2}")
    assert more == {"fetch_model": 1, "prepare_model": 1, "rescore": 4}  # 2 games × 2
    assert model_jobs(study) == {}
    assert numbers_in(study / "reports/s") == numbers_in(finished / "reports/s")


@pytest.mark.parametrize(
    ("file", "old", "new", "job"),
    [
        ("resources/published.csv", "63.77", "63.78", "report"),
        ("src/dyadlab/workflow/reports.py", "NOTICE =", "NOTICE  =", "analyze_replay"),
        ("src/dyadlab/reporting/wording.py", "POOLED =", "POOLED  =", "analyze_behaviour"),
        ("reports/s/tables/effects.csv", "0.", "1.", "analyze_behaviour"),
    ],
)
def test_an_edit_to_whatever_a_report_is_made_from_reruns_it(study, file, old, new, job):
    age = (study / file).stat().st_mtime_ns
    edit(study / file, old, new)
    os.utime(study / file, ns=(age, age))  # its age plays no part
    assert job in snakemake(study, "-n")


def test_a_new_alpha_counts_whatever_the_triggers_and_after_a_touch(study):
    change = "--config", "analysis={alpha: 0.1}"
    snakemake(study, "--touch", *change)
    assert "analyze_behaviour" in snakemake(study, "-n", "--rerun-triggers", "mtime", *change)


def test_new_commands_in_the_rules_rerun_no_model(study):
    edit(study / "workflow/rules/behaviour.smk", " 2>&1", "  2>&1")
    assert snakemake(study, "-n") == {}


def test_without_the_store_more_dyads_still_keep_the_finished_ones(study):
    before, made = read_result(study / TALK)
    shutil.rmtree(study / "results/store")
    snakemake(study, TALK, "--config", "dyads=4")
    after, remade = read_result(study / TALK)
    assert after.head(len(before)).equals(before)
    assert remade["blocks"][:-1] == made["blocks"]


def test_a_damaged_cell_is_named_and_rebuilt(study):
    whole = (study / TALK).read_bytes()
    (study / TALK).write_bytes(whole[:99] + bytes([whole[99] ^ 1]) + whole[100:])
    assert "is damaged" in call("dyadlab", "show", TALK, cwd=study, fails=True)
    assert f"{TALK} is damaged, and will be rebuilt" in call("snakemake", TALK, cwd=study)
    assert (study / TALK).read_bytes() == whole


def test_a_moved_study_goes_on_with_its_own_weights(study):
    moved = study.rename(study.with_name("moved"))
    try:
        assert snakemake(moved, "-n") == {}
        snakemake(moved, TALK, "--config", "dyads=4")
        assert next(moved.glob("models/*/weights.gguf")).resolve() == moved / "tiny.gguf"
    finally:
        moved.rename(study)


def test_a_printed_command_can_be_pasted_into_a_shell(study):
    printed = call("snakemake", TALK, "-n", "-p", "--config", "rounds=2", cwd=study)
    assert printed.startswith("Study 's', from config/config.yaml and --config.")
    (command,) = re.findall(r"Shell command: (.*dyadlab job run.*)", printed)
    subprocess.run(command, shell=True, cwd=study, check=True)
    assert read_result(study / TALK)[0]["round"].max() == 2


@pytest.mark.parametrize(
    "locked", ["reports/s/figures", "results/s/cells/baseline/tiny/harmony/neutral"]
)
def test_a_read_only_folder_is_named_and_nothing_is_lost(study, locked):
    before = (study / TALK).read_bytes()
    (study / locked).chmod(0o555)
    as_user = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    command = [*as_user, BIN / "snakemake", "--config", "dyads=4"]
    output = subprocess.run(command, cwd=study, capture_output=True, text=True).stderr
    (study / locked).chmod(0o755)
    assert f"Error: Can't write in {locked}. Make it writable" in output
    assert "Traceback" not in output
    assert (study / TALK).read_bytes() == before
