"""Experiment 3: find a direction in the residual stream, steer along it, and remove it."""

from collections.abc import Iterable, Iterator

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.tables.activations import analyze_activations, no_activations
from dyadlab.analysis.tables.warnings import warnings_table
from dyadlab.old_results import with_cut_off_answers_refused
from dyadlab.reporting.section import FigureEntry, LatexTable
from dyadlab.reporting.sections.activations.findings import findings, methods
from dyadlab.stages.activation_jobs import ActivationJobs
from dyadlab.stages.replay import check_variants, lacks_talk
from dyadlab.stages.stage import Job, Stage, Tables
from dyadlab.study.study import Study


def jobs(study: Study) -> Iterator[Job]:
    return (job for group in ActivationJobs.of(study) for job in group)


def skip_reason(study: Study) -> str | None:
    no_model = (
        "`activations` has nothing to run: it needs a model with local weights and a simultaneous "
        "2×2 game. Check `activations: {models: [...], games: [...]}`."
    )
    no_talk = lacks_talk("activations", study, study.config.activations.variants)
    return no_talk or (None if ActivationJobs.of(study) else no_model)


def check(study: Study) -> None:
    error = study.sources.error
    check_variants("activations", study, study.config.activations.variants)
    for group in ActivationJobs.of(study):
        (variant, model, _), depth, layers = group.name, group.depth, group.layers
        if group.model.url:
            raise error(("activations", "models"), f"{model} is behind a server, out of reach")
        if len(group.recorded[0].models) > 1:
            raise error(
                ("activations", "variants"),
                f"the variant '{variant}' seats a second model, which ablation can't. Leave it "
                "out, or leave activations out of `stages`",
            )
        if not layers:
            raise error(
                ("define", "models", model),
                "activations need the model's `depth`, its number of layers. Give that, or "
                "`activations: {layers: [...]}`, or leave activations out of `stages`",
            )
        if depth and layers[-1] > depth:
            problem = f"layer {layers[-1]} is beyond {model}, which has {depth}"
            raise error(("activations", "layers"), problem)


def analyze(study: Study, estimator: Estimator) -> Tables:
    def rows(made: Iterable[Job]) -> pl.DataFrame:
        frames = (job.result.read()[0].drop("mean", strict=False) for job in made)
        return pl.concat(frames, how="diagonal_relaxed")

    def closed_loop_turns(group: ActivationJobs) -> pl.DataFrame:
        turns = rows([group.play_clean, *map(group.ablate, group.layers)])
        return with_cut_off_answers_refused(turns, dict(group.recorded[0].settings))

    captured = {group: rows([group.capture]) for group in ActivationJobs.of(study)}
    groups = [group for group, gaps in captured.items() if len(gaps)]
    tables = no_activations()
    if groups:
        tables = analyze_activations(
            rows(group.steer for group in groups),
            pl.concat(map(closed_loop_turns, groups), how="diagonal_relaxed"),
            pl.concat(captured[group] for group in groups),
            estimator.settings,
        )
    text = "{} has no complete talk dyad to take activations from. Try forced decoding."
    absent = [("no data", text.format("/".join(g.name))) for g in captured if g not in groups]
    tables["activations_warnings"].extend(warnings_table(absent))
    return tables


ACTIVATIONS = Stage(
    name="activations",
    title="Activations",
    rules={
        "capture": lambda study, *name: ActivationJobs(study, *name).capture,
        "directions": lambda study, *name: ActivationJobs(study, *name).directions,
        "steer": lambda study, *name: ActivationJobs(study, *name).steer,
        "play_clean": lambda study, *name: ActivationJobs(study, *name).play_clean,
        "ablate": lambda study, *name: ActivationJobs(study, *name[:3]).ablate(int(name[3])),
    },
    jobs=jobs,
    results=lambda study: (job.result for job in jobs(study)),
    skip_reason=skip_reason,
    check=check,
    analyze=analyze,
    tables=("layers", "ablation_arms", "ablation_transcripts", "engine_agreement"),
    latex={
        "layers": LatexTable(
            "model game layer outcome control effect q verdict",
            "The learned direction minus each control: switching in percentage points with 95% "
            "intervals, slopes in logits.",
        )
    },
    figures={
        "steering": FigureEntry(
            "Experiment 3: steering",
            "How far logit(A) − logit(B) moves on held-out decisions when a layer's direction is "
            "added, beside the mean of random directions of the same length. Below, their "
            "difference, with a 95% interval from the spread of the random ones; there, filled "
            "marks pass the correction.",
        ),
        "ablation": FigureEntry(
            "Experiment 3: closed-loop ablation",
            "The change in switching when the direction is removed during play, beside two "
            "controls. If a random displacement does as much, the layer is fragile and the "
            "direction not special; the lower row tests that. Bars are 95% intervals; "
            "filled marks pass the correction.",
        ),
        "ablation_raster": FigureEntry(
            "Experiment 3: clean and ablated play",
            "The same dyads with the same random draws, untouched and with the direction removed, "
            "at the layer with the largest estimate, whether or not that passes its test.",
        ),
    },
    signs="A change is ablated minus clean, so a positive one means less stable play.",
    findings=findings,
    methods=methods,
)
