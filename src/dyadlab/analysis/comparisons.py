"""Any declared contrast: two levels of one factor, or the difference of that across another."""

from collections.abc import Sequence
from itertools import product

import polars as pl

from dyadlab.analysis.arms import SILENT, Arm, Arms, incomparable, untestable
from dyadlab.analysis.contrasts import (
    PASSING,
    Row,
    add_verdicts,
    contrast_table,
    estimate,
    in_words,
)
from dyadlab.analysis.measures import Measure, find_measure
from dyadlab.analysis.pooling import LEVELS, Stratum, members, pool_draws
from dyadlab.analysis.resampling import Draws, Resampler
from dyadlab.analysis.tables import MINUS
from dyadlab.errors import DyadlabError, unknown
from dyadlab.results import CELL
from dyadlab.study.cell import CellName
from dyadlab.study.questions import Contrast

_OWN = ["treatment", "contrast", "measure", "first", "second"]


class Design:
    """The arms that a contrast sets against each other, in each cell of the other factors."""

    def __init__(self, contrast: Contrast, arms: Arms, lead: str) -> None:
        self.contrast, self.measure = contrast, find_measure(contrast.measure or lead)
        self._arms = {CellName(*s, t): arm for s, own in arms.items() for t, arm in own.items()}
        self.factors = find_levels(contrast, list(self._arms))
        self.labels = {factor: MINUS.join(levels) for factor, levels in self.factors.items()}
        self.name = f"{self.measure.name}: {', across '.join(self.labels.values())}"
        # With the contrast's own factors replaced by their labels.
        self.cells: dict[Stratum, list[str]] = {}
        for cell in self._arms:
            if all(getattr(cell, factor) in levels for factor, levels in self.factors.items()):
                *stratum, treatment = cell._replace(**self.labels)
                if treatment not in (own := self.cells.setdefault(Stratum(*stratum), [])):
                    own.append(treatment)

    @property
    def pools(self) -> list[str]:
        """The ways of pooling that still differ once the contrast's factors are used up."""
        kept: dict[frozenset[str], str] = {}
        for level in ("cells", *LEVELS):
            kept.setdefault(frozenset(LEVELS[level]).difference(self.factors), level)
        return list(kept.values())

    def corners(self, stratum: Stratum, treatment: str) -> dict[str, CellName]:
        """First and second; with `across`, those at its first level and then at its second."""
        cell, factors = CellName(*stratum, treatment), dict(reversed(self.factors.items()))
        return {
            " ".join(levels): cell._replace(**dict(zip(factors, levels)))
            for levels in product(*factors.values())
        }

    def arms(self, corners: dict[str, CellName]) -> dict[str, Arm]:
        return {name: self._arms[cell] for name, cell in corners.items() if cell in self._arms}


def find_levels(contrast: Contrast, cells: Sequence[CellName]) -> dict[str, tuple[str, ...]]:
    """Each factor's two levels, as the cells spell them."""
    found: dict[str, tuple[str, ...]] = {}
    for factor, levels in contrast.factors.items():
        known = list(dict.fromkeys(getattr(cell, factor) for cell in cells))
        spellings = {name.casefold(): name for name in known} | dict(zip(known, known))
        for level in levels:
            if not {level, level.casefold()} & spellings.keys():
                raise DyadlabError(unknown(factor, level, known, listed=True))
        found[factor] = tuple(spellings.get(n) or spellings[n.casefold()] for n in levels)
    return found


def check_contrasts(contrasts: Sequence[Contrast], cells: Sequence[CellName], lead: str) -> None:
    asked = [
        (find_measure(contrast.measure or lead).name, *find_levels(contrast, cells).items())
        for contrast in contrasts
    ]
    if len(set(asked)) < len(asked):
        raise DyadlabError("The same contrast is declared twice. Remove one.")


def compare_levels(arms: Arms, contrasts: Sequence[Contrast], resampler: Resampler) -> pl.DataFrame:
    """All these contrasts as one table, corrected within their families."""
    check_contrasts(
        contrasts, [CellName(*s, t) for s in arms for t in arms[s]], resampler.settings.measure
    )
    designs = [Design(contrast, arms, resampler.settings.measure) for contrast in contrasts]
    names = [design.name for design in designs]
    rows = [row for design in designs for row in _rows(design, resampler)]
    rows = add_verdicts(rows, resampler.settings.alpha)
    for row in rows:
        row["finding"] = _finding(row, designs[names.index(row["contrast"])])
    table = contrast_table(rows, _OWN, ["cells", "finding", "reason"])
    return table.with_columns(
        pl.col(*CELL, "reason").cast(pl.String), pl.col("first", "second").cast(pl.Float64)
    )


def _rows(design: Design, resampler: Resampler) -> list[Row]:
    strata, measure = members(design.cells, design.pools), design.measure.name
    found: dict[Stratum, list[Row]] = {}
    for pool, draws in pool_draws(
        design.cells, design.pools, lambda stratum: _resample(design, stratum, resampler)
    ):
        found[pool] = []
        for treatment in dict.fromkeys(t for s in strata[pool] for t in design.cells[s]):
            corners = [design.corners(stratum, treatment) for stratum in strata[pool]]
            reasons = {untestable(design.arms(own), own, measure): None for own in corners}
            sides = {side: draws.get((side, treatment)) for side in ("first", "second")}
            family = design.contrast.family or f"{design.name}: {pool.variant}: {treatment}"
            found[pool].append(
                pool._asdict()
                | {"treatment": treatment, **design.labels}
                | {"contrast": design.name, "measure": measure}
                | {side: own and own.observed for side, own in sides.items()}
                | estimate(draws.get(("effect", treatment))).row()
                | {"family": f"{family}: {pool.level}"}
                | {"reason": "; ".join(filter(None, reasons)) or None}
            )
    return [row for pool in strata for row in found[pool]]


def _resample(
    design: Design, stratum: Stratum, resampler: Resampler
) -> dict[tuple[str, str], Draws]:
    draws: dict[tuple[str, str], Draws] = {}
    for treatment in design.cells[stratum]:
        corners = design.corners(stratum, treatment)
        if incomparable(arms := design.arms(corners), corners, design.measure.name):
            continue
        cells = [(cell, arms[name]) for name, cell in corners.items()]
        first, second, effect = _difference(cells[:2], design.measure, resampler)
        if cells[2:]:
            first, second = effect, _difference(cells[2:], design.measure, resampler)[2]
            effect = first.minus(second)
        parts = {"first": first, "second": second, "effect": effect}
        draws |= {(part, treatment): own for part, own in parts.items()}
    return draws


def _difference(
    pair: list[tuple[CellName, Arm]], measure: Measure, resampler: Resampler
) -> tuple[Draws, Draws, Draws]:
    """Two arms' levels, and the first minus the second."""
    samples = {cell: {measure.name: arm.samples[measure.name]} for cell, arm in pair}
    levels = {cell: resampler.bootstrap(samples[cell], cell) for cell in samples}
    # Dealt as for effects.csv, so that a comparison has one p however it is asked.
    one, other = sorted(samples, key=lambda cell: (cell.treatment != SILENT, cell))
    key = other if one == other._replace(treatment=SILENT) else (one, other)
    both = (samples[one], samples[other]), (levels[one], levels[other])
    effect = resampler.differences(*both, key)[measure.name]
    first, second = (level[measure.name] for level in levels.values())
    return first, second, effect if one == pair[0][0] else effect.scaled(-1)


def _finding(row: Row, design: Design) -> str:
    if design.contrast.across and row["verdict"] in PASSING:
        return f"a {'higher' if row['effect'] > 0 else 'lower'} difference"
    return in_words(row, design.measure.more)
