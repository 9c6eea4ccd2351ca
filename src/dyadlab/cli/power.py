"""`dyadlab power`: from a pilot's turns, the dyads that a study needs."""

from typing import Annotated

import typer

from dyadlab.cli import reading
from dyadlab.cli.printing import print_table
from dyadlab.results import CELL
from dyadlab.study.questions import Analysis
from dyadlab.study.sources import validated

_DEFAULT = Analysis()


@reading.reads_trajectories
def power(
    read: reading.Read,
    effect: Annotated[
        float, typer.Option(help="The difference to find. For a share, 0.1 is 10 points.")
    ],
    measure: reading.Measure = None,
    contrast: Annotated[str, typer.Option(help=reading.CONTRAST_HELP)] = "talk,silent",
    power: Annotated[float, typer.Option(help="The chance of finding it.")] = 0.8,
    alpha: float = _DEFAULT.alpha,
) -> None:
    """Say how many dyads each arm needs to find an effect of a given size, from a pilot's turns."""
    from dyadlab.analysis.measuring.arms import Arms
    from dyadlab.analysis.measuring.measures import check_measure
    from dyadlab.analysis.tables.power import dyads_needed
    from dyadlab.study.games.shape import usual_measure

    asked = reading.parse_contrast(contrast)
    pilot = read()
    measure = asked.measure or measure or usual_measure(pilot.shapes)
    settings = validated("Option", Analysis, alpha=alpha, measure=measure)
    arms = Arms.of(pilot.parts(), [check_measure(measure, pilot.shapes)])
    table = dyads_needed(arms, asked, effect, power, settings)
    print(*pilot.summary, *(f"Warning: {note}" for note in pilot.notes), "", sep="\n")
    print(
        f"Dyads in each arm, to find a difference of {effect:g} in {measure} "
        f"{power:.0%} of the time:"
    )
    rows = table.select(*CELL, "pilot", "dyads", "at_best", "reason").rows()
    print_table(
        ["Cell", "Pilot", "Needed", "At best"],
        (
            ["/".join(cell), pilot or "", dyads or reason, at_best or ""]
            for *cell, pilot, dyads, at_best, reason in rows
        ),
    )
    print(
        "A row with 'all' is for the mean over those cells. Needed allows for a pilot that "
        "underrates the variance, as small ones often do. At best takes its variance as exact.",
        "Give the study another `seed` than its pilot's, or it would repeat the pilot's dyads.",
        sep="\n",
    )
