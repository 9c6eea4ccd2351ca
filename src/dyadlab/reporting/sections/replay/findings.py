from collections.abc import Iterator

from dyadlab.analysis.inference.verdicts import PASSING
from dyadlab.analysis.report import Report
from dyadlab.reporting.wording import POOLED, listing, model_of, number, with_q


def findings(report: Report) -> Iterator[str]:
    played = report.changes("message_replay").filter(condition="partner_as_partner")
    for row in played.drop_nulls("effect").iter_rows(named=True):
        verb = {"stabilizing": "lowered", "destabilizing": "raised"}.get(row["verdict"])
        claim = "the test can't tell whether the partner's message changes"
        if verb:
            claim = f"the partner's message {verb}"
        yield (
            f"With the history held fixed, {claim} expected switching in "
            f"{model_of(report, row)}: a change of {with_q(row)}, of which "
            f"{number(row['drift'])} is drift and {number(row['uncertainty'])} uncertainty."
        )
    for row in report["history_message"].filter(**POOLED).drop_nulls("effect").to_dicts():
        claim = "the test can't tell whether a message's effect depends"
        if row["verdict"] in PASSING:
            claim = "a message's effect depended"
        yield (
            f"In {model_of(report, row)}, {claim} on the partner's last action: the interaction "
            f"is {with_q(row)}."
        )
    if len(gaps := report["replay_strata"]["gap_max"].drop_nulls()):
        yield (
            f"Scored afresh, the played prompts gave a policy within {gaps.to_numpy().max():.3f} "
            "of the recorded one."
        )


def methods(report: Report) -> Iterator[str]:
    chosen = report.about["config"]["replay"]
    yield (
        f"Up to {chosen['dyads']} complete talk dyads a cell were scored again under "
        "counterfactual prompts, with contrasts paired within decisions. The dyad is the unit, "
        "and game × context strata weigh equally."
    )
    if chosen["variants"] != ["baseline"]:
        variants = listing(report.title("variant", name) for name in chosen["variants"])
        yield f"Replay was run under: {variants}."
