"""`dyadlab analyze`: a whole report on any trajectories, with no model."""

from pathlib import Path
from typing import Annotated

import typer

from dyadlab.cli import reading
from dyadlab.study.questions import Analysis
from dyadlab.study.sources import validated

_DEFAULT = Analysis()


@reading.reads_trajectories
def analyze(
    read: reading.Read,
    out: Annotated[Path, typer.Option(help="The folder for tables/, figures/ and index.html.")],
    measure: reading.Measure = None,
    contrast: Annotated[
        list[str] | None, typer.Option(help=f"{reading.CONTRAST_HELP} Repeat it for several.")
    ] = None,
    strategies: Annotated[
        str | None, typer.Option(metavar="NAME,NAME", help="The candidates of strategy estimation.")
    ] = None,
    resamples: int = _DEFAULT.resamples,
    alpha: float = _DEFAULT.alpha,
    test: Annotated[str, typer.Option(help="welch, permutation or bootstrap.")] = _DEFAULT.test,
    failed_dyads: Annotated[
        str, typer.Option(help="keep a dyad's rounds before an unusable answer, or drop all of it.")
    ] = _DEFAULT.failed_dyads,
    seed: int = 0,
    figure_width: Annotated[
        str, typer.Option(help="natural, one-column or two-column.")
    ] = _DEFAULT.figure_width,
    synthetic: Annotated[
        bool, typer.Option("--synthetic", help="Label the figures and the page as synthetic.")
    ] = False,
) -> None:
    """Analyse trajectories from any source: tables, figures and a page, with no model."""
    from dyadlab.analysis.inference.estimates import Estimator
    from dyadlab.analysis.measuring.measures import find_measure
    from dyadlab.workflow.imported import report_on

    settings = validated(
        "Option",
        Analysis,
        resamples=resamples,
        alpha=alpha,
        test=test,
        failed_dyads=failed_dyads,
        figure_width=figure_width,
        strategies=strategies.split(",") if strategies else _DEFAULT.strategies,
        **({"measure": find_measure(measure).name} if measure else {}),
    )
    contrasts = list(map(reading.parse_contrast, contrast or []))
    for line in report_on(read(), out, Estimator(settings, seed), contrasts, synthetic):
        print(line)
