"""How accurate beliefs are, whether actions are best replies to them, and what messages do."""

from collections.abc import Iterable

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator, Quantity, Row, estimate
from dyadlab.analysis.inference.samples import SHARE, Bounds, Sample
from dyadlab.analysis.inference.verdicts import add_verdicts, contrast_table, frame
from dyadlab.analysis.report import interval
from dyadlab.analysis.tables import warnings
from dyadlab.results import CELL

_KEYS = [*CELL, "move"]
_VALUES = ["expected", "actual", "brier", "base_rate_brier", "best_reply"]
# Each is the first value minus the second, within dyads. A value has its condition.
CONTRASTS = {
    "accuracy": (("base_rate_brier", "as_played"), ("brier", "as_played")),
    "message on expected": (("expected", "as_played"), ("expected", "no_message")),
    "message on accuracy": (("brier", "no_message"), ("brier", "as_played")),
}


def _amount(action: str) -> pl.Expr:
    """Return an action's number, or for a listed action 1 if it is A."""
    return pl.coalesce(pl.col(action).cast(pl.Float64, strict=False), pl.col(action) == "A")


def scored(beliefs: pl.DataFrame) -> pl.DataFrame:
    """Return a row for each readable belief, with its Brier score and that of the base rate.

    The score is ½ Σ (p − outcome)², which at two actions is the usual (p − outcome)².
    """
    rows = beliefs.drop_nulls("belief").with_row_index("number").explode("options", "belief")
    happened = (pl.col("options") == pl.col("actual")).cast(pl.Float64)
    arm = [*_KEYS, "condition", "options"]
    # The base rate is that of the arm's other dyads, or it would know part of the answer.
    elsewhere = happened.sum().over(arm) - happened.sum().over(*arm, "dyad")
    rows = rows.with_columns(happened=happened, elsewhere=elsewhere)
    base_rate = (pl.col("elsewhere") / pl.col("elsewhere").sum()).fill_nan(1 / pl.len())
    return rows.group_by("number", maintain_order=True).agg(
        pl.first(*_KEYS, "condition", "dyad", "best_reply"),
        expected=(pl.col("belief") * _amount("options")).sum(),
        actual=_amount("actual").first(),
        brier=((pl.col("belief") - pl.col("happened")) ** 2).sum() / 2,
        base_rate_brier=((base_rate - pl.col("happened")) ** 2).sum() / 2,
        least=_amount("options").min(),
        most=_amount("options").max(),
    )


def analyze_beliefs(
    beliefs: pl.DataFrame, asked: Iterable[tuple[str, ...]], estimator: Estimator
) -> dict[str, pl.DataFrame]:
    """Make the tables of beliefs. `asked` names the cells that should have some."""
    by_dyad = scored(beliefs).group_by(*_KEYS, "condition", "dyad", maintain_order=True)
    by_dyad_rows = by_dyad.agg(pl.mean(*_VALUES), pl.min("least"), pl.max("most"))
    levels, contrasts = [], []
    for names, rows in by_dyad_rows.group_by(_KEYS, maintain_order=True):
        where = dict(zip(_KEYS, names))
        ends: Bounds = rows.select(pl.min("least"), pl.max("most")).row(0)
        bounds = dict.fromkeys(_VALUES, SHARE) | {"expected": ends, "actual": ends}
        by_condition = {
            key[0]: part for key, part in rows.group_by("condition", maintain_order=True)
        }
        levels += [where | _levels(name, part, bounds) for name, part in by_condition.items()]
        contrasts += [where | row for row in _contrasts(by_condition, bounds, estimator, names)]
    for row in contrasts:
        row["family"] = f"{row['variant']}: beliefs: {row['contrast']}"
    columns = [*_KEYS, "condition", *(c for value in _VALUES for c in interval(value)), "n"]
    judged = add_verdicts(contrasts, estimator.settings.alpha)
    return {
        "beliefs": frame(levels, columns),
        "belief_effects": contrast_table(judged, ["treatment", "move", "contrast"]),
        "beliefs_warnings": warnings.warnings_table(_warnings(beliefs, asked)),
    }


def _levels(condition: str, dyads: pl.DataFrame, bounds: dict[str, Bounds]) -> Row:
    row: Row = {"condition": condition, "n": len(dyads)}
    for name in _VALUES:
        if len(values := dyads[name].drop_nulls().to_numpy()):
            row |= estimate(Quantity.mean_of(Sample(values, bounds[name]))).named(name)
    return row


def _contrasts(
    by_condition: dict[str, pl.DataFrame],
    bounds: dict[str, Bounds],
    estimator: Estimator,
    key: object,
) -> list[Row]:
    differences = {}
    for name, sides in CONTRASTS.items():
        if all(condition in by_condition for _, condition in sides):
            first, second = (by_condition[c].select("dyad", value=value) for value, c in sides)
            paired = first.join(second, "dyad", maintain_order="left")
            low, high = bounds[sides[0][0]]
            values = (paired["value"] - paired["value_right"]).to_numpy()
            if len(values):
                differences[name] = Sample(values, (low - high, high - low), arms=2)
    means = estimator.paired(differences, key)
    return [{"contrast": name} | estimate(mean).row() for name, mean in means.items()]


def _warnings(beliefs: pl.DataFrame, asked: Iterable[tuple[str, ...]]) -> warnings.Warnings:
    answered = set(beliefs.select(CELL).unique().iter_rows())
    if absent := ["/".join(cell) for cell in asked if cell not in answered]:
        text = "There was no complete dyad, or no choice to foresee,"
        yield "no data", f"{text} in {warnings.abridged(absent)}."
    if unreadable := beliefs["belief"].null_count():
        text = "beliefs could not be read, and are left out"
        yield "beliefs", f"{unreadable:,} of {len(beliefs):,} {text}."
    yield from warnings.about_label_mass(warnings.label_mass_counts(beliefs), "the beliefs")
