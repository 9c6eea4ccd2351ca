"""A declared contrast: two levels of one factor, or the difference of that across another."""

from collections.abc import Collection, Sequence
from itertools import product

import polars as pl

from dyadlab.analysis.inference.contrast import Corners, compare_arms
from dyadlab.analysis.inference.equivalence import Equivalence, two_one_sided_tests
from dyadlab.analysis.inference.estimates import Estimate, Estimator, Row
from dyadlab.analysis.inference.pooling import LEVELS, Stratum
from dyadlab.analysis.inference.verdicts import (
    EQUIVALENT,
    PASSING,
    add_verdicts,
    contrast_table,
    in_words,
)
from dyadlab.analysis.measuring.arms import Arms
from dyadlab.analysis.measuring.measures import check_measure, find_measure
from dyadlab.analysis.report import MINUS
from dyadlab.errors import DyadlabError, unknown
from dyadlab.results import CELL
from dyadlab.study.cell import CellName
from dyadlab.study.questions import Contrast, Selection


class Question:
    """A declared contrast as it applies to a study's cells."""

    def __init__(self, contrast: Contrast, cells: Collection[CellName], lead_measure: str) -> None:
        self.contrast, self.measure = contrast, find_measure(contrast.measure or lead_measure)
        self._factors: dict[str, tuple[str, ...]] = {
            factor: _spell(factor, levels, cells) for factor, levels in contrast.factors.items()
        }
        self.labels = {factor: MINUS.join(levels) for factor, levels in self._factors.items()}
        self.name = f"{self.measure.name}: {', across '.join(self.labels.values())}"
        selection = _find_selection(contrast, cells)
        self.where = "; ".join(
            f"{axis} {', '.join(names)}" for axis, names in selection.given.items()
        )
        if self.where:
            self.name += f", where {self.where}"
        # Its rows have the contrast's own factors replaced by their labels.
        self.design: dict[Stratum, dict[str, Corners]] = {}
        for cell in filter(selection.holds, cells):
            if all(getattr(cell, factor) in levels for factor, levels in self._factors.items()):
                *stratum, treatment = cell._replace(**self.labels)
                self.design.setdefault(Stratum(*stratum), {})[treatment] = self._corners(cell)
        if self.where and not self.design:
            raise DyadlabError(f"No cell is left for the contrast '{self.name}'. Widen `where`.")
        if self.measure.is_share and (contrast.smallest_effect or 0) >= 1:
            raise DyadlabError(
                f"{self.measure.name} is a share, so `smallest_effect` must be below 1. "
                "For 10 points, write 0.1."
            )

    @property
    def pools(self) -> list[str]:
        """The ways of pooling that still differ once the contrast's factors are used up."""
        kept: dict[frozenset[str], str] = {}
        for level in ("cells", *LEVELS):
            kept.setdefault(frozenset(LEVELS[level]).difference(self._factors), level)
        return list(kept.values())

    def _corners(self, cell: CellName) -> Corners:
        factors = dict(reversed(self._factors.items()))
        return {
            " ".join(levels): cell._replace(**dict(zip(factors, levels)))
            for levels in product(*factors.values())
        }


def _spell(factor: str, levels: Sequence[str], cells: Collection[CellName]) -> tuple[str, ...]:
    """Return a factor's levels as the cells spell them."""
    known = list(dict.fromkeys(getattr(cell, factor) for cell in cells))
    spellings = {name.casefold(): name for name in known} | dict(zip(known, known))
    for level in levels:
        if not {level, level.casefold()} & spellings.keys():
            raise DyadlabError(unknown(factor, level, known, listed=True))
    return tuple(spellings.get(level) or spellings[level.casefold()] for level in levels)


def _find_selection(contrast: Contrast, cells: Collection[CellName]) -> Selection:
    """Return the contrast's `where`, as the cells spell it."""
    given = contrast.where.given.items()
    return Selection(**{f"{axis}s": _spell(axis, names, cells) for axis, names in given})


def check_contrasts(
    contrasts: Sequence[Contrast], cells: Collection[CellName], lead_measure: str
) -> list[Question]:
    """Return the contrasts as questions. Raises if one has an unknown name, or is there twice."""
    questions = [Question(contrast, cells, lead_measure) for contrast in contrasts]
    if len({(each.name, *each.labels) for each in questions}) < len(questions):
        raise DyadlabError("The same contrast is declared twice. Remove one.")
    return questions


def compare_levels(arms: Arms, contrasts: Sequence[Contrast], estimator: Estimator) -> pl.DataFrame:
    """Make one table of all these contrasts, corrected within their families."""
    questions = check_contrasts(contrasts, arms, estimator.settings.measure)
    rows = [row for question in questions for row in _rows(question, arms, estimator)]
    rows = add_verdicts(rows, estimator.settings.alpha)
    across = {question.name for question in questions if question.contrast.across}
    for row in rows:
        row["finding"] = in_words(row, arms.more(row["measure"]))
        if row["contrast"] in across and row["verdict"] in PASSING:
            row["finding"] = f"a {'higher' if row['effect'] > 0 else 'lower'} difference"
        if row["tost_p"] is not None and row["tost_p"] <= estimator.settings.alpha:
            row |= {"verdict": EQUIVALENT, "finding": _as_equivalent(row)}
    first = ["treatment", "contrast", "measure", "first", "second"]
    bounds = ["smallest_effect", *Equivalence._fields]
    last = ["cells", "finding", "reason", "where", *bounds]
    return contrast_table(rows, first, last).with_columns(
        pl.col(*CELL, "reason", "where").cast(pl.String),
        pl.col("first", "second", *bounds).cast(pl.Float64),
    )


def _as_equivalent(row: Row) -> str:
    """Word an equivalent row. With many dyads, a negligible effect can pass its test too."""
    return f"{row['finding']}, but negligibly" if row["verdict"] in PASSING else EQUIVALENT


def _equivalence(difference: Estimate, smallest_effect: float | None, alpha: float) -> Row:
    tested = Equivalence()
    if smallest_effect and difference.student:
        tested = two_one_sided_tests(difference.student, smallest_effect, alpha)
    return {"smallest_effect": smallest_effect} | tested._asdict()


def _rows(question: Question, arms: Arms, estimator: Estimator) -> list[Row]:
    family, measures = question.contrast.family, [question.measure.name]
    check_measure(question.measure.name, {arm.shape for arm in arms.values()})
    return [
        each.row(family or f"{question.name}: {each.pool.variant}: {each.treatment}")
        | question.labels
        | {"contrast": question.name, "first": each.first.effect, "second": each.second.effect}
        | {"where": question.where or None}
        | _equivalence(each.difference, question.contrast.smallest_effect, estimator.settings.alpha)
        for each in compare_arms(arms, question.design, measures, question.pools, estimator)
    ]
