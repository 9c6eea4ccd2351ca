"""What the tables say, in plain sentences. Effects are in points, with 95% intervals."""

from collections.abc import Iterator
from typing import Any

import polars as pl

from dyadlab.analysis.tables import Report
from dyadlab.reporting.wording import holds_zero, listing, number, percent, with_interval

_POOLED = {"game": "all", "context": "all"}
_PASSED = ("stabilizing", "destabilizing", "positive", "negative")


def findings(report: Report, stage: str) -> list[str]:
    tell = {
        "behaviour": _behaviour,
        "replay": _replay,
        "activations": _activations,
        "audit": _audit,
    }
    return list(tell[stage](report))


def _who(report: Report, row: dict[str, str]) -> str:
    variant = "" if row["variant"] == "baseline" else f" ({report.title(row['variant'])})"
    return report.title(row["model"]) + variant


def _tested(row: dict[str, Any]) -> str:
    """An effect with its q, since an interval can exclude zero where the corrected test fails."""
    q = "" if row["q"] is None else " (q < 0.001)" if row["q"] < 0.001 else f" (q = {row['q']:.3f})"
    return f"{with_interval(row)} points{q}"


def _behaviour(report: Report) -> Iterator[str]:
    variant = (
        "baseline" if "baseline" in report["arms"]["variant"] else report["arms"]["variant"][0]
    )
    effects = report["effects"].filter(variant=variant)
    if effects.is_empty():
        yield from _descriptive(report, variant)
    for row in effects.filter(model="all", **_POOLED).iter_rows(named=True):
        name, own = (
            report.title(row["treatment"]).lower(),
            effects.filter(treatment=row["treatment"]),
        )
        if row["effect"] is None:
            yield f"No cell has enough usable dyads to compare {name} with silent play."
            continue
        claim = {
            "stabilizing": f"{name.capitalize()} stabilized play.",
            "destabilizing": f"{name.capitalize()} made play less stable.",
        }.get(row["verdict"], f"No overall effect of {name} was established.")
        yield (
            f"{claim} Agents switched in {percent(row['silent'])} of transitions when silent and "
            f"in {percent(row['treated'])} with {name}: an effect of {_tested(row)}."
        )
        cells = own.filter(pl.col(axis) != "all" for axis in ("model", "game", "context"))
        counts = cells.group_by("verdict").len().sort("len", "verdict", descending=True).iter_rows()
        verdicts = listing(f"{n} {verdict.replace('no_', 'without ')}" for verdict, n in counts)
        yield f"Cell by cell, after correction: {verdicts}."
        models = own.filter(pl.col("model") != "all", **_POOLED)
        if len(models) > 1:
            each = (
                f"{report.title(m['model'])} {with_interval(m)}"
                for m in models.iter_rows(named=True)
            )
            yield f"By model: {'; '.join(each)}."
        yield from _outcomes(report, variant, row["treatment"])


def _outcomes(report: Report, variant: str, treatment: str) -> Iterator[str]:
    table = report["outcomes"].filter(variant=variant, treatment=treatment, model="all", **_POOLED)
    rows = {row["measure"]: row for row in table.drop_nulls("effect").iter_rows(named=True)}
    rate, excess = rows["rate_a"], rows["excess_switching"]
    payoff = ""
    if row := rows.get("payoff"):
        before, after = (number(row[arm], 1, 2, signed=False) for arm in ("silent", "treated"))
        payoff = f", and the payoff per round from {before} to {after}"
    yield (
        f"The rate of A went from {percent(rate['silent'])} to {percent(rate['treated'])}{payoff}. "
        f"Beyond what the rate of A explains, the effect on switching is {_tested(excess)}."
    )


def _descriptive(report: Report, variant: str) -> Iterator[str]:
    yield "There is no silent arm with another beside it, so the results are descriptive."
    levels = report["levels"].filter(
        variant=variant, measure="switching", model="all", context="all"
    )
    for row in (
        levels.iter_rows(named=True)
        if levels["game"].n_unique() > 2
        else levels.filter(game="all").iter_rows(named=True)
    ):
        where = (
            "With cells weighing equally"
            if row["game"] == "all"
            else f"In {report.title(row['game'])}"
        )
        value = with_interval(row, "value", signed=False)
        yield f"{where}, switching was {value}% ({row['n']:,} dyads, {row['treatment']})."


def _replay(report: Report) -> Iterator[str]:
    played = report["message_replay"].filter(condition="partner_as_partner")
    for row in played.drop_nulls("effect").iter_rows(named=True):
        claim = {"stabilizing": "lowered", "destabilizing": "raised"}.get(
            row["verdict"], "had no established effect on"
        )
        yield (
            f"With the history held fixed, the partner's message {claim} expected switching in "
            f"{_who(report, row)}: an effect of {_tested(row)}, of which "
            f"{number(row['drift'])} is drift and {number(row['uncertainty'])} uncertainty."
        )
    for row in (
        report["history_message"].filter(**_POOLED).drop_nulls("effect").iter_rows(named=True)
    ):
        claim = "depended" if row["verdict"] in _PASSED else "was not shown to depend"
        yield (
            f"In {_who(report, row)}, a message's effect {claim} on the partner's last action: "
            f"the interaction is {_tested(row)}."
        )
    strata = report["replay_strata"].drop_nulls("gap_max")
    if len(strata):
        yield (
            "Scored afresh, the played prompts gave a P(A) within "
            f"{strata['gap_max'].to_numpy().max():.3f} of the recorded one."
        )


def _activations(report: Report) -> Iterator[str]:
    table = report["layers"].filter(outcome="switching").drop_nulls("effect")
    for _, rows in table.group_by("variant", "model", "game", maintain_order=True):
        clean = rows.filter(control="clean")
        ranked = clean.sort(pl.col("effect").abs(), descending=True, maintain_order=True)
        for top in ranked.head(1).iter_rows(named=True):
            text = (
                f"In {report.title(top['game'])}, removing the direction in {_who(report, top)} "
                f"{_changes(clean)}. The largest change, at layer {top['layer']}, is {_tested(top)}"
            )
            if top["n_without_errors"] < top["n"]:
                text += (
                    f", or {number(top['effect_without_errors'])} in the "
                    f"{top['n_without_errors']} of {top['n']} pairs that had no unusable answer"
                )
            random = rows.filter(control="random", layer=top["layer"]).drop_nulls("p")
            for row in random.iter_rows(named=True):
                claim = "differs" if row["verdict"] in _PASSED else "can't be told"
                text += f"; it {claim} from a random displacement's: {with_interval(row)}"
            yield text + "."


def _changes(layers: pl.DataFrame) -> str:
    if not layers["p"].count():
        return "could not be tested, for lack of pairs"
    changes = [
        f"{verb} switching at layer{'s' * (len(passed) > 1)} {listing(map(str, passed))}"
        for verb, verdict in (("raised", "positive"), ("lowered", "negative"))
        if len(passed := layers.filter(verdict=verdict)["layer"])
    ]
    return ", and ".join(changes) or "had no established effect on switching at any layer"


def _audit(report: Report) -> Iterator[str]:
    table = report["audit"].filter(pl.col("model") != "all", **_POOLED).drop_nulls("effect")
    for row in table.iter_rows(named=True):
        claim = {"survives": "survives", "reversed": "is reversed"}.get(
            row["conclusion"], "is inconclusive"
        )
        if holds_zero(row, "baseline_effect"):
            # With no baseline effect, there is none to survive or to be reversed.
            claim = (
                "is clear neither here nor in the baseline"
                if holds_zero(row, "variant_effect")
                else "appears under this variant but not in the baseline"
            )
        differs = "differ" if row["verdict"] in _PASSED else "are not shown to differ"
        yield (
            f"{report.title(row['variant'])}: for {report.title(row['model'])}, an effect of "
            f"{report.title(row['treatment']).lower()} {claim}. It is "
            f"{with_interval(row, 'variant_effect')} points against the baseline's "
            f"{with_interval(row, 'baseline_effect')}. The two {differs}: {with_interval(row)}."
        )
