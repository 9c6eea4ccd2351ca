"""From a pilot: how many dyads an arm needs, to find an effect of a given size."""

from bisect import bisect_left
from math import inf

import polars as pl
import scipy

from dyadlab.analysis.inference.contrast import Corners
from dyadlab.analysis.inference.estimates import Row
from dyadlab.analysis.inference.samples import Mean
from dyadlab.analysis.inference.verdicts import frame
from dyadlab.analysis.inference.welch import Terms, independent, welch
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.measure import Measure
from dyadlab.analysis.tables.declared import Question
from dyadlab.errors import DyadlabError
from dyadlab.results import CELL
from dyadlab.study.questions import Analysis, Contrast

MOST_DYADS = 100_000
CAUTION = 0.8  # the confidence that the true variance is no larger than the cautious one
_SIGNS = (1, -1, -1, 1)  # of a contrast's arms


def dyads_needed(
    arms: Arms, contrast: Contrast, effect: float, power: float, settings: Analysis
) -> pl.DataFrame:
    """Give the dyads an arm, for each cell of the contrast and for all of them pooled."""
    question = Question(contrast, arms, settings.measure)
    _check_request(question.measure, effect, power)
    measure, unusable = question.measure.name, list[Row]()
    pilots: dict[tuple[str, ...], Corners] = {}
    for stratum, by_treatment in question.design.items():
        for treatment, corners in by_treatment.items():
            if reason := arms.why_untestable(corners, measure):
                unusable.append(dict(zip(CELL, (*stratum, treatment))) | {"reason": reason})
            else:
                pilots[*stratum, treatment] = corners
    rows = []
    for pool, strata in arms.pools(["overall"], question.design).members.items():
        is_cell = pool in question.design
        for treatment in dict.fromkeys(t for s in strata for t in question.design[s]):
            cells = [pilots[*s, treatment] for s in strata if (*s, treatment) in pilots]
            if len(cells) < (1 if is_cell else 2):
                continue
            # A lone effect among many cells passes the correction only at alpha / cells.
            family = [c for c in pilots if (c[0], c[-1]) == (pool.variant, treatment)]
            alpha = settings.alpha / (len(family) if is_cell else 1)
            names = pool._asdict() | {"treatment": treatment} | question.labels
            rows.append(names | _Pilot(arms, cells, measure).needed(effect, power, alpha))
    return frame(rows + unusable, [*CELL, "cells", "pilot", "dyads", "at_best", "reason"])


def _check_request(measure: Measure, effect: float, power: float) -> None:
    if not 0.5 <= power < 1:
        raise DyadlabError(f"--power is a chance from 0.5 to below 1, such as 0.8, not {power:g}.")
    if not 0 < abs(effect) < inf:
        raise DyadlabError("--effect needs a number other than zero.")
    if measure.is_share and abs(effect) > 1:
        raise DyadlabError(
            f"{measure.name} is a share, so --effect is at most 1. For {effect:g} points, give "
            f"{effect / 100:g}."
        )


class _Pilot:
    def __init__(self, arms: Arms, cells: list[Corners], measure: str) -> None:
        signed = [(s, arms[cell]) for corners in cells for s, cell in zip(_SIGNS, corners.values())]
        self.cells, self.size = len(cells), min(arm.size for _, arm in signed)
        self.terms = independent([(s / len(cells), arm.samples[measure].mean) for s, arm in signed])
        # The dyads that were played for each term, of which some may lack the measure.
        is_merged = len(self.terms) < len(signed)
        self.played = [self.size] if is_merged else [arm.size for _, arm in signed]

    def needed(self, effect: float, power: float, alpha: float) -> Row:
        row: Row = {"cells": self.cells, "pilot": self.size}
        for column, inflation in {"dyads": self._caution(), "at_best": 1.0}.items():
            dyads = bisect_left(
                range(MOST_DYADS + 1),
                power,
                key=lambda dyads: self._power(dyads, inflation, effect, alpha),
            )
            row |= {column: dyads} if dyads <= MOST_DYADS else {"reason": f"over {MOST_DYADS:,}"}
        if _variance(self.terms) < 1e-20:
            reason = "the pilot's dyads don't vary, so it can't say how noisy play is"
            return row | {"dyads": None, "at_best": None, "reason": reason}
        return row

    def _caution(self) -> float:
        """Return how many times the pilot's variance the true one may well be.

        That is its upper confidence limit, or what the pseudo-dyads make of it if that is more.
        """
        student, variance = welch(self.terms), _variance(self.terms)
        if student is None or variance < 1e-20:
            return 1.0
        spread = sum((c**2 * mean.variance) ** 2 / (mean.units - 1) for c, mean in self.terms)
        degrees = variance**2 / spread
        upper_limit = degrees / float(scipy.special.chdtri(degrees, CAUTION))
        return max(upper_limit, student.error**2 / variance)

    def _power(self, dyads: int, inflation: float, effect: float, alpha: float) -> float:
        """Return the chance that the test passes, with so many dyads an arm."""

        def planned(mean: Mean, growth: float) -> Mean:
            variance, units = inflation * mean.variance / growth, mean.units * growth
            return mean._replace(variance=variance, units=units, clusters=None, shifts=None)

        if dyads < 2:
            return 0.0
        terms = [(c, planned(mean, dyads / n)) for (c, mean), n in zip(self.terms, self.played)]
        if (student := welch(terms)) is None or not student.error:
            return 0.0
        units = min(mean.units for _, mean in terms)
        shrunk = abs(effect) * units / (units + 0.5 / self.cells)  # by the pseudo-dyads
        critical = scipy.special.stdtrit(student.degrees, 1 - alpha / 2)
        return float(scipy.stats.nct.sf(critical, student.degrees, shrunk / student.error))


def _variance(terms: Terms) -> float:
    return sum(coefficient**2 * mean.variance for coefficient, mean in terms)
