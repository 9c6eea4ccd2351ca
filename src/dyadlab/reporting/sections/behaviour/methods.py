"""The page's Methods for the behavioural study: how it was played, and how it was analysed."""

from collections.abc import Iterator

from dyadlab.analysis.report import Report
from dyadlab.money import money
from dyadlab.reporting.sections.behaviour.imported import imported_methods
from dyadlab.reporting.wording import Row, control, in_sentence, listing
from dyadlab.study.fields import listed
from dyadlab.study.sweep import as_text

_WELCH = "Welch's t, with half a pseudo-dyad added at each end of the scale"
_REASONING = {"scratchpad": "wrote a private scratchpad", "native": "used its own thinking"}


def methods(report: Report) -> Iterator[str]:
    if "config" in report.about:
        yield from _play(report, report.about["config"] | report.about["variants"]["baseline"])
        yield from imported_methods(report)
    else:
        files = list(report.about["files"])
        named = listing(files) if len(files) <= 4 else f"the {len(files)} files listed below"
        yield f"Trajectories were read from {named}."
    yield from _analysis(report)


def _play(report: Report, config: Row) -> Iterator[str]:
    models, games, contexts, treatments = (
        listing(report.title(axis, name) for name in config[f"{axis}s"])
        for axis in ("model", "game", "context", "treatment")
    )
    is_pair = all(shape.seats == 2 for shape in report.shapes.values())
    seats = "in both seats" if is_pair else "in all seats"
    if config["opponent"]:
        seats = f"against {listing(report.title('model', n) for n in listed(config['opponent']))}"
    exception = ", not in every combination" if config["exclude"] else ""
    yield (
        f"{models} played {games} {seats}, in the contexts {contexts}, under the treatments "
        f"{treatments}{exception}. Each cell had {config['dyads']} dyads of {_length(config)}"
    )
    yield from _games(report)
    if config["reuse"]:
        yield "Dyads that another study had played under the same settings and seed were reused."
    if noise := config["noise"]:
        yield (
            f"Each action was changed into another with a chance of {noise:g}, as agents were "
            "told. Outcomes and payoffs use the action that was played, and an agent's own "
            "behaviour the one that it chose."
        )
    if config["opponent"] and config["opponent_messages"] == "lying":
        yield "A scripted opponent always announced the action that it would not take."
    kinds = {player["kind"] for player in report.about["players"].values()}
    if kinds != {"scripted"}:
        yield from _prompts(report, config)
        yield from _sampling(report, config)
    if config["sweep"]:
        yield f"That is the baseline; a sweep varied {listing(config['sweep'])}."


def _games(report: Report) -> Iterator[str]:
    for name, game in report.about["games"].items():
        facts = [
            f"{key} {as_text(key, value)}" for key, value in game.get("parameters", {}).items()
        ]
        if "seats" in game:
            facts.insert(0, f"{game['seats']} seats, which make one “dyad”")
        if game.get("in_turns"):
            facts.append("choices made one after another")
        if facts:
            yield f"{report.title('game', name)} had {listing(facts)}."


def _length(config: Row) -> str:
    rounds, seed = config["rounds"], f"(seed {config['seed']})"
    if chance := config["continuation"]:
        return (
            f"random length {seed}, the same in every cell. Agents were told that after each "
            f"round their match went on with a chance of {chance:g}, but not that it ended after "
            f"{rounds} rounds at the latest, which cuts short {chance**rounds:.1%} of such matches."
        )
    if rounds == 1:
        return f"one round {seed}, as agents were told."
    told = "announced" if config["announce_end"] else "not announced"
    return f"{rounds} rounds {seed}; the last round was {told}."


def _prompts(report: Report, config: Row) -> Iterator[str]:
    personas = config["personas"] or []
    named = [f"Seat {seat}" for seat in range(len(personas))] if personas[1:] else ["Each seat"]
    if 1 < len(personas) < max(shape.seats for shape in report.shapes.values()):
        named[-1] = "Each further seat"
    for seats, persona in zip(named, personas):
        if persona:
            yield f"{seats} was privately told: “{persona}”"
    if how := _REASONING.get(config["reasoning"]):
        yield f"Before each action a model {how}, for up to {config['reasoning_tokens']:,} tokens."
    memory = f"the last {config['memory']} rounds" if config["memory"] else "all earlier rounds"
    form = "as its own chat" if config["history"] == "chat" else "as one table"
    labels = f", with the actions labelled {_labels(report, config)}" if config["labels"] else ""
    yield f"Each agent saw {memory if config['rounds'] > 1 else 'the round'} {form}{labels}."
    if report["arms"]["messages"].sum():
        ending = ", and ended with their first sentence" if config["single_sentence"] else ""
        yield f"Messages had at most {config['message_tokens']} tokens{ending}."


def _labels(report: Report, config: Row) -> str:
    def named(pairs: list[list[str]]) -> str:
        return listing("/".join(pair) for pair in pairs)

    if not isinstance(labels := config["labels"], dict):
        return named(labels)
    return "; ".join(
        f"{named(labels[game])} in {report.title('game', game)}"
        for game in config["games"]
        if game in labels
    )


def _sampling(report: Report, config: Row) -> Iterator[str]:
    players = report.about["players"]
    served = {name: player for name, player in players.items() if player["kind"] == "served"}
    if any(player["kind"] == "local" for player in players.values()):
        yield f"Local models sampled text with {_sampler(config['sampler'], [])}."
    for name, player in served.items():
        left = report.about["left_to_server"].get(name, [])
        text = (
            f"{report.title('model', name)} was reached through a server of the kind "
            f"'{player['server']}', as '{player['served_as']}', and asked for "
            f"{_sampler(config['sampler'], left)}"
        )
        yield f"{text}; the server chose its own {listing(left)}." if left else f"{text}."
        yield from _usage(report, name, player.get("price"))
    if config["decoding"] == "free":
        yield (
            f"Actions were parsed from up to {config['action_tokens']} freely sampled tokens with "
            f"the '{config['parsing']}' rule."
        )
        return
    yield "Actions were drawn among the labels, by their probabilities at that temperature."
    if served:
        yield "A server gave those among the log-probabilities of its likeliest first tokens."


def _usage(report: Report, model: str, price: Row | None) -> Iterator[str]:
    rows = report["behaviour_provenance"].filter(model=model).drop_nulls("tokens_in")
    if rows.is_empty():
        return
    sent, written = rows["tokens_in"].sum(), rows["tokens_out"].sum()
    text = f"By its server's count, play took {sent:,} tokens in and {written:,} out"
    if price:
        cost = money(float(rows["cost"].sum()))
        text += f", which cost {cost} at {price['input']:g} and {price['output']:g} a million"
    yield f"{text}."


def _sampler(sampler: Row, left_to_server: list[str]) -> str:
    penalty = "no repeat penalty"
    if sampler["repeat_penalty"] != 1:
        penalty = (
            f"a repeat penalty of {sampler['repeat_penalty']:g} over the last "
            f"{sampler['repeat_last_n']} tokens"
        )
    settings = {
        "temperature": f"temperature {sampler['temperature']:g}",
        "top_k": f"top-k {sampler['top_k']}",
        "top_p": f"top-p {sampler['top_p']:g}",
        "min_p": f"min-p {sampler['min_p']:g}",
        "repeat_penalty": penalty,
    }
    return listing(text for name, text in settings.items() if name not in left_to_server)


def _analysis(report: Report) -> Iterator[str]:
    analysis, measure, arms = report.about["analysis"], report.measure, report["arms"]
    weighing = "every dyad weighs the same" if measure.weight is None else "every round counts once"
    yield (
        f"{measure.title} is {in_sentence(measure.meaning)} Within a cell {weighing}, and cells "
        "weigh equally when pooled."
    )
    if arms["failed"].sum():
        fate = (
            "counts up to the round before" if analysis["failed_dyads"] == "keep" else "is left out"
        )
        yield f"A dyad with an unusable answer {fate}."
    resamples = f"{analysis['resamples']:,}"
    yield {
        "welch": f"Intervals (95%) and two-sided tests are from {_WELCH}.",
        "permutation": f"Intervals (95%) are from {_WELCH}. Two-sided tests are studentized "
        f"permutation tests, with {resamples} permutations.",
        "bootstrap": "For levels and contrasts, intervals (95%) and two-sided tests are from "
        f"{resamples} bootstrap resamples of dyads within cells.",
    }[analysis["test"] if arms["clusters"].has_nulls() else "welch"]
    if arms["clusters"].count():
        yield (
            "Where dyads share a subject, a cluster or a random length, a t test takes its "
            "variances from a jackknife over those."
        )
    if len(report["effects"]):
        yield (
            f"Effects are treated minus {control(report)}, and their tests are corrected by "
            f"Benjamini–Hochberg at {analysis['alpha']:g}."
        )
