"""The adapter against the installed Snakemake. A failure here means that its attributes changed."""

import json
import re

from support.running import ROOT, call

from dyadlab.engines.cgroup import usable_cores

SNAKEFILE = """
import json
from dyadlab.workflow.adapter import SnakemakeRun

run = SnakemakeRun(workflow)
run.use_all_cores_by_default()
run.limit_by_default("gpu_slots", 1)


def no_inputs(_):
    run.leave_reruns_to_stamps()
    return []


rule work:
    input: no_inputs
    output: "out"
    params: config["size"]
    resources: gpu_slots=5
    shell: "echo {resources.gpu_slots} > out"


onstart:
    names = "configfiles overrides is_main is_local cores deploys_conda scheduled_outputs".split()
    names += ["keeps_going", "module_config"]
    seen = {name: getattr(run, name) for name in names}
    seen |= {"targets": [*run.targets], "gpu": [run.asks_for_gpu(r) for r in ("work", "other")]}
    seen |= {"cut_at": sorted(run.cut_at)}
    print("SEEN", json.dumps(seen, default=str))
"""


def test_the_adapter_reads_and_sets_what_it_says(folder):
    (folder / "Snakefile").write_text(SNAKEFILE)
    (folder / "c.yaml").write_text("m: 1")
    options = ["--until", "work", "--omit-from", "other", "--keep-going"]
    options += ["--configfile", "c.yaml", "--set-resources", "work:gpu=1", "--config"]
    output = call("snakemake", "work", *options, "size=1", cwd=folder)  # without --cores
    assert json.loads(re.search("SEEN (.*)", output)[1]) == {
        "configfiles": ["c.yaml"],
        "overrides": {"size": 1},
        "is_main": True,
        "is_local": True,
        "cores": usable_cores(),
        "deploys_conda": False,
        "keeps_going": True,
        "module_config": None,
        "scheduled_outputs": ["out"],
        "targets": ["work"],
        "gpu": [True, False],
        "cut_at": ["other", "work"],
    }
    assert (folder / "out").read_text() == "1\n"
    assert "Nothing to be done" in call("snakemake", "work", *options, "size=2", cwd=folder)


def test_nothing_else_touches_snakemakes_workflow():
    paths = [*ROOT.glob("src/**/*.py"), *ROOT.glob("workflow/rules/*"), ROOT / "workflow/Snakefile"]
    touching = [
        p.name
        for p in paths
        if re.search(r"(?<![\w.])(self\._)?workflow\.(?!default_target|rst)\w", p.read_text())
    ]
    assert touching == ["adapter.py"]
