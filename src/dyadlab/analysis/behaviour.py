"""The behavioural analysis: all of its tables, from the turns."""

from collections.abc import Iterable

import polars as pl

from dyadlab.analysis import warnings
from dyadlab.analysis.arms import split_arms
from dyadlab.analysis.cycling import cycling, cycling_by_cell
from dyadlab.analysis.effects import compare_with_silent
from dyadlab.analysis.measures import MEASURES, switching
from dyadlab.analysis.penalty import penalty_by_cell, penalty_diagnostic
from dyadlab.analysis.resampling import Resampler
from dyadlab.analysis.threads import in_threads
from dyadlab.analysis.transcripts import transcripts
from dyadlab.analysis.turns import agents, annotate, dyads, usable, with_columns
from dyadlab.results import CELL, DECISION

_OPTIONAL = {"error": pl.String, "reply": pl.String, "truncated": pl.Boolean}


def analyze_behaviour(
    parts: Iterable[pl.DataFrame], resampler: Resampler
) -> dict[str, pl.DataFrame]:
    """`parts` are the turns, a few whole cells at a time, so that no study need fit in memory."""
    summaries, shown = [], pl.DataFrame()
    for turns in parts:
        summaries.append(_summarize(turns))
        shown = transcripts(pl.concat([shown, transcripts(turns)], how="diagonal_relaxed"))
    summary = {
        name: pl.concat((part[name] for part in summaries), how="diagonal_relaxed")
        for name in summaries[0]
    }
    by_dyad = summary["dyads"]
    arms = split_arms(by_dyad)
    # The sensitivity analysis keeps failed dyads, and is of switching alone.
    samples = [(arms, list(MEASURES))]
    if by_dyad["failed"].any():
        samples.append((split_arms(by_dyad, [switching], keep_failed=True), [switching.name]))
    comparisons = in_threads(lambda s: compare_with_silent(s[0], resampler, s[1]), samples)
    primary, lenient = comparisons[0], comparisons[-1]
    counts = by_dyad.group_by(CELL, maintain_order=True).agg(
        dyads=usable().sum(),
        excluded=(~usable()).sum(),
        switching=pl.col("switching").filter(usable()).mean(),
        transitions=pl.col("transitions").filter(usable()).sum(),
    )
    diagnostic = penalty_diagnostic(summary["penalty"], arms, primary.effects)
    found = [
        *warnings.about_missing_data(arms, resampler.settings.measure),
        *warnings.about_clusters(arms),
        *warnings.about_arms(counts),
        *warnings.about_lengths(arms),
        *warnings.about_power(arms, resampler.settings),
        *warnings.about_roles(summary["roles"]),
        *warnings.about_label_mass(summary["label_mass"], "the choices in play"),
        *warnings.about_messages(summary["messages"]),
        *warnings.about_penalty(diagnostic),
    ]
    return {
        "arms": counts,
        "levels": primary.levels,
        "effects": primary.effects,
        "outcomes": primary.outcomes,
        "cycling": cycling(summary["cycling"], arms),
        "errors": summary["errors"],
        "sensitivity": _sensitivity(lenient.effects, primary.effects),
        "penalty": diagnostic,
        "transcripts": shown,
        "behaviour_warnings": warnings.warnings_table(found),
    }


def _summarize(turns: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """All that the analysis needs of these turns, in small tables."""
    texts = "message", "message_seen", "reply", "prompt_hash", "presentation"
    annotated = annotate(turns.drop(texts, strict=False))
    by_agent = agents(annotated)
    by_dyad = dyads(by_agent)
    counted = by_dyad.filter(usable()).select("id")
    sound_turns, sound_agents = (
        rows.join(counted, "id", "semi", maintain_order="left") for rows in (annotated, by_agent)
    )
    errors = with_columns(turns, _OPTIONAL).drop_nulls("error")
    return {
        "dyads": by_dyad,
        "cycling": cycling_by_cell(sound_turns, sound_agents),
        "penalty": penalty_by_cell(sound_turns),
        "errors": errors.select(*CELL, *DECISION, *_OPTIONAL),
        "roles": warnings.role_gaps(sound_agents),
        "label_mass": warnings.label_mass_counts(annotated),
        "messages": warnings.message_counts(turns),
    }


def _sensitivity(lenient: pl.DataFrame, primary: pl.DataFrame) -> pl.DataFrame:
    plain = lenient.columns[lenient.columns.index("verdict") + 1 :]
    changed = pl.col("verdict") != primary["verdict"]
    return lenient.drop(plain).with_columns(
        primary["verdict"].alias("primary_verdict"), changed.alias("changed"), *lenient[plain]
    )
