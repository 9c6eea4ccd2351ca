"""Stored results keep opening, and the docs keep up with the config."""

import json
import re
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pydantic import BaseModel
from support.running import ROOT, numbers_in

from dyadlab import load_turns
from dyadlab.errors import DyadlabError
from dyadlab.experiments.simulate import dyads_of
from dyadlab.experiments.store import Store
from dyadlab.results import read_result, write_result
from dyadlab.stages import BEHAVIOUR, FIGURES, stages_of
from dyadlab.study import definitions
from dyadlab.study.config import Config
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import Move
from dyadlab.study.models import Model
from dyadlab.study.questions import Contrast
from dyadlab.study.strategy import State, Strategy
from dyadlab.study.study import Study
from dyadlab.workflow.reports import analyze_stage

VERSION_1 = ROOT / "tests/format_1"  # made with random weights; never regenerate it
VERSION_2 = ROOT / "tests/format_2"  # the same
TABLES_1 = ROOT / "tests/format_1_tables"  # what its release's analysis gave
# Columns whose method has been corrected since, as CHANGELOG.md says.
CORRECTED = re.compile(r".*(_low|_high|verdict.*)|[pq]|q_.*|test|conclusion|changed|entropy.*")


@pytest.fixture
def released(folder):
    shutil.copytree(VERSION_1, folder, dirs_exist_ok=True)
    return Study.load()


def test_results_of_format_1_are_found_and_give_the_same_numbers(released):
    for stage in stages_of(released):
        assert all(job.result.is_current() for job in stage.jobs(released))
        analyze_stage(released, stage)
    found = numbers_in(released.report)
    for name, expected in json.loads((VERSION_1 / "effects.json").read_text()).items():
        header, *rows = (line.split(",") for line in found[name].splitlines())
        assert [row[header.index("effect")] for row in rows] == expected
    for cell in BEHAVIOUR.results(released):
        assert Store(cell.digest).read(["0", "1", "2"])[0].equals(cell.read()[0])
    for path in sorted(TABLES_1.glob("*.csv")):
        then, now = (
            pl.read_csv(p, infer_schema=False)
            for p in (path, released.report / "tables" / path.name)
        )
        assert [name for name in now.columns if name in then] == then.columns, path.name
        if "measure" in then:  # a measure added later has rows of its own
            then = then.remove(measure="excess_switching")
            now = now.filter(pl.col("measure").is_in(set(then["measure"])))
        kept = [name for name in then.columns if not CORRECTED.fullmatch(name)]
        if path.stem == "layers":  # steering now has more random directions
            then, now = (table.filter(outcome="switching") for table in (then, now))
        assert_frame_equal(now.select(kept), then.select(kept))


def test_results_of_format_2_are_found_and_give_the_same_numbers(folder):
    shutil.copytree(VERSION_2, folder, dirs_exist_ok=True)
    study = Study.load()
    for stage in stages_of(study):
        assert all(job.result.is_current() for job in stage.jobs(study))
        analyze_stage(study, stage)
    for path in sorted(VERSION_2.glob("tables/*.csv")):
        then, now = (pl.read_csv(p) for p in (path, study.report / "tables" / path.name))
        keys = [name for name, kind in then.schema.items() if kind == pl.String]
        assert_frame_equal(now.join(then, keys, "semi").select(then.columns), then)


def test_turns_of_format_1_get_the_later_columns(released):
    turns = next(
        job for job in BEHAVIOUR.jobs(released) if "talk" in job.result.path.name
    ).result.read()[0]
    assert turns["message_sent"].to_list() == turns["message"].to_list()
    assert turns["policy"].list.first().to_list() == turns["p_a"].to_list()
    assert set(turns["move"]) == {"choice"}


def test_a_column_added_later_opens_beside_old_blocks(released):
    job = next(BEHAVIOUR.jobs(released))
    old, metadata = job.result.read()
    later = old.filter(dyad=0).with_columns(dyad=pl.lit(3, pl.Int32), unit=pl.lit("3"), thought=1.5)
    Store(job.result.digest).add(["3"], later, metadata["blocks"][0])
    rows = Store(job.result.digest).read(["0", "1", "2", "3"])[0]
    assert rows.head(len(old)).drop("thought").equals(old)
    assert rows.group_by("dyad").agg(pl.count("thought")).sort("dyad")["thought"].to_list() == [
        0,
        0,
        0,
        6,
    ]
    assert dyads_of(rows)[0] == dyads_of(old)[0]
    assert dyads_of(old.drop("censored"))[0][0].censored is None


def test_a_cell_of_format_1_pools_with_one_of_today(released):
    path = next(BEHAVIOUR.results(released)).path
    turns, metadata = read_result(path)
    write_result(path, turns, metadata | {"cell": released.cells[0].model_dump(mode="json")})
    assert len(load_turns("results/s")) == 4 * len(turns)


def test_a_later_format_is_refused(folder):
    rows = read_result(next(VERSION_1.rglob("talk.parquet")))[0]
    write_result(folder / "later.parquet", rows, {"format_version": 3})
    with pytest.raises(DyadlabError, match="Upgrade dyadlab"):
        read_result(folder / "later.parquet")


def keys(model, prefix=""):
    for name, field in model.model_fields.items():
        if isinstance(field.default, BaseModel):
            yield from keys(type(field.default), f"{name}.")
        else:
            yield prefix + name, field.default


def test_every_key_is_documented_with_its_default():
    manual = (ROOT / "config/README.md").read_text()
    for key, default in keys(Config):
        row = re.search(rf"(?m)^\| `{key}` \|([^|]*)\|", manual)
        assert row, key
        if isinstance(default, str | int | float):
            assert row[1].strip(" `") == (
                str(default).lower() if isinstance(default, bool | str) else f"{default:g}"
            ), key
    names = "Context", "Treatment", "Condition", "MessagePair"
    for kind in [
        *(getattr(definitions, name) for name in names),
        Game,
        Move,
        Model,
        Strategy,
        State,
        Contrast,
    ]:
        assert [key for key, _ in keys(kind) if f"`{key}`" not in manual] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_docs_name_every_figure_and_their_links_lead_somewhere():
    assert all(f"`{name}`" in (ROOT / "docs/report.md").read_text() for name in FIGURES)
    for page in [*ROOT.glob("*.md"), *ROOT.glob("*/*.md"), ROOT / "reports/example/README.md"]:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {file}#{anchor}"
