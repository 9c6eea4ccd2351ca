"""How often intervals hold a known truth, and tests pass: `python tests/null_simulation.py [RUNS]`.

All data are synthetic. A case gives a row for each run, from the code that makes the report's
tables. Its p is not corrected, so each run is a family by itself.
"""

import sys
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl
from support.synthetic import with_policies

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.inference.pooling import Stratum
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.measures import payoff, rate_a, switching
from dyadlab.analysis.tables.activations import steering_rows
from dyadlab.analysis.tables.audit import analyze_audit
from dyadlab.analysis.tables.declared import compare_levels
from dyadlab.analysis.tables.dynamics import analyze_dynamics
from dyadlab.analysis.tables.effects import effects_on_switching
from dyadlab.analysis.tables.levels import arm_levels
from dyadlab.analysis.tables.messages import analyze_messages
from dyadlab.analysis.tables.power import dyads_needed
from dyadlab.analysis.tables.replay import message_replay
from dyadlab.analysis.tables.strategies import analyze_strategies
from dyadlab.analysis.tables.tournament import analyze_tournament
from dyadlab.experiments.steering import RANDOM_DIRECTIONS
from dyadlab.stages.stage import Questions
from dyadlab.study.questions import Analysis, Contrast

SIZES = (4, 6, 12, 20, 100)
ESTIMATOR = Estimator()
CELL = {"variant": "baseline", "model": "m", "game": "g", "treatment": "silent"}
IS_CELL = pl.all_horizontal(pl.col("model", "game", "context") != "all")
TALK_AGAINST_SILENT = Contrast(levels=("talk", "silent"))


class Kind(NamedTuple):
    """An arm whose dyads each have one of these rates, with these chances."""

    rates: tuple[float, ...]
    chances: tuple[float, ...] = (1,)
    rounds: int = 10
    times: int = 1  # as many dyads as the other arm

    @property
    def mean(self):
        return float(np.dot(self.rates, self.chances))

    def draw(self, rng, dyads):
        return rng.choice(self.rates, dyads, p=self.chances)


SMOOTH, ALWAYS = Kind((0.5,)), Kind((1,))
NEAR_ONE, NEAR_ZERO = Kind((1, 0.8), (0.85, 0.15)), Kind((0, 0.2), (0.85, 0.15))
SPLIT = Kind((0.02, 0.98), (0.5, 0.5))
RARE = Kind((0.98, 0.02), (0.85, 0.15))
LIKE_RARE = Kind((RARE.mean,))


def turns_of(b, runs, **names):
    """Turns from whether each dyad, seat and round is B. Each run is a context."""
    dyad, seat, round = np.indices(b.shape).reshape(3, -1)
    run, number = np.divmod(dyad, len(b) // runs)
    b = b.astype(int)
    payoffs = np.array([[3.0, 0], [5, 1]])[b, b[:, ::-1]].ravel()
    columns = {"run": run, "dyad": number, "seat": seat, "round": round + 1, "payoff": payoffs}
    return pl.DataFrame(columns | {"b": b.ravel()}).with_columns(
        **{key: pl.lit(name) for key, name in (CELL | names).items()},
        context=pl.col("run").cast(pl.String),
        action=pl.col("b").replace_strict({0: "A", 1: "B"}),
        least_payoff=0.0,
        most_payoff=5.0,
    )


def switchers(kind, dyads, runs, rng, **names):
    rates = kind.draw(rng, runs * dyads * kind.times)
    switches = rng.random((len(rates), 2, kind.rounds)) < rates[:, None, None]
    switches[..., 0] = rng.random((len(rates), 2)) < 0.5
    return turns_of(switches.cumsum(axis=2) % 2, runs, **names)


def two_arms(silent, talk, dyads, runs, rng, **names):
    arms = {"silent": silent, "talk": talk}.items()
    return pl.concat(switchers(k, dyads, runs, rng, treatment=t, **names) for t, k in arms)


def judged(table, truth, low="ci_low", high="ci_high"):
    """Whether each run's interval holds the truth, and its test passes. With none it holds."""
    holds = pl.lit(truth).is_between(pl.col(low) - 1e-9, pl.col(high) + 1e-9)
    passes = (pl.col("p") <= 0.05).fill_null(False) if "p" in table else None
    return table.select(holds=holds.fill_null(True), passes=passes, is_null=truth == 0)


def level(kind, dyads, runs, rng):
    arms = Arms.of([switchers(kind, dyads, runs, rng)], [switching])
    return judged(arm_levels(arms, ESTIMATOR).filter(IS_CELL), kind.mean)


def effect(silent, talk, dyads, runs, rng, estimator=ESTIMATOR):
    arms = Arms.of([two_arms(silent, talk, dyads, runs, rng)], [switching])
    return judged(effects_on_switching(arms, estimator).filter(IS_CELL), silent.mean - talk.mean)


def in_threes(turns):
    """Make each three runs the contexts of one game."""
    return turns.with_columns(game=(pl.col("run") // 3).cast(pl.String))


IS_GAME = (pl.col("model") == "all") & (pl.col("game") != "all")


def pooled_effect(silent, talk, dyads, runs, rng):
    arms = Arms.of([in_threes(two_arms(silent, talk, dyads, 3 * runs, rng))], [switching])
    return judged(effects_on_switching(arms, ESTIMATOR).filter(IS_GAME), silent.mean - talk.mean)


def failures(dyads, runs, rng):
    """In the talk arm, half of the dyads that alternate give an unusable answer in round 5."""
    turns = two_arms(SPLIT, SPLIT, dyads, runs, rng)
    alternates = (pl.col("b").diff().abs().filter(pl.col("round") > 1).mean() > 0.5).over(
        "treatment", "run", "dyad", "seat"
    )
    fails = alternates & (pl.col("dyad") % 2 == 0) & (pl.col("treatment") == "talk")
    turns = turns.with_columns(error=pl.when(fails, round=5).then(pl.lit("no choice")))
    arms = Arms.of([turns], [switching])
    return judged(effects_on_switching(arms, ESTIMATOR).filter(IS_CELL), 0)


def difference_of_differences(dyads, runs, rng):
    turns = [two_arms(RARE, SPLIT, dyads, runs, rng, model="m")]
    turns.append(two_arms(LIKE_RARE, SMOOTH, dyads, runs, rng, model="n"))
    contrast = Contrast(levels=("talk", "silent"), across={"model": ("m", "n")})
    table = compare_levels(Arms.of([pl.concat(turns)], [switching]), [contrast], ESTIMATOR)
    return judged(table.filter(IS_CELL), 0)


def audit_tables(baseline, variant, dyads, runs, rng):
    """Each of `baseline` and `variant` is the kinds of a silent and a talk arm."""
    turns = [
        two_arms(*baseline, dyads, runs, rng),
        two_arms(*variant, dyads, runs, rng, variant="v"),
    ]
    return analyze_audit(Arms.of([pl.concat(turns)], [switching]), ESTIMATOR)


def audit(dyads, runs, rng):
    tables = audit_tables((NEAR_ONE, SPLIT), (NEAR_ONE, SMOOTH), dyads, runs, rng)
    return judged(tables["audit"].filter(IS_CELL), 0)


def clustered(unit, clusters, runs, rng):
    """People's rates of A differ by session or by subject, but not by arm.

    Sessions have from 2 to 8 dyads. Subjects are matched at random, 4 times each on average.
    """
    frames = []
    for run, treatment in product(range(runs), ("talk", "silent")):
        if unit == "cluster":
            labels = np.repeat(np.arange(clusters), 2 * rng.integers(2, 9, clusters)).reshape(-1, 2)
        else:
            labels = np.array([rng.choice(clusters, 2, replace=False) for _ in range(2 * clusters)])
        b = rng.random((*labels.shape, 4)) < rng.beta(2, 1, clusters)[labels][..., None]
        turns = turns_of(b, 1, treatment=treatment).with_columns(context=pl.lit(str(run)))
        names = pl.Series(labels.repeat(4)).cast(pl.String) + f" {run} {treatment}"
        frames.append(turns.with_columns(names.alias(unit)))
    contrast = Contrast(measure="rate_a", levels=("talk", "silent"))
    table = compare_levels(Arms.of([pl.concat(frames)], [rate_a]), [contrast], ESTIMATOR)
    return judged(table.filter(IS_CELL), 0)


def against_grim(dyads, runs, rng, cells=1):
    """Always B against grim trigger, going on with a chance of 0.6: 6.5 in 2.5 rounds.

    Each `cells` runs in a row have the same lengths.
    """
    b = np.ones((runs * cells * dyads, 2, 14))
    b[:, 1, 0] = 0
    lengths = pl.Series(rng.geometric(0.4, runs * dyads))
    turns = turns_of(b, runs * cells).with_columns(
        cluster=pl.col("run") // cells * dyads + pl.col("dyad"),
        player=pl.when(seat=0).then("model").otherwise(pl.lit("grim_trigger")),
    )
    return turns.filter(pl.col("round") <= lengths.gather(turns["cluster"]))


def pooled_random_endings(dyads, runs, rng):
    arms = Arms.of([in_threes(against_grim(dyads, runs, rng, cells=3))], [payoff])
    return judged(arm_levels(arms, ESTIMATOR).filter(IS_GAME), 2.6)


def tournament(value, truth, dyads, runs, rng):
    sweep = {"baseline": {"opponent": "grim_trigger"}}
    table = analyze_tournament([against_grim(dyads, runs, rng)], sweep, Analysis())["tournament"]
    return judged(table.filter(IS_CELL), truth, f"{value}_low", f"{value}_high")


def dynamics(kind, dyads, runs, rng):
    turns = switchers(kind._replace(rounds=2), dyads, runs, rng)
    table = analyze_dynamics([turns], Analysis())["rounds"]
    return judged(table.filter(IS_CELL, measure="switching", round=2), kind.mean)


def promises(kind, dyads, runs, rng):
    """Agents promise A in half of the rounds, and keep that at their dyad's rate."""
    broken = rng.random((runs * dyads, 2, 6)) > kind.draw(rng, runs * dyads)[:, None, None]
    turns = turns_of(broken, runs, treatment="talk")
    said = pl.Series(rng.choice(["I will choose A.", "Hello."], len(turns)))
    table = analyze_messages([turns.with_columns(message=said)], Analysis())["promises"]
    return judged(table.filter(IS_CELL, measure="promises_kept"), kind.mean)


def replay(kind, dyads, runs, rng):
    """With no message P(A) is 1. With one, a dyad's P(A) alternates between 1 and 1 − its rate."""
    dyad, seat, round = np.indices((dyads, 2, 2)).reshape(3, -1)
    places = pl.DataFrame({"dyad": dyad, "seat": seat, "round": round + 1})
    silent = places.with_columns(condition=pl.lit("none"), p_a=1.0)
    scores = {}
    for run in range(runs):
        p_a = 1.0 - round * kind.draw(rng, dyads)[dyad]
        told = places.with_columns(condition=pl.lit("told"), p_a=p_a)
        scores[Stratum("baseline", str(run), "g", "c")] = with_policies(pl.concat([silent, told]))
    return judged(message_replay(scores, ["none", "told"], ESTIMATOR)["message_replay"], -kind.mean)


@cache
def defined_strategies():
    return Questions.defined_here().strategies


def strategy_share(share, dyads, runs, rng):
    """Each agent plays always B with this chance, and else always A, with a tremble of 5%."""
    b = rng.random((runs * dyads, 2, 1)) < share
    turns = turns_of(b ^ (rng.random((runs * dyads, 2, 10)) < 0.05), runs)
    estimator = Estimator(Analysis(strategies=["always_a", "always_b", "tit_for_tat"]))
    table = analyze_strategies([turns], defined_strategies(), estimator)["strategies"]
    return judged(table.filter(strategy="always_b"), share)


def steering(dyads, runs, rng):
    """Every direction has a slope of its own, and the learned one is like the others."""
    names = ["learned", *(f"random_{n + 1}" for n in range(RANDOM_DIRECTIONS))]
    shape = runs, len(names), dyads, 2
    layer, direction, dyad, strength = np.indices(shape).reshape(4, -1)
    slopes = rng.normal(size=(*shape[:2], 1)) + rng.normal(0, 0.3, shape[:3])
    rows = pl.DataFrame({"layer": layer, "dyad": dyad, "strength": strength.astype(float)})
    rows = rows.with_columns(
        **{key: pl.lit(name) for key, name in (CELL | {"context": "c", "condition": "c"}).items()},
        **dict.fromkeys(["seat", "round"], pl.lit(1)),
        direction=pl.Series(names).gather(direction),
        margin=slopes[layer, direction, dyad] * strength,
    )
    return judged(pl.DataFrame(steering_rows(rows)), 0)


def planned_study(silent, talk, dyads, runs, rng):
    """A pilot of this size says how many dyads to play for 80% power, and those are played."""
    truth, rows = silent.mean - talk.mean, []
    for _ in range(runs):
        pilot = Arms.of([two_arms(silent, talk, dyads, 1, rng)], [switching])
        if needed := dyads_needed(pilot, TALK_AGAINST_SILENT, truth, 0.8, Analysis())["dyads"][0]:
            rows.append(effect(silent, talk, needed, 1, rng))
    return pl.concat(rows)


CASES = {
    "A level near 1": partial(level, NEAR_ONE),
    "A level with rare dyads": partial(level, RARE),
    "An effect: near 1 against near 0": partial(effect, NEAR_ONE, NEAR_ZERO),
    "An effect: constant against split": partial(effect, ALWAYS, SPLIT),
    "An effect: smooth, 10 points apart": partial(effect, SMOOTH, Kind((0.4,))),
    "No effect: both split": partial(effect, SPLIT, SPLIT),
    "No effect: split against smooth": partial(effect, SPLIT, SMOOTH),
    "No effect: rare dyads": partial(effect, RARE, LIKE_RARE),
    "No effect: unequal arms": partial(effect, Kind((0.5,), rounds=4), Kind((0.5,), times=4)),
    "No effect: pooled, rare dyads": partial(pooled_effect, RARE, LIKE_RARE),
    "No effect: failures go with switching": failures,
    "No difference of differences": difference_of_differences,
    "No difference in the audit": audit,
    "No effect: sessions": partial(clustered, "cluster"),
    "No effect: rematched subjects": partial(clustered, "subject"),
    "A pooled payoff under random endings": pooled_random_endings,
    "A tournament's payoff": partial(tournament, "payoff", 2.6),
    "A tournament's score": partial(tournament, "score", 6.5),
    "Switching in one round, with rare dyads": partial(dynamics, RARE),
    "Promises kept, with rare dyads": partial(promises, RARE),
    "Replay, with rare dyads": partial(replay, Kind((0.02, 0.9), (0.85, 0.15))),
    "A strategy's share of 10%": partial(strategy_share, 0.1),
    "A strategy's share of 50%": partial(strategy_share, 0.5),
    "Steering, with nothing planted": steering,
}
PLANS = {
    "A study planned for 80% power: smooth": partial(planned_study, SMOOTH, Kind((0.4,))),
    "A study planned for 80% power: split": partial(planned_study, RARE, SPLIT),
}


def simulate(case, dyads, runs):
    """The shares of runs whose interval `holds` and whose test `passes`."""
    return case(dyads, runs, np.random.default_rng(dyads)).mean().row(0, named=True)


def _text(shares):
    passes = "" if shares["passes"] is None else f" ({shares['passes']:.1%})"
    return f"{shares['holds']:.1%}{passes}"


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    permuting = Estimator(Analysis(test="permutation", resamples=999))
    table = {name: (case, runs) for name, case in CASES.items()}
    table["The smooth effect, with `test: permutation`"] = (
        partial(effect, SMOOTH, Kind((0.4,)), estimator=permuting),
        runs,
    )
    table |= {name: (case, runs // 5) for name, case in PLANS.items()}
    for name, (case, count) in table.items():
        if all(word in name for word in sys.argv[2:]):
            cells = (_text(simulate(case, dyads, count)) for dyads in SIZES)
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
