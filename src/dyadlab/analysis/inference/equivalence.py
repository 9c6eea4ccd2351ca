"""Equivalence: two one-sided tests that an effect is smaller than any of interest."""

from typing import NamedTuple

import scipy

from dyadlab.analysis.inference.welch import StudentT


class Equivalence(NamedTuple):
    """The interval has level 1 − 2α, and lies within ±Δ just when p is at most α."""

    tost_low: float | None = None
    tost_high: float | None = None
    tost_p: float | None = None


def two_one_sided_tests(student: StudentT, smallest_effect: float, alpha: float) -> Equivalence:
    """Test against both bounds, and return the larger p. Values that can't vary show nothing."""
    centre, error, degrees = student
    if not error:
        return Equivalence()
    half = abs(float(scipy.special.stdtrit(degrees, alpha))) * error
    p = float(scipy.special.stdtr(degrees, (abs(centre) - smallest_effect) / error))
    return Equivalence(centre - half, centre + half, p)
