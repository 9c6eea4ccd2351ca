"""What the SLURM profile asks for, and the conda route of the docs."""

import os
import re
import shutil
import site
import subprocess
from types import SimpleNamespace

import pytest
from snakemake_executor_plugin_slurm.utils import set_gres_string
from support.running import ROOT, TINY, call, configure

from dyadlab.results import read_result


class Resources(dict):
    __getattr__ = dict.get


@pytest.mark.slow
def test_with_a_gpu_model_set_a_served_model_still_asks_for_none(folder):
    call("dyadlab", "init", folder, cwd=folder)
    profile = folder / "workflow/profiles/slurm/config.yaml"
    profile.write_text(re.sub(r"# (gpu_model|slurm_partition)", r"\1", profile.read_text()))
    served = {"url": "http://127.0.0.1:1/v1", "served_as": "x", "server": "vllm"}
    models = {"models": ["smollm2-135m", "far"], "define": {"models": {"far": served}}}
    configure(folder, TINY | models | {"treatments": "silent", "engine": {}})
    output = call("snakemake", "-n", "behaviour", "--profile", profile.parent, cwd=folder)
    asked = {}
    for model, listed in re.findall(
        r"(?s)rule simulate:.*?model=([\w-]+).*?resources: ([^\n]*)", output
    ):
        given = Resources(pair.split("=") for pair in listed.split(", "))
        job = SimpleNamespace(resources=Resources(given, gpu=int(given.gpu)))
        asked[model] = set_gres_string(job), given.slurm_partition
    assert asked == {"smollm2-135m": (" --gpus=h100:1", "gpu"), "far": ("", "cpu")}


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("micromamba"), reason="no micromamba on PATH")
def test_a_study_runs_in_the_conda_environment(folder, tiny):
    environment, study = folder / "env", folder / "study"
    create = ["micromamba", "create", "--yes", "--quiet", "--prefix", environment]
    subprocess.run([*create, "--file", ROOT / "envs/cpu.yaml"], check=True)
    inside = ["micromamba", "run", "--prefix", environment]
    install = ["pip", "install", "--quiet", "--no-deps", "-c", "envs/constraints.txt", "."]
    subprocess.run([*inside, *install], cwd=ROOT, check=True)
    # Borrowing the dependencies spares compiling llama.cpp a second time.
    packages = environment / "lib/python3.11/site-packages"
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    subprocess.run([*inside, "dyadlab", "init", study], check=True)
    shutil.copy(tiny["qwen"], study / "tiny.gguf")
    configure(study, TINY)
    cell = "results/s/cells/baseline/tiny/harmony/neutral/talk.parquet"
    output = subprocess.check_output(
        [*inside, "python", "-m", "snakemake", "-p", cell],
        cwd=study,
        text=True,
        stderr=subprocess.STDOUT,
        # The borrowed llama.cpp would load the system's older libstdc++; one built here would not.
        env=os.environ | {"LD_LIBRARY_PATH": str(environment / "lib")},
    )
    assert f"Shell command: {environment}/bin/python -m dyadlab job run" in output
    assert len(read_result(study / cell)[0]) == 18
    assert os.access(environment / "bin/c++", os.X_OK)
