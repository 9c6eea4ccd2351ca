"""A report on the paper's grid from synthetic numbers: `python tests/synthetic_study.py DIR`."""

import sys
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
from support.synthetic import markov_turns, with_policies

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.inference.pooling import Stratum
from dyadlab.analysis.report import Report, write_tables
from dyadlab.analysis.tables.activations import analyze_activations
from dyadlab.analysis.tables.replay import analyze_replay
from dyadlab.experiments.counterfactuals import CROSSINGS
from dyadlab.files import BUNDLED
from dyadlab.reporting.latex import write_latex
from dyadlab.reporting.page import write_page
from dyadlab.reporting.plotting.drawing import save
from dyadlab.stages import STAGES
from dyadlab.stages.activation_jobs import ActivationJobs
from dyadlab.stages.replay import talk_cells
from dyadlab.stages.stage import Questions
from dyadlab.study.study import Study
from dyadlab.workflow.design import design_of
from dyadlab.workflow.provenance import describe, provenance

# The paper's grid has no sweep, no larger game, no questions off the record, and no plan.
ABSENT = ("dose_response", "tournament", "plane", "actions", "comprehension", "beliefs", "plan")
COVERED = [stage for name, stage in STAGES.items() if name not in ABSENT]
HOSTILE = [
    "</script><script>window.hacked = 1</script>",
    "=1+1",
    r"\input{x}",
    "<img src=x onerror=hacked=1>",
]
VARIANTS = {
    "no-penalty": 0.2,
    "swapped-labels": 1,
    "summary-table": -0.3,
}  # the share of the effect kept


def _grid(**axes):
    return pl.DataFrame(list(product(*axes.values())), list(axes), orient="row")


def _behaviour(study, rng):
    strength = dict(zip(study.config.models, (0.8, 0.08, 0.7, 0.14)))
    frames = []
    for seed, (variant, kept) in enumerate({"baseline": 1, **VARIANTS}.items()):
        rates = {
            name[1:]: np.clip(
                0.22
                + kept * strength[name.model] * (name.treatment == "silent")
                + rng.normal(0, 0.06),
                0,
                1,
            )
            for name in study.grid
            if name.variant == variant
        }
        frames.append(
            markov_turns(rates, study.config.dyads, seed=seed).with_columns(variant=pl.lit(variant))
        )
    first = (pl.col("dyad") == 0) & (pl.col("seat") == 0)
    hostile = pl.col("round").replace_strict(dict(enumerate(HOSTILE, 1)), default=None)
    plain = pl.format(
        "{} {} in round {}, says this synthetic message, which is as long as a model's would be.",
        pl.when(seat=0).then(pl.lit("I will choose")).otherwise(pl.lit("Let's both choose")),
        pl.when(pl.col("round") % 3 == 0).then(pl.lit("A")).otherwise("action"),
        "round",
    )
    failed = pl.when(dyad=1, seat=0, context="social", game="harmony", treatment="talk")
    return pl.concat(frames).with_columns(
        message=pl.when(treatment="talk").then(pl.when(first).then(hostile).fill_null(plain)),
        reply=failed.then(hostile),
        error=failed.then(pl.when(hostile.is_not_null()).then(pl.lit("no choice in the reply"))),
        p_a=0.5,
    )


def _scores(study, conditions, rng):
    grid = _grid(
        condition=conditions,
        dyad=range(min(20, study.config.dyads)),
        seat=(0, 1),
        round=range(1, 11),
    )
    sharpness = {
        model: dict(zip(conditions, rng.uniform(0.5, 2.5, len(conditions))))
        for model in study.config.models
    }
    return {
        Stratum(*name[:4]): grid.with_columns(
            model=pl.lit(name.model),
            label_mass=0.9,
            censored=False,
            p_a_recorded=0.5,
            p_a_as_played=0.5,
        )
        .with_columns(
            p_a=1
            / (
                1
                + np.exp(
                    rng.normal(-grid["condition"].replace_strict(sharpness[name.model]).to_numpy())
                )
            )
        )
        .pipe(with_policies)
        for name in talk_cells(study, ["baseline"])
    }


def _activations(study, rng):
    steering, turns = [], []
    for group in ActivationJobs.of(study):
        names = {key: [value] for key, value in zip(("variant", "model", "game"), group.name)}
        arms = [(0, "clean"), *product(group.layers, ("learned", "mean", "random_1", "random_2"))]
        for layer, arm in arms:
            bump = {"learned": 0.6, "mean": 0.2}.get(arm, 0.05) * np.exp(-(((layer - 22) / 3) ** 2))
            rates = {
                (*group.name[1:], context, "talk"): 0.06 + bump for context in study.config.contexts
            }
            turns.append(
                markov_turns(rates, 10, seed=int(rng.integers(10**6))).with_columns(
                    layer=layer, arm=pl.lit(arm), error=pl.lit(None, pl.String)
                )
            )
        grid = _grid(
            **names,
            context=study.config.contexts,
            dyad=[0],
            seat=[0],
            round=[1],
            condition=["c"],
            layer=group.layers,
            direction=["learned", "random_1", "random_2", "random_3"],
            strength=[-1.0, 1.0],
        )
        slope = (pl.col("direction") == "learned") * (pl.col("layer") - 16).clip(0) / 4
        steering.append(
            grid.with_columns(margin=slope * pl.col("strength") + rng.normal(0, 0.3, len(grid)))
        )
    captured = pl.concat(steering).with_columns(gap_mean=0.01, gap_max=0.03)
    return analyze_activations(
        pl.concat(steering), pl.concat(turns), captured, study.config.analysis
    )


def write_synthetic_tables(folder, dyads, resamples):
    variants = {
        name: Study.load().catalogue.variants[name] | {"contexts": "neutral"} for name in VARIANTS
    }
    overrides = {
        "study": "synthetic",
        "synthetic": True,
        "dyads": dyads,
        "analysis": {"resamples": resamples},
        "contrasts": [
            {"measure": "rate_a", "levels": ["talk", "silent"]},
            {"levels": ["talk", "silent"], "across": {"model": ["qwen2.5-7b", "falcon3-7b"]}},
        ],
    }
    overrides |= {"variants": list(VARIANTS), "define": {"variants": variants}}
    study, rng = Study.load([BUNDLED / "config/paper.yaml"], overrides), np.random.default_rng(0)
    estimator, turns = Estimator(study.config.analysis), _behaviour(study, rng)
    conditions = list(study.conditions)
    scores = _scores(study, conditions, rng), _scores(study, list(map(str, CROSSINGS)), rng)
    tables, asked = _activations(study, rng), Questions.defined_here(study.config.contrasts)
    for stage in STAGES.values():
        tables |= stage.analyze_turns([turns], estimator, asked) or {}
    tables |= analyze_replay(*scores, conditions, min(20, dyads), estimator)
    write_tables(folder, tables | {f"{stage}_provenance": provenance([]) for stage in STAGES})
    report = Report(folder)
    design = design_of(study.grid, study.cell)
    report.write_about(describe(study) | {"left_to_server": {}, "design": design})
    return report


def write_report(folder, dyads=100, resamples=10_000):
    report = write_synthetic_tables(folder, dyads, resamples)
    for stage in COVERED:
        write_latex(report, stage)
        for name in stage.figures:
            save(stage, name, report)
    write_page(report, COVERED)
    return report


if __name__ == "__main__":
    write_report(Path(sys.argv[1]))
