"""How often each test passes where nothing is planted: `python tests/null_simulation.py [RUNS]`.

All data are synthetic. Each run is a family by itself, where the correction helps least.
"""

import sys
from itertools import product

import numpy as np
import polars as pl
from synthetic import markov_turns

from dyadlab.analysis.arms import arms_of
from dyadlab.analysis.audit import analyze_audit
from dyadlab.analysis.comparisons import compare_levels
from dyadlab.analysis.contrasts import estimate, t_estimate
from dyadlab.analysis.effects import resample_stratum
from dyadlab.analysis.measures import MEASURES, rate_a, switching
from dyadlab.analysis.pooling import pool_draws
from dyadlab.analysis.replay import expected_switching
from dyadlab.analysis.resampling import Resampler, Sample
from dyadlab.study.questions import Analysis, Contrast

RESAMPLER = Resampler(Analysis(resamples=999))
SIZES = (4, 20, 100)


def arm_turns(runs, treatment, dyads, rounds, rate, seed, variant="baseline"):
    """One arm in each of `runs` contexts. Drawn as one large arm, which is much quicker."""
    turns = markov_turns({("m", "g", "c", treatment): rate}, runs * dyads, rounds, seed)
    context = (pl.col("dyad") // dyads).cast(pl.String)
    return turns.with_columns(context=context, variant=pl.lit(variant))


def design(dyads, equal):
    """Dyads and rounds when silent and with talk. The small arm is the noisier: the hard case."""
    return ((dyads, 10), (dyads, 10)) if equal else ((dyads, 4), (4 * dyads, 16))


def effects(dyads, equal, runs, cells=1):
    """For each measure, the share of effects that pass, each pooled over `cells` cells."""
    silent, talk = design(dyads, equal)
    turns = pl.concat(
        [
            arm_turns(runs * cells, "silent", *silent, 0.5, 1),
            arm_turns(runs * cells, "talk", *talk, 0.5, 2),
        ]
    )
    return _effects_that_pass(turns, cells)


def random_endings(dyads, runs):
    """Ten rounds against matches that end at random, after ten on average."""
    talk = arm_turns(runs, "talk", dyads, 60, 0.5, 2)
    ends = pl.Series(np.random.default_rng(dyads).geometric(0.1, runs * dyads))
    talk = talk.filter(pl.col("round") <= ends.gather(talk["dyad"]))
    return _effects_that_pass(pl.concat([arm_turns(runs, "silent", dyads, 10, 0.5, 1), talk]))


def _effects_that_pass(turns, cells=1):
    game = (pl.col("context").cast(int) // cells).cast(pl.String)
    arms = arms_of([turns.with_columns(game=game)])
    pooled = pool_draws(arms, ["by game"], lambda s: resample_stratum(s, arms[s], RESAMPLER))
    passes = [
        {name: (estimate(draws.get(("effect", "talk", name))).p or 1) <= 0.05 for name in MEASURES}
        for pool, draws in pooled
        if pool not in arms
    ]
    return pl.DataFrame(passes).mean().row(0, named=True)


def _passing(turns, contrast):
    """The share of runs in which the contrast passes. A run is a context."""
    table = compare_levels(arms_of([turns], [switching, rate_a]), [contrast], RESAMPLER)
    return (table.filter(pl.col("family").str.ends_with("cells"))["p"] <= 0.05).mean()


def declared(dyads, runs):
    """Two models that are alike, with unequal arms. Talk has a large effect on both."""
    arms = {("m", "silent"): (dyads, 4), ("m", "talk"): (4 * dyads, 16)}
    arms |= {("n", "silent"): (4 * dyads, 16), ("n", "talk"): (dyads, 10)}
    turns = pl.concat(
        arm_turns(runs, t, *size, 0.7 if t == "silent" else 0.3, seed).with_columns(model=pl.lit(m))
        for seed, ((m, t), size) in enumerate(arms.items())
    )
    models = Contrast(factor="model", levels=("m", "n"))
    return {
        "models": _passing(turns, models),
        "differences": _passing(
            turns, models.model_copy(update={"across": {"treatment": ("talk", "silent")}})
        ),
    }


def clustered(kind, clusters, runs):
    """People's rates of A differ by session, or by subject, but not by arm.

    Sessions have from 4 to 20 dyads. Subjects are matched at random, 8 times each on average.
    """
    rng, frames = np.random.default_rng(clusters), []
    for run, treatment in product(range(runs), ("talk", "silent")):
        if kind == "sessions":
            labels = np.repeat(np.arange(clusters), 2 * rng.integers(4, 21, clusters)).reshape(
                -1, 2
            )
        else:
            labels = np.array([rng.permutation(clusters)[:2] for _ in range(4 * clusters)])
        a = rng.random((*labels.shape, 4)) < rng.beta(1, 2, clusters)[labels][..., None]
        dyad, seat, round = np.indices(a.shape).reshape(3, -1)
        frames.append(
            pl.DataFrame(
                {
                    "dyad": dyad,
                    "seat": seat,
                    "round": round,
                    "a": a.ravel(),
                    "n": labels[dyad, seat],
                }
                | {"context": str(run), "treatment": treatment}
            )
        )
    turns = pl.concat(frames).with_columns(
        **dict.fromkeys(["variant", "model", "game"], pl.lit("x")),
        action=pl.col("a").replace_strict({True: "A", False: "B"}),
    )
    column = {"sessions": "cluster", "subjects": "subject"}[kind]
    labelled = turns.with_columns(pl.format("{} {} {}", "context", "treatment", "n").alias(column))
    contrast = Contrast(measure="rate_a", levels=("talk", "silent"))
    return {"respected": _passing(labelled, contrast), "ignored": _passing(turns, contrast)}


def with_rare_dyads(dyads, runs):
    """Equal means, but 15% of one arm's dyads settle where the rest alternate."""
    rng, passes = np.random.default_rng(dyads), []
    for run in range(runs):
        rates = rng.choice([0.98, 0.02], dyads, p=[0.85, 0.15]), np.full(dyads, 0.836)
        arms = tuple({"m": Sample(rng.binomial(18, rate)[:, None] / 18)} for rate in rates)
        draws = tuple(RESAMPLER.bootstrap(arm, (run, side)) for side, arm in enumerate(arms))
        passes.append(estimate(RESAMPLER.differences(arms, draws, run)["m"]).p <= 0.05)
    return np.mean(passes)


def audits(dyads, equal, runs, baseline_effect, variant_effect):
    """The audit's overall rows and those of its silent levels, one for each run."""
    (silent, talk), frames = design(dyads, equal), []
    for seed, (variant, effect) in enumerate(
        {"baseline": baseline_effect, "v": variant_effect}.items()
    ):
        frames.append(arm_turns(runs, "silent", *silent, 0.5 + effect / 2, 2 * seed, variant))
        frames.append(arm_turns(runs, "talk", *talk, 0.5 - effect / 2, 2 * seed + 1, variant))
    arms, by_run = arms_of([pl.concat(frames)], [switching]), {}
    for stratum in arms:
        by_run.setdefault(stratum.context, {})[stratum] = arms[stratum]
    tables = [analyze_audit(own, RESAMPLER) for own in by_run.values()]
    return [
        pl.concat(table[name].head(1) for table in tables) for name in ("audit", "audit_levels")
    ]


def false_conclusions(dyads, equal, runs):
    """The share of wrong conclusions with no effect, with the same in both, and with one alone."""

    def wrong(effects, right):
        table = audits(dyads, equal, runs, *effects)[0]
        return 1 - table["conclusion"].is_in([*right, "inconclusive"]).mean()

    return {
        "no effect": wrong((0, 0), []),
        "same effect": wrong((0.6, 0.6), ["survives"]),
        "baseline's alone": wrong((0.6, 0), ["vanishes"]),
    }


def paired(dyads, runs):
    """Replay's sign flips and closed-loop play's test, with both sides drawn alike."""
    rng, passes = np.random.default_rng(dyads), []
    for run in range(runs):
        policies = rng.beta(0.5, 0.5, (2, dyads, 2, 10))
        scored = expected_switching(policies[..., :-1], policies[..., 1:])[0].mean(axis=(2, 3))
        # As in real play, a dyad tends either to settle or to alternate.
        played = rng.binomial(18, rng.choice([0.05, 0.95], (2, dyads))) / 18
        replay = estimate(RESAMPLER.paired({"m": scored[0] - scored[1]}, run)["m"])
        ablation = t_estimate(played[0] - played[1])
        passes.append({"replay": replay.p <= 0.05, "ablation": ablation.p <= 0.05})
    return pl.DataFrame(passes).mean().row(0, named=True)


if __name__ == "__main__":
    runs = int(sys.argv[1]) if sys.argv[1:] else 1000
    for dyads in SIZES:
        for equal in (True, False):
            shares = {
                "one cell": effects(dyads, equal, runs),
                "pooled": effects(dyads, equal, runs // 2, cells=2),
                "audit": false_conclusions(dyads, equal, runs // 2),
            }
            print(dyads, "equal" if equal else "unequal", shares, flush=True)
        print(dyads, "random endings", random_endings(dyads, runs), flush=True)
        print(dyads, "paired", paired(dyads, runs), flush=True)
        print(dyads, "rare dyads", with_rare_dyads(dyads, runs), flush=True)
        print(dyads, "declared", declared(dyads, runs), flush=True)
    for kind, clusters in product(("sessions", "subjects"), (3, 6, 20)):
        print(clusters, kind, clustered(kind, clusters, runs), flush=True)
