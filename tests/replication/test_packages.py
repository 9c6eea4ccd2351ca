"""`dyadlab pack` and `dyadlab verify`, on stored results and on packages that were altered."""

import hashlib
import json
import shutil
import tempfile
import zipfile
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
from support.running import ROOT, call
from support.studies import QUICK, StandIn, make_study, run

from dyadlab.errors import DyadlabError
from dyadlab.replication.pack import pack
from dyadlab.replication.verify import verify
from dyadlab.results import read_result, serialize
from dyadlab.stages import stages_of
from dyadlab.study.study import Study
from dyadlab.workflow.reports import analyze_stage

TURNS = "results/demo/cells/baseline/smollm2-360m/prisoners_dilemma/neutral/talk.parquet"
CONFIG = QUICK | {
    "stages": "behaviour",
    "framings": {"neutral": "你是 {name}。\nno: 1.10 # {partner}"},
    "define": {"models": {"private": {"url": "http://intranet.invalid/v1", "served_as": "m"}}},
}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """A study's folder, with its package and with files that must stay out of that."""
    with chdir(folder := tmp_path_factory.mktemp("author")):
        run(study := make_study(**CONFIG), StandIn())
        for name in (".env", "results/demo/notes.txt", "weights.gguf"):
            Path(name).write_text("secret")
        pack(study, Path("study.zip"))
    return folder / "study.zip"


def contents(package):
    with zipfile.ZipFile(package) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def altered(package, changes, resealed=False):
    """Write a copy with other files, or none for None. `resealed` mends the manifest to match."""
    files = {name: data for name, data in (contents(package) | changes).items() if data is not None}
    if resealed:
        manifest = json.loads(files.pop("manifest.json"))
        manifest["sha256"] = {
            name: hashlib.sha256(data).hexdigest() for name, data in files.items()
        }
        files["manifest.json"] = json.dumps(manifest)
    with zipfile.ZipFile("altered.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return Path("altered.zip")


def verified(package, most_bytes=1e8, **options):
    return "\n".join(verify(package, most_bytes, **options))


def with_one_turn_changed(packed):
    turns, metadata = read_result(packed.parent / TURNS)
    other = pl.col("action").replace({"A": "B", "B": "A"})
    action = pl.when(pl.int_range(pl.len()) == 0).then(other).otherwise("action")
    return {TURNS: serialize(turns.with_columns(action=action), metadata)}


def test_a_package_verifies_elsewhere_and_leaves_nothing_there(packed, folder):
    assert "tables match those rebuilt" in call("dyadlab", "verify", packed, cwd=folder)
    assert list(folder.iterdir()) == []


def test_a_package_holds_no_stray_file_and_is_the_same_each_time(packed):
    everything = b"".join(contents(packed).values())
    for private in ("secret", "intranet", str(packed.parent), str(ROOT)):
        assert private.encode() not in everything
    with chdir(packed.parent):
        pack(make_study(**CONFIG), Path("again.zip"))
        assert Path("again.zip").read_bytes() == packed.read_bytes()


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_every_stage_is_rebuilt_without_weights_or_store(folder, stored):
    shutil.copytree(ROOT / "tests" / stored, folder, dirs_exist_ok=True)
    study = Study.load(overrides=QUICK)
    for stage in stages_of(study):
        analyze_stage(study, stage)
    manifest = pack(study, Path("study.zip"))
    assert manifest.stages == [stage.name for stage in stages_of(study)]
    assert "tables match" in verified(Path("study.zip"))


def test_only_tables_that_are_up_to_date_are_packed(packed):
    with (
        chdir(packed.parent),
        pytest.raises(DyadlabError, match=r"behaviour tables .* out of date"),
    ):
        pack(make_study(**CONFIG, dyads=4), Path("stale.zip"))


def test_a_changed_turn_is_named(packed, folder):
    with pytest.raises(DyadlabError, match=f"'{TURNS}' was changed"):
        verified(altered(packed, with_one_turn_changed(packed)))


def test_a_changed_turn_under_new_checksums_shows_in_the_tables(packed, folder):
    with pytest.raises(DyadlabError, match=r"tables/dyads\.csv has .* in row 4, and .* rebuilt"):
        verified(altered(packed, with_one_turn_changed(packed), resealed=True))


def test_a_table_may_differ_in_its_last_digits_and_lack_later_columns(packed, folder):
    name = "reports/demo/tables/effects.csv"
    table = pl.read_csv(contents(packed)[name]).drop("change").with_columns(pl.col("p") + 1e-11)
    package = altered(packed, {name: table.write_csv().encode()}, resealed=True)
    assert "tables match" in verified(package)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({TURNS: None}, "talk.parquet' is missing"),
        ({"measures.py": b""}, "'measures.py' was added"),
        ({"manifest.json": None}, "has no manifest.json"),
        ({"manifest.json": b"[]"}, "manifest.json of altered.zip is damaged"),
        ({"../../outside": b""}, "no plain path inside"),
        ({"{folder}/outside": b""}, "no plain path inside"),
        ({"large": bytes(2_000_000)}, "the limit is 0.001 GB"),
    ],
)
def test_a_bad_package_is_refused(packed, folder, monkeypatch, changes, message):
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    changes = {name.format(folder=folder): data for name, data in changes.items()}
    with pytest.raises(DyadlabError, match=message):
        verified(altered(packed, changes), most_bytes=1e6)
    assert [path.name for path in folder.iterdir()] == ["altered.zip"]


def test_a_download_that_was_cut_off_is_refused(packed, folder):
    Path("half.zip").write_bytes(packed.read_bytes()[:5000])
    with pytest.raises(DyadlabError, match=r"half\.zip is damaged"):
        verified(Path("half.zip"))


def test_a_packages_own_measures_run_only_when_asked(folder):
    code = f'''
from pathlib import Path
from dyadlab.measures import CHOOSES_A, measure

Path({str(folder / "ran")!r}).touch()

@measure("Ends on A", unit="% of agents")
def ends_on_a():
    """Whether the last choice is A."""
    return CHOOSES_A.last()
'''
    Path("measures.py").write_text(code)
    run(study := make_study(**CONFIG), StandIn())
    pack(study, Path("study.zip"))
    Path("measures.py").unlink()
    Path("ran").unlink()
    # In processes of their own, since this one has run that code.
    said = call("dyadlab", "verify", "study.zip", cwd=folder, fails=True)
    assert "match their checksums" in said
    assert "measures.py" in said
    assert not Path("ran").exists()
    assert "tables match" in call("dyadlab", "verify", "study.zip", "--run-code", cwd=folder)
    assert Path("ran").exists()
