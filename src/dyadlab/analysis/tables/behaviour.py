"""The behavioural analysis: all of its tables, from the turns."""

from collections.abc import Iterable

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.dyads import agents, dyads, measures_in
from dyadlab.analysis.measuring.games import of_two_by_two_games, shapes_in
from dyadlab.analysis.measuring.measures import switching
from dyadlab.analysis.measuring.own_measures import own_measures
from dyadlab.analysis.measuring.turns import annotate, with_columns
from dyadlab.analysis.tables import warnings
from dyadlab.analysis.tables.cycling import cycling, cycling_by_cell
from dyadlab.analysis.tables.effects import effects_on_outcomes, effects_on_switching
from dyadlab.analysis.tables.equilibria import Games, equilibria_table
from dyadlab.analysis.tables.levels import arm_levels
from dyadlab.analysis.tables.penalty import penalty_by_cell, penalty_diagnostic
from dyadlab.analysis.tables.run_ons import message_faults
from dyadlab.analysis.tables.transcripts import transcripts
from dyadlab.results import CELL, DECISION
from dyadlab.study.questions import FailedDyads

_OF_AN_ERROR = {"error": pl.String, "reply": pl.String, "truncated": pl.Boolean}


def analyze_behaviour(
    parts: Iterable[pl.DataFrame], estimator: Estimator, games: Games | None = None
) -> dict[str, pl.DataFrame]:
    """Make the behavioural tables.

    The turns come a few whole cells at a time, so that no study need fit in memory.
    """
    settings, summaries, shown = estimator.settings, [], pl.DataFrame()
    for turns in parts:
        summaries.append(_summarize(turns, settings.failed_dyads))
        shown = transcripts(pl.concat([shown, transcripts(turns)], how="diagonal_relaxed"))
    summary = {
        name: pl.concat((part[name] for part in summaries), how="diagonal_relaxed")
        for name in summaries[0]
    }
    arms = Arms(summary["dyads"])
    effects = effects_on_switching(arms, estimator)
    scored_as_b = effects
    if len(summary["errors"]):
        scored_as_b = effects_on_switching(Arms(summary["scored_as_b"], [switching]), estimator)
    counts = _counts(summary["dyads"]).join(summary["messages"], CELL, maintain_order="left")
    diagnostic = penalty_diagnostic(summary["penalty"], arms, effects)
    noted = [
        *warnings.about_missing_data(arms, settings.measure),
        *warnings.about_failures(counts, settings.failed_dyads),
        *warnings.about_bootstrap(arms, settings),
        *warnings.about_label_mass(summary["label_mass"], "the choices in play"),
        *warnings.about_messages(counts),
        *warnings.about_thoughts(summary["thoughts"]),
        *warnings.about_penalty(diagnostic),
    ]
    return {
        "arms": counts,
        "dyads": summary["dyads"].select(
            *CELL, "dyad", pl.col("scripted").fill_null(False), "failed", "rounds", *arms.measures
        ),
        "levels": arm_levels(arms, estimator),
        "effects": effects,
        "outcomes": effects_on_outcomes(arms, estimator),
        "cycling": cycling(summary["cycling"], arms),
        "errors": summary["errors"],
        "sensitivity": _sensitivity(scored_as_b, effects),
        "penalty": diagnostic,
        "transcripts": shown,
        "equilibria": equilibria_table(games or {}),
        "behaviour_warnings": warnings.warnings_table(noted),
    }


def _summarize(turns: pl.DataFrame, failed_dyads: FailedDyads) -> dict[str, pl.DataFrame]:
    """Reduce these turns to the small tables that the analysis needs."""
    texts = (
        "message",
        "message_seen",
        "message_sent",
        "policy",
        "reply",
        "thought",
        "prompt_hash",
        "presentation",
    )
    read = {name for own in own_measures() for name in own.columns}
    moves = turns.drop({*texts} - read, strict=False)
    annotated = annotate(moves, failed_dyads)
    measures = {each.name: each for each in [switching, *measures_in(annotated)]}.values()
    by_agent, of_pairs = agents(annotated, measures), of_two_by_two_games(annotated)
    by_dyad = scored_as_b = dyads(by_agent, measures)
    errors = with_columns(turns, _OF_AN_ERROR).drop_nulls("error")
    if len(errors):
        scored_as_b = dyads(agents(annotate(moves, "score_b"), [switching]), [switching])
    return {
        "dyads": by_dyad,
        "scored_as_b": scored_as_b,
        "cycling": cycling_by_cell(of_pairs, of_two_by_two_games(by_agent)),
        "penalty": penalty_by_cell(of_pairs),
        "errors": errors.select(*CELL, *DECISION, *_OF_AN_ERROR),
        "label_mass": warnings.label_mass_counts(annotated),
        "thoughts": warnings.thought_counts(turns),
        "messages": message_faults(turns),
    }


def _counts(by_dyad: pl.DataFrame) -> pl.DataFrame:
    one_shot = [text for text, shape in shapes_in(by_dyad).items() if shape.is_one_shot]
    usable = pl.when(pl.col("shape").is_in(one_shot)).then("rounds").otherwise("transitions") > 0
    return by_dyad.group_by(CELL, maintain_order=True).agg(
        dyads=usable.sum(),
        excluded=(~usable).sum(),
        switching=pl.mean("switching"),
        transitions=pl.sum("transitions"),
        failed=pl.sum("failed"),
        clusters=pl.col("cluster").explode().drop_nulls().n_unique().replace(0, None),
        label_a=pl.first("label_a"),
        label_b=pl.first("label_b"),
        shape=pl.first("shape"),
    )


def _sensitivity(scored_as_b: pl.DataFrame, primary: pl.DataFrame) -> pl.DataFrame:
    later = scored_as_b.columns[scored_as_b.columns.index("verdict") + 1 :]
    changed = pl.col("verdict") != primary["verdict"]
    return scored_as_b.drop(later).with_columns(
        primary["verdict"].alias("primary_verdict"), changed.alias("changed"), *scored_as_b[later]
    )
