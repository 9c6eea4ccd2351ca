"""The workflow as a module of someone else's, and the schema of its config. Weights are random."""

import json
import shutil

import jsonschema
import pytest
import yaml
from support.running import ROOT, TINY, call, jobs_in

from dyadlab.study.schema import schema_text

SCHEMA = ROOT / "workflow/schemas/config.schema.yaml"
MODULE = """
configfile: "theirs.yaml"

module dyadlab:
    snakefile: "{root}/workflow/Snakefile"
    config: config["games"]
    {more}

use rule * from dyadlab {renaming}
"""


def deploy(folder, tiny, renaming="", more="", **changes):
    shutil.copy(tiny["qwen"], folder / "tiny.gguf")
    config = TINY | {"stages": ["behaviour", "replay"], "study": "theirs"} | changes
    (folder / "theirs.yaml").write_text(json.dumps({"games": config, "unrelated": 1}))
    (folder / "Snakefile").write_text(MODULE.format(root=ROOT, renaming=renaming, more=more))


@pytest.mark.slow
@pytest.mark.parametrize(("renaming", "target"), [("", []), ("as games_*", ["games_all"])])
def test_a_module_plans_the_study_that_it_is_handed(folder, tiny, renaming, target):
    deploy(folder, tiny, renaming, contexts=["neutral", "team"])
    counts = jobs_in(call("snakemake", "-n", *target, cwd=folder))
    prefix = "games_" if renaming else ""
    assert (counts[f"{prefix}simulate"], counts[f"{prefix}rescore"]) == (4, 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dyad": 3}, "the module's config: unknown key 'dyad'"),
        ({"more": 'prefix: "elsewhere"'}, "takes no `prefix`"),
    ],
)
def test_a_modules_mistakes_are_named(folder, tiny, options, message):
    deploy(folder, tiny, **options)
    assert message in call("snakemake", "-n", cwd=folder, fails=True)


@pytest.mark.slow
def test_a_module_plays_and_has_its_hooks(folder, tiny):
    deploy(folder, tiny, "as games_*")
    output = call("snakemake", "games_analyze_behaviour", cwd=folder)
    assert (folder / "reports/theirs/tables/effects.csv").exists()
    assert not (folder / "results/theirs/replay").exists()
    assert "Play and replay will use llama.cpp on the CPU" in output
    assert "results/theirs. `snakemake report` makes the page" in output


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "shown"),
    [
        ("--dag", "run_model"),
        ("--rulegraph", "run_model"),
        ("--summary", "talk.parquet"),
    ],
)
def test_snakemake_can_describe_a_study_before_it_is_played(folder, tiny, option, shown):
    """The workflow catalog draws the rule graph."""
    deploy(folder, tiny, stages=["behaviour", "replay", "activations"])
    assert shown in call("snakemake", option, cwd=folder)


def problems(config):
    validator = jsonschema.Draft202012Validator(yaml.safe_load(SCHEMA.read_text()))
    return [error.message for error in validator.iter_errors(config)]


def test_the_schema_is_that_of_todays_config():
    assert SCHEMA.read_text() == schema_text(), f"Run `python -m dyadlab.study.schema > {SCHEMA}`."


@pytest.mark.parametrize("path", sorted(ROOT.glob("config/*.yaml")), ids=lambda path: path.name)
def test_every_shipped_config_fits_the_schema(path):
    assert not problems(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("config", "is_valid"),
    [
        ({"games": "harmony", "contexts": "all", "memory": "all", "variants": "none"}, True),
        ({"labels": [1, 2], "sweep": {"sampler": {"temperature": [0.3, 1.2]}}}, True),
        ({"labels": {"stag_hunt": ["Stag", "Hare"]}, "contrasts": {"levels": ["a", "b"]}}, True),
        ({"dyad": 3}, False),
        ({"dyads": 0}, False),
        ({"dyads": "many"}, False),
        ({"noise": 0.6}, False),
        ({"engine": {"backend": "vllm"}}, False),
        ({"sampler": {"temprature": 1}}, False),
    ],
)
def test_the_schema_takes_the_short_forms_and_refuses_mistakes(config, is_valid):
    assert (not problems(config)) == is_valid
