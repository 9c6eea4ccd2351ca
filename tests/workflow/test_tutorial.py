"""The tutorial's commands run as they are written, with a tiny model in place of the real one."""

import json
import re
import shlex

import polars as pl
import pytest
from support.running import ROOT, call
from typer.testing import CliRunner

from dyadlab.cli import app

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
ONE_THREAD = "engine: {threads: 1}\n"  # a tiny model is slower on several
pytestmark = pytest.mark.slow


def test_the_tutorial_leads_from_an_empty_folder_to_a_verified_planned_result(
    folder, tiny, monkeypatch
):
    model = {"path": str(tiny["qwen"]), "billions": 0.001}
    said = ""
    for language, block in re.findall(r"(?s)```(sh|yaml)\n(.*?)```", TUTORIAL):
        if language == "yaml":
            (folder / block.partition("\n")[0].removeprefix("# ")).write_text(block + ONE_THREAD)
            (folder / "resources/models.yaml").write_text(json.dumps({"smollm2-360m": model}))
            continue
        for program, *arguments in map(shlex.split, block.replace("\\\n", "").splitlines()):
            if program == "cd":
                monkeypatch.chdir(folder := folder / arguments[0])
            elif program == "dyadlab":  # in this process, since each start takes seconds
                result = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert result.exit_code == 0, result.output
                said += result.output
            else:
                said += call(program, *arguments, cwd=folder)

    # All that it quotes, but for the choices, which are the real model's.
    for quoted in re.findall(r"(?s)```text\n(.*?)\n```", TUTORIAL):
        assert quoted in said or "P(A)" in quoted
    assert "tables match those rebuilt" in said
    report = folder / "reports/framing"
    for name in re.findall(r"`((?:reports|plans)/\S*)`", TUTORIAL):
        assert (folder / name).exists()
    for name in re.findall(r"(?m)^\| `(\S+\.\w+)` \|", TUTORIAL):
        assert (report / name).exists()
    contrasts = pl.read_csv(report / "tables/contrasts.csv")
    assert set(contrasts.select("status", "n").rows()) == {("planned", 92)}
    assert "without departures" in (report / "index.html").read_text()
