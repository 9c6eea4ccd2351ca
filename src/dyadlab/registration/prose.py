"""What a plan says to its readers."""

from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from math import inf
from pathlib import Path
from typing import Any

import jinja2
import yaml

from dyadlab.analysis.tables.declared import Question, check_contrasts
from dyadlab.importing.joining import all_cells
from dyadlab.registration.departures import as_text
from dyadlab.registration.plan import Plan
from dyadlab.reporting.wording import in_sentence
from dyadlab.study.config import AXES
from dyadlab.study.models import Model
from dyadlab.study.study import Study

_TESTS = {
    "welch": "Welch's t, with half a pseudo-dyad at each end of the measure's range",
    "permutation": "a permutation test that deals the dyads anew",
    "bootstrap": "a percentile bootstrap over dyads",
}


def prose(study: Study, plan: Plan, hypotheses: Sequence[str]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"as_text": as_text, "in_sentence": in_sentence}
    questions = check_contrasts(study.config.contrasts, all_cells(study), study.analysis.measure)
    return environment.get_template("plan.md").render(
        plan=plan,
        date=datetime.now(UTC).date().isoformat(),
        version=version("dyadlab"),
        hypotheses=hypotheses,
        contrasts=list(map(_contrast, questions)),
        measures={question.measure.name: question.measure for question in questions}.values(),
        factors={axis: getattr(study.config, axis) for axis in AXES} | {"variants": study.variants},
        imported=list(study.config.imported),
        sizes=[_size(study, variant) for variant in study.variants],
        dyads=sum(cell.dyads for cell in plan.cells.values()),
        analysis=study.analysis,
        test=_TESTS[study.analysis.test],
        materials=yaml.safe_dump(
            _materials(study),
            allow_unicode=True,
            default_flow_style=None,
            sort_keys=False,
            width=inf,
        ),
    )


def _contrast(question: Question) -> str:
    contrast, measure = question.contrast, question.measure
    sentences = [f"**{question.name}**."]
    if contrast.family:
        sentences.append(f"It is corrected within the family '{contrast.family}'.")
    if contrast.smallest_effect:
        size = f"{contrast.smallest_effect * measure.scale:g}"
        unit = " percentage points" if measure.is_share else ""
        sentences.append(f"The smallest effect of interest is ±{size}{unit}.")
    return " ".join(sentences)


def _size(study: Study, variant: str) -> dict[str, object]:
    settings = study.settings(variant)
    return {
        "variant": variant,
        "cells": sum(name.variant == variant for name in study.grid),
        "dyads": settings.dyads,
        "rounds": f"at most {settings.rounds}" if settings.continuation else settings.rounds,
    }


def _materials(study: Study) -> dict[str, Any]:
    """Return the definitions that the study uses. A server's address is no part of them."""
    catalogue = study.catalogue
    players = {name: catalogue.players[name] for cell in study.cells for name in cell.players}
    materials: dict[str, Any] = {
        "players": {
            name: player.declared
            if isinstance(player, Model)
            else player.model_dump(mode="json", exclude_defaults=True)
            for name, player in players.items()
        }
    }
    for axis in ("games", "contexts", "treatments"):
        entries = getattr(catalogue, axis)
        materials[axis] = {
            name: entries[name].model_dump(mode="json", exclude_defaults=True)
            for name in getattr(study.config, axis)
        }
    materials["variants"] = {name: catalogue.variants[name] for name in study.variants[1:]}
    materials["prompts"] = catalogue.prompts.model_dump(mode="json")
    if any(cell.treatment.filler for cell in study.cells):
        materials["fillers"] = list(catalogue.fillers)
    return materials
