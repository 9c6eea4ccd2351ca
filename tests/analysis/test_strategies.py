"""Strategy estimation, on scripted agents and against a general optimizer."""

import numpy as np
import polars as pl
import pytest
import scipy
from scipy.stats import binomtest
from support.studies import SHARED, make_study
from support.synthetic import written

from dyadlab import DyadlabError, estimate_strategies, load_turns
from dyadlab.analysis.measuring.dyads import agents
from dyadlab.analysis.measuring.turns import annotate
from dyadlab.study.questions import Analysis

SHIPPED = make_study().catalogue.strategies
pytestmark = pytest.mark.filterwarnings("ignore:The histories", "ignore:No candidate")


def chance_of_a(strategy, outcomes):
    name, states = SHIPPED[strategy].automaton
    for outcome in outcomes:
        name = states[name].next[outcome]
    return states[name].a


def scripted(shares, tremble, dyads, rounds=8, seed=0):
    """Synthetic dyads of two strategies, each drawn with these shares."""
    rng, played = np.random.default_rng(seed), []
    for _ in range(dyads):
        seats, moves = rng.choice(list(shares), 2, p=list(shares.values())), ["", ""]
        for _ in range(rounds):
            past = list(map("".join, zip(*moves))), list(map("".join, zip(*moves[::-1])))
            for seat, name in enumerate(seats):
                meant = rng.random() < chance_of_a(name, past[seat])
                moves[seat] += "A" if meant != (rng.random() < tremble) else "B"
        played.append("/".join(moves))
    return written("silent", *played)


@pytest.mark.parametrize(
    ("name", "chances"),
    [
        ("grim_trigger", [1, 1, 0, 0, 0, 0, 0]),
        ("two_round_punishment", [1, 1, 0, 0, 1, 1, 0]),
        ("tit_for_tat", [1, 1, 0, 1, 0, 1, 1]),
        ("win_stay_lose_shift", [1, 1, 0, 1, 1, 1, 0]),
        ("alternator_b", [0, 0, 0, 0, 1, 0, 1]),
    ],
)
def test_shipped_strategies_on_one_history(name, chances):
    history = ["AA", "AB", "AA", "BB", "AA", "BA"]
    assert [chance_of_a(name, history[:n]) for n in range(7)] == chances


def test_planted_shares_and_tremble_are_recovered():
    planted = {"tit_for_tat": 0.4, "always_b": 0.2, "alternator": 0.2, "grim_trigger": 0.2}
    table = estimate_strategies(scripted(planted, 0.08, 200, rounds=12), resamples=1000)
    for row in table.iter_rows(named=True):
        assert row["share"] == pytest.approx(planted.get(row["strategy"], 0), abs=0.06)
        assert row["ci_low"] - 0.001 <= row["share"] <= row["ci_high"] + 0.001
    assert row["tremble_low"] < 0.08 < row["tremble_high"] < row["tremble_low"] + 0.025
    # The interval of a share that is plain to see is Wilson's, on the number of dyads.
    width = table.filter(strategy="alternator").select(pl.col("ci_high") - pl.col("ci_low")).item()
    low, high = binomtest(40, 200).proportion_ci(method="wilson")
    assert width == pytest.approx(high - low, rel=0.1)


@pytest.mark.parametrize("seed", range(4))
def test_the_fit_is_scipys_maximum_even_with_a_random_strategy(seed):
    names = ["tit_for_tat", "always_b", "two_round_punishment", "random"]
    turns = scripted(dict.fromkeys(names, 0.25), 0.1, 15, seed=seed)
    moves = turns["action"].to_numpy().reshape(15, 2, 8)
    agents = [list(map("".join, zip(*pair[::side]))) for pair in moves for side in (1, -1)]
    chances = np.array(
        [
            [[abs((h[t][0] == "B") - chance_of_a(n, h[:t])) for t in range(8)] for n in names]
            for h in agents
        ]
    )

    def loss(x):
        each = (chances * (1 - x[-1]) + (1 - chances) * x[-1]).prod(axis=2)
        return -np.log(each @ x[:-1] / x[:-1].sum()).sum()

    best = scipy.optimize.minimize(
        loss, [0.25] * 5, bounds=[(1e-9, 1)] * 4 + [(1e-6, 0.5)], tol=1e-13
    )
    table = estimate_strategies(turns, names, resamples=100)
    assert table["log_likelihood"][0] == pytest.approx(-best.fun, abs=1e-4)
    assert table["share"].to_numpy() == pytest.approx(best.x[:-1] / best.x[:-1].sum(), abs=0.002)
    assert table["tremble"][0] == pytest.approx(best.x[-1], abs=0.001)


def test_strategies_that_never_part_are_said_to_be_the_same():
    turns = written("talk", *["AAAA/AAAA"] * 3, "BBBB/BBBB")
    with pytest.warns(UserWarning, match="can't tell some strategies apart"):
        table = estimate_strategies(
            turns.filter(pl.col("dyad") < 3), ["always_a", "grim_trigger", "always_b"]
        )
    assert table.select("same_as", "joint_share", "share", "ci_low", "ci_high").rows() == [
        ("grim_trigger", 1, 0.5, 0, 1),
        ("always_a", 1, 0.5, 0, 1),
        (None, 0, 0, 0, round(binomtest(0, 3).proportion_ci(method="wilson").high, 4)),
    ]
    assert table.select("tremble", "log_likelihood").row(0) == (0, 0)


def test_a_subject_keeps_one_strategy_and_starts_it_afresh_in_each_match():
    matches = written("silent", "ABB", "AA", "BBB", "BB").with_columns(
        subject=(pl.col("dyad") // 2).cast(pl.String), partner_action=pl.Series([*"BAAAAAAAAA"])
    )
    table = estimate_strategies(matches, ["grim_trigger", "always_b", "always_a"])
    assert table["share"].to_list() == [0.5, 0.5, 0]
    assert table.select("subjects", "choices", "tremble").row(0) == (2, 10, 0)
    assert table["log_likelihood"][0] == pytest.approx(2 * np.log(0.5))


def test_choices_after_a_gap_are_left_out_and_a_long_match_doesnt_underflow():
    turns = scripted({"random": 1}, 0, 2, rounds=20)
    assert estimate_strategies(turns.filter(pl.col("round") != 4))["choices"][0] == 4 * 3
    long = written("silent", *["AABB" * 600 + "/" + "ABBA" * 600] * 2)
    assert estimate_strategies(long, ["always_a", "always_b"])["log_likelihood"][
        0
    ] == pytest.approx(4 * 2400 * np.log(0.5))


def test_a_strategy_of_ones_own_is_data():
    contrary = {"opening": 0, "after": {"AA": 0, "AB": 1, "BA": 0, "BB": 1}}
    turns = written("silent", *["BABA/BABA"] * 2)
    table = estimate_strategies(turns, {"contrary": contrary, "always_b": None})
    assert table.select("strategy", "share").rows() == [("contrary", 1), ("always_b", 0)]


def test_without_the_partner_there_is_no_estimate():
    table = estimate_strategies(written("silent", "ABAB", "AAAA"))
    assert set(table.select("share", "reason").rows()) == {
        (None, "the partner's actions are missing")
    }


@pytest.mark.parametrize(
    ("strategies", "message"),
    [
        (["grim"], "unknown strategy 'grim'.*Choose from: always_a, always_b"),
        ({"x": {"opening": 1}}, "`opening` and `after`, or `start` and `states`"),
        ({"x": {"start": "a", "states": {"a": {"a": 1, "next": "b"}}}}, "unknown state 'b'"),
    ],
)
def test_a_bad_strategy_is_refused(strategies, message):
    with pytest.raises(DyadlabError, match=message):
        estimate_strategies(written("silent", "AB/AB"), strategies)


@pytest.mark.skipif(not SHARED.exists(), reason="the public data is not beside this checkout")
@pytest.mark.parametrize(
    ("arm", "shares", "tremble", "log_likelihood"),
    [
        ("d5r32", [0.920, 0, 0, 0.080, 0, 0], 0.0595, -199.145),
        ("d5r48", [0.533, 0.072, 0, 0.376, 0.019, 0], 0.0883, -456.051),
        ("d75r48", [0, 0.079, 0.116, 0.561, 0, 0.244], 0.0296, -198.230),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_table_7_of_dal_bo_and_frechette(arm, shares, tremble, log_likelihood):
    columns = {"subject": "id", "dyad": "game", "round": "period", "action": "choice"}
    columns["partner_action"] = "other.choice"
    turns = load_turns(SHARED / "dal-bo-frechette/DF2011.csv", actions="c,d", columns=columns)
    theirs = Analysis().strategies[:6]
    fit = estimate_strategies(turns.filter(treatment=arm), theirs, resamples=100)
    assert fit["share"].to_list() == pytest.approx(shares, abs=0.002)
    assert fit["tremble"][0] == pytest.approx(tremble, abs=5e-5)
    assert fit["log_likelihood"][0] == pytest.approx(log_likelihood, abs=5e-4)


def test_a_missing_first_round_is_a_gap_and_round_2_no_opening(folder):
    rows = [f"{dyad},{n},{a},C" for dyad in (1, 2) for n, a in enumerate(["NA", "C", "C"], 1)]
    rows += [f"{dyad},{n},D,C" for dyad in (3, 4) for n in (1, 2, 3)]
    (path := folder / "play.csv").write_text("\n".join(["dyad,round,action,other", *rows]))
    with pytest.warns(UserWarning, match="gaps"):
        turns = load_turns(path, actions=["C", "D"], columns={"partner_action": "other"})
    assert agents(annotate(turns))["first_round_a"].to_list() == [None, None, 0, 0]
    shares = estimate_strategies(turns, ["always_a", "always_b"], resamples=100)
    assert shares["share"].to_list() == pytest.approx([0, 1], abs=1e-3)
