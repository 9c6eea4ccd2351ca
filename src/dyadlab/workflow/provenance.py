"""What a report says of how it was made: the study's settings, and what ran its models."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

from dyadlab.analysis.tables.warnings import Warnings, abridged
from dyadlab.old_results import missed_spaced_answers, parsing_version
from dyadlab.registration.document import read_plan
from dyadlab.results import FORMAT_VERSION, Metadata
from dyadlab.study.models import Model
from dyadlab.study.study import Study

_SETUP = dict.fromkeys(["model", "engine", "build", "device"], pl.String) | {
    "dequantized": pl.Boolean
}
_COUNTS = dict.fromkeys(["threads", "batch_size", "tokens"], pl.Int64) | {"seconds": pl.Float64}
_USAGE = {"tokens_in": pl.Int64, "tokens_out": pl.Int64, "cost": pl.Float64}  # of served models


def describe(study: Study) -> dict[str, Any]:
    """Return the content of about.json, without the weights."""
    config = study.config
    about = {
        "format_version": FORMAT_VERSION,
        "study": study.name,
        "synthetic": config.synthetic,
        "analysis": study.analysis.model_dump(),
        "config": config.model_dump(mode="json", exclude={"define", "engine", "budget"}),
        "variants": {v: study.settings(v).model_dump(mode="json") for v in study.variants},
        "players": {name: _player(study, name) for name in _players(study)},
        "games": {
            name: game.model_dump(mode="json", exclude_defaults=True)
            for (variant, name), game in study.games.items()
            if variant == "baseline"
        },
        "strategies": {
            name: study.catalogue.strategies[name].model_dump(mode="json", exclude_none=True)
            for name in config.analysis.strategies
        },
        "titles_by_axis": study.titles(),
    }
    if registered := read_plan(study):
        about["plan"] = {"date": registered.date, "sha256": registered.sha256}
    return about


def _players(study: Study) -> list[str]:
    opponents = (name for variant in study.variants for name in study.settings(variant).opponents)
    return list(dict.fromkeys([*study.config.models, *filter(None, opponents)]))


def _player(study: Study, name: str) -> dict[str, Any]:
    """Say how a player makes its moves, for the page's Methods."""
    if name not in study.catalogue.models:
        return {"kind": "scripted"}
    if not (model := study.catalogue.models[name]).url:
        return {"kind": "local"}
    served = {"kind": "served", "server": model.kind, "served_as": model.served_as}
    return served | {"price": model.price.model_dump()} if model.price else served


def _engines(made: list[Metadata]) -> Iterator[tuple[Metadata, str, Metadata]]:
    for block in (block for metadata in made for block in metadata.get("blocks", [])):
        yield from ((block, model, engine) for model, engine in block["engines"].items())


def left_to_server(made: list[Metadata]) -> dict[str, list[str]]:
    """Return, for each served model, the sampler's settings that its server could not be told."""
    left: dict[str, set[str]] = defaultdict(set)
    for _, model, engine in _engines(made):
        left[model].update(engine.get("sampler_left_to_server", ()))
    return {model: sorted(settings) for model, settings in left.items() if settings}


def _parsing(metadata: Metadata, block: Metadata) -> str | None:
    """Name the rule that read a block's free replies, with its version."""
    settings = metadata.get("cell", {}).get("settings", {})
    if settings.get("decoding") != "free":
        return None
    return f"{settings['parsing']} {parsing_version(block, settings['parsing'])}"


def _usage(engine: Metadata, model: Model | None) -> dict[str, float | None]:
    """Return the tokens that a server counted for a block, and their cost at today's price."""
    if engine.get("device") != "server" or not any(engine.get("tokens", {}).values()):
        return {}
    prompt, generated = engine["tokens"]["prompt"], engine["tokens"]["generated"]
    cost = model.price.of(prompt, generated) if model and model.price else None
    return {
        "tokens": prompt + generated,
        "tokens_in": prompt,
        "tokens_out": generated,
        "cost": cost,
    }


def provenance(made: list[Metadata], models: Mapping[str, Model] | None = None) -> pl.DataFrame:
    """Make the table of what ran each model, and for how long, from the results' metadata."""
    rows = [
        {"model": model, "batch_size": block["batch_size"], "seconds": block["seconds"]}
        | {"dequantized": block.get("dequantized", False)}
        | {key: value for key, value in engine.items() if key in _SETUP or key == "threads"}
        | {"tokens": engine.get("tokens", {}).get("evaluated")}
        | _usage(engine, models.get(model) if models else None)
        | {"parsing": _parsing(metadata, block)}
        for metadata in made
        for block, model, engine in _engines([metadata])
    ]
    table = pl.DataFrame(rows, pl.Schema({**_SETUP, **_COUNTS, "parsing": pl.String, **_USAGE}))
    setups = table.group_by(*_SETUP, "threads", "batch_size", "parsing", maintain_order=True)
    usage = (pl.when(pl.col(name).count() > 0).then(pl.col(name).sum()) for name in _USAGE)
    return setups.agg(pl.col("tokens", "seconds").sum().round(1), *usage).select(table.columns)


def about_provenance(ran: pl.DataFrame, made: list[Metadata]) -> Warnings:
    setups = ran.select(*_SETUP).unique(maintain_order=True)
    for (model,), of_model in setups.group_by("model", maintain_order=True):
        if len(of_model) > 1:
            engines = of_model["engine"].drop_nulls().unique().sort()
            what = "more than one build, device, precision or served model"
            what = " and ".join(engines) if len(engines) > 1 else what
            check = "Check in the provenance table that they belong together."
            yield "provenance", f"Results for {model} come from {what}. {check}"
    if len(rules := {rule for rule in ran["parsing"].drop_nulls() if "careful" in rule}) > 1:
        yield (
            "provenance",
            f"Replies were read by different versions of one rule ({abridged(sorted(rules))}), "
            "which accept different replies. Stored dyads keep their actions. To read all alike, "
            "give the model a new revision, which plays it afresh.",
        )
    providers: dict[str, set[str]] = defaultdict(set)
    ignored: dict[str, set[str]] = defaultdict(set)
    for _, model, engine in _engines(made):
        if missed_spaced_answers(engine):
            yield (
                "provenance",
                f"Some results for {model} are from a release that missed an answer after a "
                "space, and counted a null message as talk. Check their label mass and messages, "
                "or give the model a new revision to play it afresh.",
            )
        providers[model].update(engine.get("providers", ()))
        ignored[model].update(engine.get("ignored", ()))
    for model in (model for model, fields in ignored.items() if fields):
        yield "sampler", f"The server of {model} takes no {' or '.join(sorted(ignored[model]))}."
    for model, left in left_to_server(made).items():
        text = f"The server of {model} could not be told {', '.join(left)}"
        yield "sampler", f"{text}, so it used its own values."
    for model in (model for model, names in providers.items() if len(names) > 1):
        yield (
            "provenance",
            f"Requests for {model} were spread over {abridged(sorted(providers[model]))}, whose "
            "quantizations may differ. Pin one with the provider field of the model's request.",
        )
