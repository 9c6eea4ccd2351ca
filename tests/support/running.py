"""Running snakemake and dyadlab as a user would."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent
ROOT = Path(__file__).parents[2]
TINY = {
    "study": "s",
    "synthetic": True,
    "models": ["tiny"],
    "games": ["harmony"],
    "contexts": ["neutral"],
    "dyads": 3,
    "rounds": 3,
    "message_tokens": 4,
    "analysis": {"resamples": 200},
    "engine": {"threads": 1, "batch_size": 2, "device": "cpu"},
    "activations": {"dyads": 2, "layers": [2], "random_controls": 1, "strengths": [-1, 1]},
    "define": {"models": {"tiny": {"path": "tiny.gguf", "billions": 0.001}}},
}


def configure(folder, config):
    (folder / "config").mkdir(exist_ok=True)
    (folder / "config/config.yaml").write_text(json.dumps(config))


def start(program, *arguments, cwd, env=None, **options):
    command = [BIN / program, *map(str, arguments)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, cwd=cwd, env=os.environ | (env or {}), **pipes, **options)


def call(program, *arguments, cwd, env=None, fails=False):
    process = start(program, *arguments, cwd=cwd, env=env)
    try:
        output = process.communicate(timeout=900)[0]
    finally:
        process.kill()
    assert bool(process.returncode) == fails, output[-4000:]
    return output


def jobs_in(output):
    """The first table of job counts that snakemake printed, without targets and helpers."""
    table = output.partition("Job stats:")[2].partition("\ntotal")[0]
    counts = {rule: int(count) for rule, count in re.findall(r"(?m)^(\w+) +(\d+)$", table)}
    left_out = ("all", "behaviour", "figures", "run_model", "check_model")
    return {rule: n for rule, n in counts.items() if rule not in left_out}


def numbers_in(report):
    """Every table but those that hold timings."""
    tables = sorted((report / "tables").glob("*.csv"))
    return {path.name: path.read_text() for path in tables if "provenance" not in path.name}


def in_tritons_interpreter(*arguments):
    """Run Python in a process of its own, since Triton chooses its interpreter on import."""
    env = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.check_output([sys.executable, *arguments], env=env)
