"""The config's keys that say what is asked of the turns. None of them changes what is played."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dyadlab.study.fields import Count, Frozen, Many, Number, Some, Text

Factor = Literal["treatment", "model", "game", "context", "variant"]
Test = Literal["welch", "permutation", "bootstrap"]
FailedDyads = Literal["keep", "drop"]  # its rounds before an unusable answer, or the whole dyad
_STRATEGIES = (
    *("always_b", "always_a", "grim_trigger", "tit_for_tat", "win_stay_lose_shift"),
    *("two_round_punishment", "alternator", "alternator_b"),
)


def _two(levels: tuple[str, ...]) -> tuple[str, ...]:
    if len(levels) != 2:
        raise ValueError("needs two levels, such as [talk, filler]")
    return levels


def _one_factor(across: Any) -> Any:
    if not isinstance(across, dict) or len(across) > 1:
        raise ValueError("needs one factor with two levels, such as {game: [harmony, stag_hunt]}")
    return across


Levels = Annotated[Many[str], AfterValidator(_two)]


class Analysis(Frozen):
    resamples: Annotated[Count, Field(ge=100, le=1_000_000)] = 10_000
    alpha: Annotated[Number, Field(gt=0, lt=1)] = 0.05
    test: Test = "welch"
    failed_dyads: FailedDyads = "keep"
    measure: str = "switching"
    figure_width: Literal["natural", "one-column", "two-column"] = "natural"
    strategies: Annotated[Some[str], Field(max_length=50)] = _STRATEGIES

    def leading_with(self, usual_measure: str) -> Self:
        """Return these settings with that measure, unless they name one."""
        measure = self.measure if "measure" in self.model_fields_set else usual_measure
        return self.model_copy(update={"measure": measure})


class Selection(Frozen):
    """The cells that have one of the given names on each axis that is given."""

    variants: Some[str] | None = None
    models: Some[str] | None = None
    games: Some[str] | None = None
    contexts: Some[str] | None = None
    treatments: Some[str] | None = None

    def holds(self, cell: Sequence[str]) -> bool:
        return all(names is None or name in names for (_, names), name in zip(self, cell))

    @property
    def given(self) -> dict[str, tuple[str, ...]]:
        """The names on each axis that is given, by the axis's name in a cell."""
        return {axis.removesuffix("s"): names for axis, names in self if names}


class Contrast(Frozen):
    """The first level minus the second. With `across`, the difference of that at two more."""

    measure: str | None = None  # the one that the report leads with
    factor: Factor = "treatment"
    levels: Levels
    across: Annotated[dict[Factor, Levels], BeforeValidator(_one_factor)] = Field({})
    family: Text | None = None  # its own
    where: Selection = Selection()
    smallest_effect: Annotated[Number, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _two_factors(self) -> Self:
        if self.factor in self.across:
            raise ValueError(f"`across` needs another factor than '{self.factor}'")
        for factor in self.factors:
            if factor in self.where.given:
                raise ValueError(f"`where` can't limit '{factor}s', which the contrast compares")
        return self

    @property
    def factors(self) -> dict[Factor, tuple[str, ...]]:
        return {self.factor: self.levels} | self.across
