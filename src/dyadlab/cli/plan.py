"""`dyadlab plan`: a study's registration."""

from typing import Annotated

import typer

from dyadlab.cli.options import ConfigFiles, Overrides, load_study


def plan(
    hypothesis: Annotated[
        list[str] | None, typer.Option(help="A prediction in words. Give it once for each.")
    ] = None,
    configfile: ConfigFiles = None,
    config: Overrides = None,
) -> None:
    """Freeze a study's design, contrasts and size before play, as a document for a registry."""
    from dyadlab.registration.document import plan_path
    from dyadlab.registration.freeze import freeze
    from dyadlab.stages import BEHAVIOUR, stages_of
    from dyadlab.workflow.preflight import check_study

    study = load_study(configfile, config)
    print(study.heading)
    check_study(study, stages_of(study))
    checksum = freeze(study, list(BEHAVIOUR.results(study)), hypothesis or [])
    print(f"Wrote {plan_path(study)}, with the checksum {checksum}.")
    print("Upload it to a registry, which vouches for its date. Then play the study.")
