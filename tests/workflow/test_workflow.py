"""The real workflow, on SmolLM2-135M-Instruct."""

import re
import shlex
import socket

import polars as pl
import pytest
from support.engines import Fresh, engine_for, played_requests
from support.running import ROOT, call, configure, jobs_in

import dyadlab
from dyadlab.engines.base import softmax
from dyadlab.engines.llamacpp.library import quantize
from dyadlab.engines.memory import Machine
from dyadlab.experiments.simulate import dyads_of
from dyadlab.models.opening import transformers_engine
from dyadlab.results import read_result
from dyadlab.stages import FIGURES
from dyadlab.study.cell import Cell
from dyadlab.study.config import Settings

pytestmark = pytest.mark.slow
CONFIG = {
    "models": ["smollm2-135m"],
    "games": ["prisoners_dilemma"],
    "contexts": ["neutral"],
    "variants": ["ollama-sampler"],
    "dyads": 2,
    "rounds": 2,
    "message_tokens": 6,
    "engine": {"threads": 1},
    "activations": {"dyads": 2, "layers": [20], "random_controls": 1, "strengths": [-1, 1]},
}
TALK = "results/demo/cells/baseline/smollm2-135m/prisoners_dilemma/neutral/talk.parquet"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a study's folder")
    call("dyadlab", "init", folder, cwd=folder)
    configure(folder, CONFIG)
    assert "Open reports/demo/index.html" in call("snakemake", cwd=folder)
    return folder


def test_one_command_makes_every_figure_and_a_second_does_nothing(study):
    figures = {path.name for path in (study / "reports/demo/figures").iterdir()}
    unasked = {"contrasts", "dose_response", "tournament", "plane", "beliefs"}
    names = FIGURES.keys() - unasked - {"action_rounds", "spread"}  # those are of larger games
    assert figures == {f"{name}.{kind}" for name in names for kind in ("png", "pdf", "svg")}
    assert "Nothing to be done" in call("snakemake", cwd=study)


def test_on_one_machine_one_job_plays_every_ablation_arm(study):
    logs = study / "results/demo/logs"
    (of_model,) = logs.glob("models/*/activations-*.log")
    assert "4 arm(s) of the ablation: 8 of 8 dyads to do" in of_model.read_text()
    for arm in ("clean", "layer_20"):
        assert "to do" not in next(logs.glob(f"activations/*/*/*/{arm}.log")).read_text()


def test_a_cell_has_the_promised_columns_and_provenance(study):
    turns, metadata = read_result(study / TALK)
    promised = (
        "variant model game context treatment dyad seat round player presentation action payoff "
        "message message_seen reply truncated error logit_a logit_b p_a label_mass p_a_sampled "
        "in_penalty_window prompt_hash"
    )
    assert set(promised.split()) <= set(turns.columns)
    assert len(turns) == 8
    assert turns.filter(round=2)["label_mass"].min() > 0.5
    assert metadata["format_version"] == 2
    assert metadata["weights"]["smollm2-135m"]["revision"].startswith("12fd25f7")
    (block,) = metadata["blocks"]
    assert (block["batch_size"], block["engines"]["smollm2-135m"]["threads"]) == (2, 1)


def test_at_32_bits_both_engines_agree_with_a_fresh_evaluation(study, tmp_path):
    turns, metadata = read_result(study / TALK)
    requests = list(played_requests(Cell.model_validate(metadata["cell"]), dyads_of(turns)[0]))
    quantize(next(study.glob("models/*/weights.gguf")), weights := tmp_path / "f32.gguf", "F32", 1)
    engines = [engine_for(weights), transformers_engine("smol", weights, Settings(), Machine())]
    fresh = Fresh(weights, engines[0].format)
    expected = [softmax(fresh.logits(fresh.tokens(r.chat))[fresh.labels()])[0] for r in requests]
    for engine in engines:
        scores = engine.score(requests[:2]) + engine.score(requests[2:])
        assert [softmax(score.logits)[0] for score in scores] == pytest.approx(expected, abs=0.01)


def test_the_api_and_analyze_give_the_workflows_numbers(study):
    keys, numbers = (
        ["variant", "model", "game", "context"],
        ["effect", "ci_low", "ci_high", "p", "q"],
    )
    tabled = pl.read_csv(study / "reports/demo/tables/effects.csv").sort(keys).select(numbers)
    computed = dyadlab.compute_effects(dyadlab.load_turns(study / "results/demo")).sort(keys)
    assert computed.select(numbers).to_numpy() == pytest.approx(tabled.to_numpy(), abs=1e-11)
    assert dyadlab.draw_figure("heatmap", study / "reports/demo").axes


def test_prompt_prints_the_played_tokens_and_show_the_dialogue(study):
    turn = read_result(study / TALK)[0].filter(dyad=1, seat=1, round=2).row(0, named=True)
    raw = call("dyadlab", "prompt", "--dyad", 1, "--seat", 1, "--raw", cwd=study)
    assert raw.endswith(
        f'says: "{turn["message_seen"]}"\nChoose A or B.<|im_end|>\n<|im_start|>assistant\n'
    )
    assert f'Agent 2: "{turn["message"]}"' in call("dyadlab", "show", "--dyad", 1, cwd=study)


def test_the_quick_commands_of_the_docs_run(study):
    """Those in blocks marked `sh quick`, and all Python."""
    pages = "\n".join(path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    blocks = "".join(re.findall(r"(?s)```sh quick\n(.*?)```", pages))
    commands = [
        shlex.split(line, comments=True) for line in blocks.replace("\\\n", "").splitlines()
    ]
    assert len(commands) >= 6
    for command in commands:
        call(*command, cwd=study)
    for code in re.findall(r"(?s)```python\n(.*?)```", pages):
        call("python", "-c", code, cwd=study)


def test_snakemakes_own_report_works(study):
    call("snakemake", "--report", "report.html", cwd=study)
    assert "The effect in every cell" in (study / "report.html").read_text()


def test_the_paper_plans_192_cells_without_a_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as trap:
        trap.setblocking(False)
        address = f"http://127.0.0.1:{trap.getsockname()[1]}"
        proxies = dict.fromkeys(["HF_ENDPOINT", "https_proxy", "http_proxy"], address)
        arguments = [
            "--directory",
            tmp_path,
            "--configfile",
            ROOT / "config/paper.yaml",
            "-n",
            "behaviour",
        ]
        assert jobs_in(call("snakemake", *arguments, cwd=ROOT, env=proxies))["simulate"] == 192
        with pytest.raises(BlockingIOError):
            trap.accept()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            ["--config", "games=[harmoney]"],
            "--config: games: unknown game 'harmoney'. Did you mean 'harmony'?",
        ),
        (["replay", "--config", "treatments=[silent]"], "`replay` works on `talk` dyads"),
    ],
)
def test_a_mistake_stops_snakemake_with_a_short_message(tmp_path, arguments, message):
    output = call("snakemake", "--directory", tmp_path, "-n", *arguments, cwd=ROOT, fails=True)
    assert message in output
    assert "Traceback" not in output


def test_a_study_without_talk_skips_replay(tmp_path):
    arguments = [
        "--directory",
        tmp_path,
        "-n",
        "--config",
        "treatments=[silent]",
        "dyads=8",
        "games=[harmony]",
    ]
    jobs = jobs_in(call("snakemake", *arguments, cwd=ROOT))
    assert jobs["simulate"] == 2
    assert not {"rescore", "capture"} & jobs.keys()
