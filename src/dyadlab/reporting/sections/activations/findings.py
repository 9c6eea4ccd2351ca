from collections.abc import Iterator

import polars as pl

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import listing, model_of, number, q_note, with_interval, with_q
from dyadlab.results import MODEL_GAME


def findings(report: Report) -> Iterator[str]:
    table = report["layers"].drop_nulls("effect")
    for _, rows in table.group_by(MODEL_GAME, maintain_order=True):
        switching = rows.filter(outcome="switching")
        if "clean" in switching["control"]:
            yield _ablation(report, switching)
        if len(slopes := rows.filter(outcome="slope")):
            yield _steering(report, slopes)


def _ablation(report: Report, rows: pl.DataFrame) -> str:
    clean = rows.filter(control="clean")
    ranked = clean.sort(pl.col("effect").abs(), descending=True, maintain_order=True)
    top = ranked.row(0, named=True)
    removing = f"removing the direction in {model_of(report, top)}"
    text = (
        f"In {report.title('game', top['game'])}, {_changes(removing, clean)}. "
        f"{_against_random(clean, rows.filter(control='random'))}"
        f"The largest estimate, at layer {top['layer']}, is {with_q(top)}"
    )
    if top["n_without_errors"] < top["n"]:
        text += (
            f", or {number(top['effect_without_errors'])} in the "
            f"{top['n_without_errors']} of {top['n']} pairs that had no unusable answer"
        )
    return text + "."


def _steering(report: Report, slopes: pl.DataFrame) -> str:
    top = slopes.sort("p", nulls_last=True, maintain_order=True).row(0, named=True)
    adding = f"adding the direction in {model_of(report, top)}"
    if moves := _passed(slopes, positive="toward A", negative="toward B"):
        claim = f"{adding} moved the choice further than random directions do: {moves}"
    else:
        claim = f"the test can't tell whether {adding} moves the choice further than a random one"
    return (
        f"In {report.title('game', top['game'])}, {claim}. The clearest difference, at layer "
        f"{top['layer']}, is {with_interval(top, scale=1, digits=2)} logits{q_note(top['q'])}."
    )


def _passed(rows: pl.DataFrame, **words: str) -> str:
    """Name the layers that have each verdict, after the words for it."""
    return ", and ".join(
        f"{phrase} at {_layers(layers)}"
        for verdict, phrase in words.items()
        if len(layers := rows.filter(verdict=verdict)["layer"])
    )


def _layers(layers: pl.Series) -> str:
    return f"{'layers' if len(layers) > 1 else 'layer'} {listing(map(str, layers))}"


def _changes(removing: str, clean: pl.DataFrame) -> str:
    if not clean["p"].count():
        return f"{removing} could not be tested, for lack of pairs"
    if changes := _passed(clean, positive="raised switching", negative="lowered switching"):
        return f"{removing} {changes}"
    return f"the test can't tell whether {removing} changes switching at any layer"


def _against_random(clean: pl.DataFrame, random: pl.DataFrame) -> str:
    """Say at which layers a change goes further than a random displacement's."""
    changed = clean.filter(pl.col("verdict").is_in(PASSING)).select("layer", "verdict")
    beyond = changed.join(random, ["layer", "verdict"], "semi", maintain_order="left")["layer"]
    rest = changed["layer"].filter(~changed["layer"].is_in(beyond.to_list()))
    control = "a random displacement of equal length"
    sentences = []
    if len(beyond):
        sentences.append(f"At {_layers(beyond)} it did so more than {control}. ")
    if len(rest):
        sentences.append(f"At {_layers(rest)} it was not shown to do more than {control}. ")
    return "".join(sentences)


def methods(report: Report) -> Iterator[str]:
    config = report.about["config"]
    chosen = config["activations"]
    yield (
        f"Directions were built on half of the decisions of up to {chosen['dyads']} talk dyads "
        f"a context and tested on the other half. In closed-loop play ({chosen['dyads']} dyads "
        f"a context, repeat penalty {chosen['repeat_penalty']:g} unless a variant sets it), "
        "their removal was compared with clean play, with setting the component to its mean, "
        f"and with {chosen['random_controls']} random displacement(s) of equal length, by "
        "paired tests corrected across layers. Against random controls, a direction passes only "
        "if it lies outside the spread of the random directions, which layers.csv counts."
    )
    if config["decoding"] == "free" and config["analysis"]["failed_dyads"] == "drop":
        yield "There, a dyad with an unusable answer was kept, with that answer scored as B."
    if chosen["variants"] != ["baseline"]:
        variants = listing(report.title("variant", name) for name in chosen["variants"])
        yield f"Closed-loop play was run under: {variants}."
