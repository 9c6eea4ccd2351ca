"""The one contrast between arms. Effects, declared contrasts and the audit are cases of it."""

from collections.abc import Collection, Mapping
from functools import cache
from typing import NamedTuple

from dyadlab.analysis.inference.estimates import Estimate, Estimator, Quantity, Row, estimate
from dyadlab.analysis.inference.pooling import Stratum
from dyadlab.analysis.measuring.arms import SILENT, Arms, scales, unlike_scales
from dyadlab.study.cell import CellName

# Arms by the names that a message gives them. Two stand for the first minus the second. Four
# stand for that difference minus the same of the last two.
Corners = Mapping[str, CellName]
Design = Mapping[Stratum, Mapping[str, Corners]]  # by the stratum and treatment of a table's row


class Comparison(NamedTuple):
    pool: Stratum
    treatment: str
    measure: str
    first: Estimate
    second: Estimate
    difference: Estimate
    reason: str | None  # why it has no test, or why some of its pool's cells are left out

    def row(self, family: str) -> Row:
        """Return the difference as a table's row. Each way of pooling is corrected by itself."""
        return (
            self.pool._asdict()
            | {"treatment": self.treatment, "measure": self.measure, "reason": self.reason}
            | self.difference.row()
            | {"family": f"{family}: {self.pool.level}"}
        )


class _Sides(NamedTuple):
    first: Quantity
    second: Quantity
    difference: Quantity


def compare_arms(
    arms: Arms,
    design: Design,
    measures: Collection[str],
    levels: Collection[str],
    estimator: Estimator,
) -> list[Comparison]:
    """Compare the design's arms in each stratum, and in each of these ways of pooling."""

    def quantities_of(stratum: Stratum) -> dict[tuple[str, str, str], Quantity]:
        quantities: dict[tuple[str, str, str], Quantity] = {}
        for treatment, corners in design[stratum].items():
            usable = [name for name in measures if not arms.why_incomparable(corners, name)]
            for measure, sides in _sides(arms, list(corners.values()), usable, estimator).items():
                quantities |= {(treatment, measure, k): q for k, q in sides._asdict().items()}
        return quantities

    def reason(pool: Stratum, treatment: str, measure: str) -> str | None:
        if not is_poolable(pool, measure):
            return unlike_scales(measure)
        compared = (design[s][treatment] for s in pools.members[pool] if treatment in design[s])
        reasons = dict.fromkeys(arms.why_untestable(corners, measure) for corners in compared)
        return "; ".join(filter(None, reasons)) or None

    pools, by_pool = arms.pools(levels, design), dict[Stratum, list[Comparison]]()
    games = {
        pool: arms.games_in(
            cell for s in strata for row in design[s].values() for cell in row.values()
        )
        for pool, strata in pools.members.items()
    }
    scales_in = cache(lambda measure, games: scales(arms.measures[measure], games))

    def is_poolable(pool: Stratum, measure: str) -> bool:
        return len(scales_in(measure, games[pool])) < 2

    for pool, means in pools.average(quantities_of, lambda pool, _, key: is_poolable(pool, key[1])):
        by_pool[pool] = []
        # A measure that none of the pool's games has gets no row.
        present = [name for name in measures if scales_in(name, games[pool]) or not games[pool]]
        for treatment in dict.fromkeys(t for s in pools.members[pool] for t in design[s]):
            for measure in present:
                first, second, difference = (
                    estimate(means.get((treatment, measure, side))) for side in _Sides._fields
                )
                why = reason(pool, treatment, measure)
                by_pool[pool].append(
                    Comparison(pool, treatment, measure, first, second, difference, why)
                )
    return [comparison for pool in pools.members for comparison in by_pool[pool]]


def _sides(
    arms: Arms, cells: list[CellName], measures: list[str], estimator: Estimator
) -> dict[str, _Sides]:
    if not measures:
        return {}
    if len(cells) == 2:
        return _two_arms(arms, cells, measures, estimator)
    one, other = (_two_arms(arms, pair, measures, estimator) for pair in (cells[:2], cells[2:]))
    pairs = {name: (one[name].difference, other[name].difference) for name in measures}
    return {name: _Sides(a, b, a.minus(b)) for name, (a, b) in pairs.items()}


def _two_arms(
    arms: Arms, cells: list[CellName], measures: list[str], estimator: Estimator
) -> dict[str, _Sides]:
    samples = {cell: {name: arms[cell].samples[name] for name in measures} for cell in cells}
    first, second = (estimator.means(samples[cell], cell) for cell in cells)
    sides = {n: _Sides(first[n], second[n], first[n].minus(second[n])) for n in measures}
    # Dyads are dealt in one order, so that a comparison has one p however it is asked.
    one, other = sorted(cells, key=lambda cell: (cell.treatment != SILENT, cell))
    key = other if one == other._replace(treatment=SILENT) else (one, other)
    pairs = {name: (samples[one][name], samples[other][name]) for name in measures}
    for name, dealt in estimator.permutations(pairs, key).items():
        sides[name].difference.permutations = dealt.scaled(1 if one == cells[0] else -1)
    return sides
