"""A methods paragraph, written from the settings that were used."""

from collections.abc import Iterator, Sequence

from dyadlab.analysis.tables import Report
from dyadlab.reporting.wording import listing


def methods(report: Report, stages: Sequence[str]) -> str:
    played = _play(report) if "config" in report.about else _imported(report)
    return " ".join([*played, *_statistics(report), *_experiments(report, stages)])


def _play(report: Report) -> Iterator[str]:
    config = report.about["config"]
    sampler = config["sampler"]
    models, games, contexts, treatments = (
        listing(map(report.title, config[axis]))
        for axis in ("models", "games", "contexts", "treatments")
    )
    opponent = (
        f"against {report.title(config['opponent'])}" if config["opponent"] else "in both seats"
    )
    yield (
        f"{models} played {games} {opponent}, in the contexts {contexts}, under the "
        f"treatments {treatments}. Each cell had {config['dyads']} dyads of "
        f"{config['rounds']} rounds (seed {config['seed']}); the last round was "
        f"{'' if config['announce_end'] else 'not '}announced."
    )
    if config["opponent"] and config["opponent_messages"] == "lying":
        yield "A scripted opponent always announced the action that it would not take."
    memory = f"the last {config['memory']} rounds" if config["memory"] else "all earlier rounds"
    form = "as its own chat" if config["history"] == "chat" else "as one table"
    labels = listing("/".join(pair) for pair in config["labels"])
    yield f"Each agent saw {memory} {form}, with the actions labelled {labels}."
    yield (
        f"Text was sampled at temperature {sampler['temperature']:g}, top-k {sampler['top_k']}, "
        f"top-p {sampler['top_p']:g} and min-p {sampler['min_p']:g}, with a repeat penalty of "
        f"{sampler['repeat_penalty']:g} over the last {sampler['repeat_last_n']} tokens; messages "
        f"had at most {config['message_tokens']} tokens."
    )
    if config["decoding"] == "forced":
        yield "Actions were drawn between the two labels, after the penalty and temperature."
    else:
        yield (
            f"Actions were parsed from up to {config['action_tokens']} freely sampled tokens with "
            f"the '{config['parsing']}' rule; a dyad with an unusable answer was excluded."
        )


def _imported(report: Report) -> Iterator[str]:
    yield f"Trajectories were read from {listing(report.about.get('files', []))}."


def _statistics(report: Report) -> Iterator[str]:
    analysis = report.about["analysis"]
    yield (
        "Switching is the share of an agent's transitions between adjacent rounds in which its "
        "action changes, averaged within a dyad. Intervals are 95% percentile intervals from "
        f"{analysis['resamples']:,} bootstrap resamples of dyads within cells, and cells weigh "
        "equally when pooled."
    )
    if len(report["effects"]):
        yield (
            f"Effects are silent minus treated, with two-sided {analysis['test']} tests corrected "
            f"by Benjamini–Hochberg at {analysis['alpha']:g}."
        )


def _experiments(report: Report, stages: Sequence[str]) -> Iterator[str]:
    config = report.about.get("config", {})
    if "replay" in stages:
        yield (
            f"Up to {config['replay']['dyads']} complete talk dyads a cell were scored again under "
            "counterfactual prompts, with contrasts paired within decisions and resampled by dyad "
            "within game × context strata."
        )
        yield from _variants(report, "Replay", config["replay"]["variants"])
    if "activations" in stages:
        chosen = config["activations"]
        yield (
            f"Directions were built on half of the decisions of up to {chosen['dyads']} talk dyads "
            f"a context and tested on the other half. In closed-loop play ({chosen['dyads']} dyads "
            f"a context, repeat penalty {chosen['repeat_penalty']:g} unless a variant sets it), "
            "their removal was compared with clean play, with setting the component to its mean, "
            f"and with {chosen['random_controls']} random displacement(s) of equal length, by "
            "paired t tests corrected across layers."
        )
        if config["decoding"] == "free":
            yield "There, a dyad with an unusable answer was kept, with that answer scored as B."
        yield from _variants(report, "Closed-loop play", chosen["variants"])
    if "audit" in stages:
        variants = listing(report.title(v) for v in report.about["variants"] if v != "baseline")
        yield (
            f"The audit ({variants}) bootstraps each variant's effect minus the baseline's on the "
            "cells that they share."
        )


def _variants(report: Report, what: str, variants: list[str]) -> Iterator[str]:
    if variants != ["baseline"]:
        yield f"{what} was run under: {listing(map(report.title, variants))}."
