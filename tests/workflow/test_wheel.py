"""The built wheel, installed in a clean folder outside the checkout."""

import shutil
import site
import subprocess
import venv

import pytest
from support.running import ROOT, TINY, call, configure

pytestmark = pytest.mark.slow


def test_a_study_runs_from_the_installed_wheel(tmp_path, tiny):
    call("python", "-m", "build", "--wheel", "--outdir", tmp_path, ROOT, cwd=tmp_path)
    venv.create(tmp_path / "env", with_pip=True)
    programs, (packages,) = tmp_path / "env/bin", (tmp_path / "env").glob("lib/*/site-packages")
    install = [programs / "pip", "install", "--no-deps", *tmp_path.glob("*.whl")]
    subprocess.run(install, check=True, capture_output=True)
    # Borrowing the dependencies spares gigabytes. A path added this way brings no editable install.
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])
    where = call(
        programs / "python", "-c", "from dyadlab.files import BUNDLED; print(BUNDLED)", cwd=tmp_path
    )
    assert where.startswith(str(packages))

    study = tmp_path / "study"
    call(programs / "dyadlab", "init", study, cwd=tmp_path)
    shutil.copy(tiny["falcon"], study / "tiny.gguf")
    configure(study, TINY)
    assert "The study 's' is valid" in call(programs / "dyadlab", "check", cwd=study)
    call(programs / "python", "-m", "snakemake", cwd=study)
    assert "removing the direction in Tiny" in (study / "reports/s/index.html").read_text()
    assert "exists, and nothing was written" in call(
        programs / "dyadlab", "init", study, cwd=tmp_path, fails=True
    )
