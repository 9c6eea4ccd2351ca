"""Each figure shows its table's values, and marks only what passes. Data are synthetic."""

import shutil

import matplotlib as mpl
import numpy as np
import polars as pl
import pytest
import seaborn as sns
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.image import imread
from synthetic_study import write_synthetic_tables

from dyadlab import draw_figure
from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.report import Report, interval, write_tables
from dyadlab.reporting.plotting.drawing import draw, save
from dyadlab.reporting.plotting.marks import DOTS
from dyadlab.reporting.plotting.panels import placeholder
from dyadlab.stages import BEHAVIOUR, FIGURES

QWEN, PD = {"model": "qwen2.5-7b"}, {"game": "prisoners_dilemma"}
BASE = {"variant": "baseline"}
ARM = BASE | QWEN | PD | {"context": "all", "treatment": "talk"}
BY_MODEL = pl.col("model") != "all"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    return write_synthetic_tables(tmp_path_factory.mktemp("figures"), dyads=6, resamples=200)


def drawn(axes, series, across):
    """One series' values, interval ends, and whether each mark is filled."""
    means = [c for c in axes.collections if c.get_gid() != DOTS]
    marks = [c for c in means if isinstance(c, PathCollection)][series]
    lines = [c for c in axes.collections if isinstance(c, LineCollection)][series]
    ends = np.array(lines.get_segments())[:, :, int(not across)]
    values = np.column_stack([marks.get_offsets()[:, int(not across)], ends])
    return values, [tuple(colour) != (1, 1, 1, 1) for colour in marks.get_facecolors()]


# The figure, its panel and series; the table, its rows and column; the column that fills a mark.
CASES = [
    (
        "switching",
        0,
        1,
        "levels",
        [BY_MODEL],
        BASE | PD | {"context": "all", "treatment": "talk", "measure": "switching"},
        "value",
        None,
    ),
    (
        "outcomes",
        0,
        0,
        "levels",
        [pl.col("game") != "all"],
        BASE | {"model": "all", "treatment": "silent", "measure": "rate_a"},
        "value",
        None,
    ),
    ("replay_conditions", 0, 0, "message_replay", [], QWEN, "effect", "verdict"),
    ("replay_components", 0, 1, "message_replay", [], QWEN, "uncertainty", None),
    (
        "history_message",
        0,
        1,
        "history_message_levels",
        [],
        QWEN | {"game": "all", "message": "self_prioritizing"},
        "switching",
        None,
    ),
    ("replay_rounds", 1, 0, "history_message_rounds", [], QWEN, "effect", "verdict"),
    ("steering", 2, 0, "layers", [], QWEN | {"outcome": "slope"}, "effect", "verdict"),
    ("ablation", 0, 0, "ablation_arms", [], QWEN | {"arm": "learned"}, "effect", "verdict"),
    (
        "ablation",
        2,
        0,
        "layers",
        [],
        QWEN | {"outcome": "switching", "control": "random"},
        "effect",
        "verdict",
    ),
    (
        "audit",
        1,
        1,
        "audit",
        [],
        {"model": "falcon3-7b", "game": "all"},
        "variant_effect",
        "variant_verdict",
    ),
    ("audit", 0, 0, "audit", [], QWEN | {"game": "all"}, "baseline_effect", "baseline_verdict"),
    (
        "variants",
        0,
        1,
        "audit_levels",
        [],
        QWEN | {"game": "all", "treatment": "silent"},
        "variant_value",
        None,
    ),
    (
        "sampler",
        0,
        1,
        "levels",
        [],
        QWEN | {"variant": "no-penalty", "game": "all", "measure": "switching"},
        "value",
        None,
    ),
    ("rounds", 0, 1, "rounds", [], ARM | {"measure": "switching"}, "value", None),
    ("seats", 0, 1, "seats", [], ARM | {"measure": "switching"}, "value", None),
    ("responses", 0, 1, "responses", [], ARM, "value", None),
    ("promises", 0, 0, "promises", [], ARM | {"game": "all"}, "value", None),
    (
        "contrasts",
        0,
        0,
        "contrasts",
        [],
        {"model": "all", "game": "all", "context": "all"},
        "effect",
        "verdict",
    ),
]
ACROSS = {"switching", "outcomes", "replay_conditions", "replay_components", "audit", "variants"}
ACROSS |= {"promises", "contrasts"}


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_points_and_intervals_are_the_tables(report, case):
    name, panel, series, table, conditions, where, column, verdict = case
    rows = report[table].filter(*conditions, **where)
    values, filled = drawn(draw_figure(name, report.folder).axes[panel], series, name in ACROSS)
    scale = 1 if name == "steering" else 100
    assert len(rows) > 1
    expected = scale * rows.select(interval(column)).to_numpy()
    if table in ("audit", "message_replay"):  # whose files have control minus treated
        expected = -expected[:, [0, 2, 1]]
    assert np.asarray(values) == pytest.approx(expected)
    assert filled == (rows[verdict].is_in(PASSING).to_list() if verdict else [True] * len(rows))


@pytest.mark.parametrize("name", ["switching", "outcomes", "variants", "sampler"])
def test_the_dots_behind_a_mark_are_the_dyads_that_it_is_the_mean_of(report, name):
    axes, across = draw_figure(name, report.folder).axes[0], name in ACROSS
    dots = next(c for c in axes.collections if c.get_gid() == DOTS).get_offsets().data
    means = drawn(axes, 0, across)[0][:, 0]
    values, places = dots.T if across else dots.T[::-1]
    by_mark = [values[np.round(places) == place] for place in np.unique(np.round(places))]
    # Cells weigh equally in a mark, and a few have lost a dyad.
    assert [each.mean() for each in by_mark] == pytest.approx(list(means), abs=0.1)
    assert min(map(len, by_mark)) >= 6


def test_a_raster_has_a_panel_only_for_arms_that_were_played(report, tmp_path):
    shutil.copytree(report.folder / "tables", tmp_path / "tables")
    is_diagonal = (pl.col("model") == "qwen2.5-7b") == (pl.col("game") == "harmony")
    turns = report["transcripts"].filter(is_diagonal, **BASE)
    write_tables(tmp_path, {"transcripts": turns.with_columns(pl.col("round") * 20240115)})
    panels = draw_figure("raster", tmp_path).axes
    assert len(panels) == turns.n_unique(["model", "game", "treatment"]) == 20
    assert {axes.images[0].get_array().shape[1] for axes in panels} == {10}


def test_a_seaborn_theme_restyles_a_figure(report):
    with mpl.rc_context():
        sns.set_theme(style="darkgrid", palette="Set2")
        axes = draw_figure("rounds", report.folder).axes[0]
    assert mpl.colors.to_hex(axes.get_facecolor()) == "#eaeaf2"
    assert mpl.colors.to_hex(axes.collections[0].get_color()[0]) == "#66c2a5"


def test_the_heatmap_colours_and_stars_only_what_passes(report):
    axes = draw_figure("heatmap", report.folder).axes[0]
    cells = report["effects"].filter(BY_MODEL, pl.col("context") != "all", **BASE)
    passes = cells["verdict"].is_in(PASSING).to_numpy()
    assert 0 < passes.sum() < len(cells)
    coloured = np.ravel(axes.collections[0].get_array()).tolist()
    assert coloured == pytest.approx(np.where(passes, 100 * cells["change"], 0))
    texts = [text.get_text().replace("−", "-") for text in axes.texts]
    assert [text.endswith("*") for text in texts] == passes.tolist()
    assert [float(text.strip("* ")) for text in texts] == pytest.approx(
        100 * cells["change"].to_numpy(), abs=0.501
    )


@pytest.mark.parametrize(
    ("name", "table", "where"),
    [
        ("raster", "transcripts", {"treatment": "silent"}),
        ("ablation_raster", "ablation_transcripts", {"arm": "clean"}),
    ],
)
def test_a_raster_opens_with_the_first_dyads_actions(report, name, table, where):
    image = draw_figure(name, report.folder).axes[0].images[0].get_array()
    turns = report[table].filter(dyad=0, context="neutral", **BASE, **QWEN, **PD, **where)
    for seat, row in enumerate((0, 3)):
        assert image[row].tolist() == (turns.filter(seat=seat)["action"] == "B").to_list()


def test_a_raster_tells_an_unusable_answer_from_action_b(report, tmp_path):
    def drawn_from(turns):
        shutil.copytree(report.folder / "tables", tmp_path / "tables", dirs_exist_ok=True)
        write_tables(tmp_path, {"transcripts": turns})
        figure = draw_figure("raster", tmp_path)
        image = figure.axes[0].images[0]
        keys = figure.legends[0].legend_handles
        colours = {mpl.colors.to_hex(key.get_color()): key.get_label() for key in keys}
        return colours, colours[mpl.colors.to_hex(image.to_rgba(image.get_array())[0, 0])]

    turns = report["transcripts"].filter(dyad=0, **BASE).with_columns(action=pl.lit("B"))
    colours, first = drawn_from(turns.with_columns(error=None))
    assert (len(colours), first) == (2, "Action B")
    assert drawn_from(turns.with_columns(error=pl.lit("no choice")))[1] == "Unusable answer"


def test_talk_looks_the_same_in_a_figure_without_silent_play(report):
    def looks(name):
        keys = draw_figure(name, report.folder).legends[0].legend_handles
        return {key.get_label(): (key.get_color(), key.get_marker()) for key in keys}

    assert looks("promises")["Talk"] == looks("switching")["Talk"] != looks("switching")["Silent"]


def test_the_strategies_are_each_arms_mean_over_contexts(report):
    table = report["strategies"].filter(treatment="silent", **BASE, **QWEN, **PD)
    shares = table.group_by("strategy", maintain_order=True).agg(pl.mean("joint_share", "tremble"))
    axes = draw_figure("strategies", report.folder).axes[0]
    expected = [100 * share for share in (*shares["joint_share"], shares["tremble"][0])]
    assert [float(t.get_text().lstrip("≤")) for t in axes.texts[:9]] == pytest.approx(
        expected, abs=0.501
    )


@pytest.mark.parametrize(("width", "inches"), [("one-column", 3.4), ("two-column", 7)])
def test_a_figure_for_a_journal_has_its_width_and_loses_no_text(report, width, inches):
    sized = Report(report.folder, **report.about | {"analysis": {"figure_width": width}})
    save(BEHAVIOUR, "outcomes", sized)
    assert f'width="{72 * inches:g}pt"' in (report.folder / "figures/outcomes.svg").read_text()
    figure = draw(BEHAVIOUR, "outcomes", sized)
    figure.draw_without_rendering()
    assert -0.01 <= figure.get_tightbbox().x0 < figure.get_tightbbox().x1 <= inches + 0.01
    assert figure.axes[0].xaxis.label.get_size() > 6


def test_a_long_line_of_text_is_whole_in_the_png(report, monkeypatch):
    reason = "There are no effects: they need a silent arm and one more."
    heatmap = "dyadlab.reporting.sections.behaviour.figures.heatmap"
    monkeypatch.setattr(heatmap, lambda _: placeholder(reason))
    save(BEHAVIOUR, "heatmap", report)
    is_white = (imread(report.folder / "figures/heatmap.png") == 1).all(axis=(0, 2))
    assert is_white[np.r_[:10, -10:0]].all()
    assert not is_white.all()


def test_the_users_matplotlibrc_wins(report, folder):
    lines = ["font.size: 14", "axes.spines.top: True", "axes.prop_cycle: cycler('color', 'rk')"]
    (folder / "matplotlibrc").write_text("\n".join(lines))
    with mpl.rc_context(fname=folder / "matplotlibrc"):  # as Matplotlib does when it starts
        axes = draw_figure("rounds", report.folder).axes[0]
    assert (axes.title.get_size(), axes.spines["top"].get_visible()) == (14, True)
    assert tuple(axes.collections[0].get_color()[0]) == (1, 0, 0, 1)


def test_every_figure_is_checked_here():
    others = {"heatmap", "raster", "ablation_raster", "strategies"}
    in_test_sweeps = {"dose_response", "tournament"}
    in_test_larger_games = {"action_rounds", "spread", "beliefs", "plane"}
    elsewhere = in_test_sweeps | in_test_larger_games
    assert {case[0] for case in CASES} | others | elsewhere == set(FIGURES)
