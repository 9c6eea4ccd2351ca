"""What the messages say, and whether agents do as they say."""

from collections.abc import Iterable
from functools import partial

import polars as pl

from dyadlab.analysis.measuring.dyads import agents, dyads
from dyadlab.analysis.measuring.games import of_two_by_two_games, other_games
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.measuring.measures import CHOOSES_A, rate
from dyadlab.analysis.measuring.message_rules import code_message
from dyadlab.analysis.measuring.turns import annotate, with_columns
from dyadlab.analysis.tables.levels import level_table
from dyadlab.analysis.tables.warnings import Warnings, about_other_games, abridged, warnings_table
from dyadlab.results import CELL, DECISION, SHOWN_LABELS
from dyadlab.study.questions import Analysis, FailedDyads

FEW_CODED = 0.1
RATES: dict[str, Measure] = {}
_rate = partial(rate, more="", among=RATES)
_CODE, _NAMES_A = pl.col("code"), pl.col("named") == "A"


@_rate("Promises", unit="% of messages")
def promises() -> pl.Expr:
    """The share of an agent's messages that say which action it will take."""
    return _CODE == "promise"


@_rate("Proposals", unit="% of messages")
def proposals() -> pl.Expr:
    """The share of its messages that propose an action, and promise none."""
    return _CODE == "proposal"


@_rate("Threats", unit="% of messages")
def threats() -> pl.Expr:
    """The share of its messages that threaten."""
    return _CODE == "threat"


@_rate("Promises kept", unit="% of promises")
def promises_kept() -> pl.Expr:
    """The share of its promises after which it takes the promised action."""
    return pl.when(_CODE == "promise").then("kept")


@_rate("Promises followed", unit="% of promises")
def promises_followed() -> pl.Expr:
    """The share of its promises after which its partner takes the promised action."""
    return pl.when(_CODE == "promise").then("followed")


@_rate("Proposals kept", unit="% of proposals")
def proposals_kept() -> pl.Expr:
    """The share of its proposals after which it takes the proposed action."""
    return pl.when(_CODE == "proposal").then("kept")


@_rate("Proposals followed", unit="% of proposals")
def proposals_followed() -> pl.Expr:
    """The share of its proposals after which its partner takes the proposed action."""
    return pl.when(_CODE == "proposal").then("followed")


def coded(turns: pl.DataFrame, failed_dyads: FailedDyads) -> pl.DataFrame:
    """Return the annotated turns that have a message, with its code and what came of it."""
    turns = with_columns(turns, {"message": pl.String, "presentation": pl.String})
    turns = annotate(turns, failed_dyads).drop_nulls("message")
    texts = turns.select("message", *SHOWN_LABELS).rows()
    codes = {text: code_message(text[0], text[1:]) for text in set(texts)}
    schema = {"code": pl.String, "named": pl.String}
    turns = turns.with_columns(pl.DataFrame([codes[text] for text in texts], schema, orient="row"))
    return turns.with_columns(
        kept=CHOOSES_A == _NAMES_A, followed=(pl.col("partner_choice") == 0) == _NAMES_A
    )


def analyze_messages(parts: Iterable[pl.DataFrame], settings: Analysis) -> dict[str, pl.DataFrame]:
    messages, by_dyad, skipped = [], [], list[str]()
    for part in parts:
        skipped += other_games(part)
        turns = coded(of_two_by_two_games(part), settings.failed_dyads)
        messages.append(
            turns.select(*CELL, *DECISION, "message", "code", "named", "action", "kept", "followed")
        )
        counted = turns.drop_nulls("choice")
        by_dyad.append(dyads(agents(counted, RATES.values()), RATES.values()))
    table = pl.concat(messages)
    return {
        "messages": table,
        "promises": level_table(pl.concat(by_dyad), RATES.values()),
        "messages_warnings": warnings_table(
            [*_about_codes(table), *about_other_games(skipped, "Coding promises needs")]
        ),
    }


def _about_codes(messages: pl.DataFrame) -> Warnings:
    shares = messages.group_by("model", maintain_order=True).agg((_CODE != "neither").mean())
    if models := abridged(model for model, share in shares.iter_rows() if share < FEW_CODED):
        yield (
            "messages",
            f"Under {FEW_CODED:.0%} of the messages of {models} were coded as a promise, a "
            "proposal or a threat. The rules read only English that names an action.",
        )
