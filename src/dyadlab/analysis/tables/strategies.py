"""Which strategies an arm's subjects follow: the strategy frequency estimation method."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from dyadlab.analysis.inference.estimates import Estimator, Row
from dyadlab.analysis.inference.mixture import Mixture
from dyadlab.analysis.inference.resampling import Resampler, percentile_interval
from dyadlab.analysis.inference.samples import Array
from dyadlab.analysis.inference.threads import in_threads
from dyadlab.analysis.measuring.dyads import CLUSTER
from dyadlab.analysis.measuring.games import of_two_by_two_games, other_games
from dyadlab.analysis.measuring.measures import CHOOSES_A
from dyadlab.analysis.measuring.turns import AGENT, annotate
from dyadlab.analysis.tables.dynamics import LAST_OUTCOME
from dyadlab.analysis.tables.warnings import Warnings, about_other_games, abridged, warnings_table
from dyadlab.errors import DyadlabError, unknown
from dyadlab.results import CELL
from dyadlab.study.fields import PAIRS
from dyadlab.study.strategy import Automaton, Strategy

Indices = NDArray[np.intp]
RESAMPLES = 200  # by default; each is a fit of its own
POOR_FIT = 0.25
_SCHEMA = {
    **dict.fromkeys([*CELL, "strategy"], pl.String),
    **dict.fromkeys(["share", "ci_low", "ci_high"], pl.Float64),
    **dict.fromkeys(["tremble", "tremble_low", "tremble_high", "log_likelihood"], pl.Float64),
    **dict.fromkeys(["subjects", "choices"], pl.Int64),
    "same_as": pl.String,
    **dict.fromkeys(["joint_share", "joint_share_low", "joint_share_high"], pl.Float64),
    "reason": pl.String,
}


def candidates(names: Sequence[str], defined: Mapping[str, Strategy]) -> dict[str, Automaton]:
    for name in names:
        if name not in defined:
            raise DyadlabError(unknown("strategy", name, defined, listed=True))
        if not defined[name].plays_two_by_two:
            raise DyadlabError(f"The strategy '{name}' can't play a 2×2 game.")
    return {name: defined[name].automaton for name in names}


def analyze_strategies(
    parts: Iterable[pl.DataFrame],
    defined: Mapping[str, Strategy],
    estimator: Estimator,
    resamples: int = RESAMPLES,
) -> dict[str, pl.DataFrame]:
    """Estimate the shares of those of the defined strategies that the settings name."""
    automata = candidates(estimator.settings.strategies, defined)
    estimate = partial(_estimate, strategies=automata, resampler=estimator.resampler(resamples))
    rows: list[Row] = []
    skipped: list[str] = []
    for part in parts:
        skipped += other_games(part)
        turns = annotate(of_two_by_two_games(part), estimator.settings.failed_dyads)
        arms = _choices(turns).partition_by(CELL)
        rows += (row for of_arm in in_threads(estimate, arms) for row in of_arm)
    table = pl.DataFrame(rows, _SCHEMA)
    noted = [*_about_fits(table), *about_other_games(skipped, "Strategy estimation needs")]
    return {"strategies": table, "strategies_warnings": warnings_table(noted)}


def _estimate(
    turns: pl.DataFrame, strategies: Mapping[str, Automaton], resampler: Resampler
) -> list[Row]:
    """Fit the mixture to one arm, and return its rows."""
    cell = turns.select(CELL).row(0, named=True)
    choices = turns.filter("counts").with_columns(pl.col("subject").rank("dense") - 1)
    reason = None
    if choices["subject"].n_unique() < 2:
        reason = "fewer than two subjects have a usable match"
    elif not choices["partner_played"].count():
        reason = "the partner's actions are missing"
    if reason:
        return [cell | {"strategy": name, "reason": reason} for name in strategies]

    counts, chances = _count(choices, strategies.values())
    # Strategies that fit every subject equally well are one, as far as these histories go.
    groups: dict[bytes, list[int]] = {}
    for index in range(len(strategies)):
        groups.setdefault(counts[:, index].tobytes(), []).append(index)
    counts = counts[:, [group[0] for group in groups.values()]]
    kinds, kind = np.unique(counts, axis=0, return_inverse=True)
    first = choices.group_by("subject").agg(pl.first("unit")).sort("subject")["unit"]
    unit = (first.rank("dense") - 1).to_numpy()
    in_unit = _kinds_by_unit(kind.ravel(), unit)
    mixture = Mixture(kinds, chances)
    fit = mixture.fit(in_unit.sum(axis=1))
    drawn = resampler.bootstrap_counts(in_unit.shape[1], ("strategies", *cell.values()))
    refits = mixture.refit(np.hstack([in_unit @ chunk.T for chunk in drawn]), float(fit.tremble))

    units = in_unit.shape[1]

    def with_interval(name: str, value: Array, draws: Array, trials: int) -> Row:
        low, high = _interval(float(value), draws, units, trials) if units > 1 else (None, None)
        return {name: round(float(value), 6), f"{name}_low": low, f"{name}_high": high}

    arm = cell | with_interval("tremble", fit.tremble, refits.tremble, len(choices))
    arm |= {"log_likelihood": round(float(fit.log_likelihood), 6)}
    arm |= {"subjects": len(counts), "choices": len(choices)}
    rows, names = {}, list(strategies)
    for group, share, draws in zip(groups.values(), fit.shares, refits.shares):
        joint = with_interval("joint_share", share, draws, min(units, len(counts)))
        for index in group:
            others = [names[other] for other in group if other != index]
            rows[index] = arm | joint | {"strategy": names[index]}
            rows[index] |= {
                "same_as": ", ".join(others) or None,
                "share": joint["joint_share"] / len(group),
                "ci_low": 0.0 if others and units > 1 else joint["joint_share_low"],
                "ci_high": joint["joint_share_high"],
            }
    return [rows[index] for index in sorted(rows)]


def _interval(share: float, refits: Array, units: int, trials: int) -> tuple[float, float]:
    """Return the least interval that holds three others, each of which can be too narrow alone.

    The refits' percentiles and their t interval allow for strategies that are hard to tell apart.
    Wilson's allows for a kind of subject, or a tremble, that so few trials may have missed.
    """
    half = scipy.special.stdtrit(units - 1, 0.975) * refits.std() * (units / (units - 1)) ** 0.5
    z = scipy.special.ndtri(0.975)
    centre = (share * trials + z**2 / 2) / (trials + z**2)
    reach = z * (share * (1 - share) * trials + z**2 / 4) ** 0.5 / (trials + z**2)
    ends = [
        *percentile_interval(refits),
        share - half,
        share + half,
        centre - reach,
        centre + reach,
    ]
    return round(max(0.0, min(ends)), 4), round(min(1.0, max(ends)), 4)


def _kinds_by_unit(kind: Indices, unit: Indices) -> scipy.sparse.csr_array:
    """Count the subjects of each kind in each unit. Units come by value, so ids play no part."""
    members: list[list[int]] = [[] for _ in range(unit.max() + 1)]
    for subject in np.argsort(-kind).tolist():
        members[unit[subject]].append(int(kind[subject]))
    place = np.argsort(sorted(range(len(members)), key=members.__getitem__))
    return scipy.sparse.csr_array((np.ones(len(kind)), (kind, place[unit])))


def _choices(turns: pl.DataFrame) -> pl.DataFrame:
    """Return each turn's choice and the outcome before it.

    A match counts from its start, for as long as its history is known.
    """
    known = (pl.col("opening") | LAST_OUTCOME.is_not_null()).cum_min().over(AGENT)
    turns = turns.with_columns(
        subject=pl.coalesce(pl.col("subject").cast(pl.String), pl.format("agent {} {}", *AGENT)),
        unit=pl.coalesce(CLUSTER, pl.format("dyad {}", "id")),
    )
    return turns.select(
        *CELL,
        "partner_played",
        "subject",
        "unit",
        counts=known & CHOOSES_A.is_not_null(),
        last=LAST_OUTCOME.replace_strict(PAIRS, range(len(PAIRS)), default=0),
        chooses_a=CHOOSES_A,
        step=pl.int_range(pl.len()).over(AGENT),
    )


def _count(choices: pl.DataFrame, strategies: Iterable[Automaton]) -> tuple[Array, Array]:
    """Count how often each strategy gave each probability to what each subject did."""
    step, last, a, subject = (
        choices[c].to_numpy() for c in ("step", "last", "chooses_a", "subject")
    )
    later = np.split(np.argsort(step, kind="stable"), np.bincount(step).cumsum()[:-1])[1:]
    given = []
    for start, states in strategies:
        names = list(states)
        moves = np.array([[names.index(s.next[pair]) for pair in PAIRS] for s in states.values()])
        state = np.full(len(choices), names.index(start))
        for rows in later:
            state[rows] = moves[state[rows - 1], last[rows]]
        of_a = np.array([s.a for s in states.values()])[state]
        given.append(np.where(a, of_a, 1 - of_a))
    chances, index = np.unique(np.round(given, 12), return_inverse=True)
    counts = np.zeros((subject.max() + 1, len(given), len(chances)))
    np.add.at(counts, (subject, np.arange(len(given))[:, None], index.reshape(len(given), -1)), 1)
    return counts, chances


def _about_fits(table: pl.DataFrame) -> Warnings:
    def arms(which: pl.Expr) -> Iterator[str]:
        return map("/".join, table.filter(which).select(CELL).unique(maintain_order=True).rows())

    if names := abridged(arms(pl.col("same_as").is_not_null() & (pl.col("joint_share") > 0.01))):
        yield (
            "strategies",
            f"The histories can't tell some strategies apart in {names}. Only their joint_share "
            "is known; share splits it equally.",
        )
    if names := abridged(arms(pl.col("tremble") >= POOR_FIT)):
        yield (
            "strategies",
            f"No candidate strategy describes play well in {names}: at least {POOR_FIT:.0%} of "
            "choices must be put down to trembles, so the shares say little.",
        )
