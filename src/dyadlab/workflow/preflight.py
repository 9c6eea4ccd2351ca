"""What is found out before a run: by `snakemake`, and at length by `dyadlab check`."""

import os
import shutil
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path

from dyadlab.errors import DyadlabError
from dyadlab.models.locations import ModelFiles, local_models
from dyadlab.models.opening import check_torch_can_load
from dyadlab.stages import ACTIVATIONS, stages_of
from dyadlab.stages.activation_jobs import ActivationJobs
from dyadlab.stages.stage import Job, Stage
from dyadlab.study.study import Study

_BYTES_PER_TOKEN = 1.5  # in the store and again in the cell's file
_BYTES_PER_CAPTURE = 4 * 2 * 4 * 15_000  # conditions, copies, float32, and layers × width a billion


def all_jobs(study: Study) -> list[Job]:
    return [job for stage in stages_of(study) for job in stage.jobs(study)]


def check_study(study: Study, stages: Iterable[Stage]) -> None:
    """Refuse the mistakes that no single key of the config shows, without reading any weights."""
    for stage in stages:
        stage.check(study)


def check_readable(configfile: Path) -> None:
    """Refuse a config that Snakemake can't open. It is stricter about encodings than we are."""
    from snakemake.common.configfile import load_configfile
    from snakemake_interface_common.exceptions import WorkflowError

    try:
        load_configfile(configfile)
    except (WorkflowError, UnicodeError):
        raise DyadlabError(
            f"Snakemake can't open {configfile} with --configfile. Save it as UTF-8, indented "
            "with spaces, or as config/config.yaml, which may be saved in any way."
        ) from None


def check_models(study: Study) -> list[str]:
    """Check the templates and labels of the weights that are here, and say what is unchecked."""
    from dyadlab.models.prepare import chat_format

    absent = []
    for files in local_models(study):
        if not files.weights.exists():
            absent.append(files.name)
            continue
        format = cache(partial(chat_format, files))
        for cell in (cell for cell in study.cells if files.name in cell.models):
            for shown in cell.presentations:
                format(thinks=cell.settings.reasoning == "native").answers(
                    shown.labels or ("0", "1")
                )
    for jobs in _activation_jobs(study):
        if all(map(os.path.exists, jobs.capture.weights)):
            check_torch_can_load(ModelFiles(jobs.name[1], jobs.model))
    served = {name for cell in study.cells for name, model in cell.models.items() if model.url}
    unchecked = {
        "The source, architecture, chat template and labels of {}, whose weights are not here "
        "yet. Run `snakemake models`, then check again.": absent,
        "The server and key of {}. No request was sent.": sorted(served),
    }
    notes = [text.format(", ".join(names)) for text, names in unchecked.items() if names]
    return [*notes, "Whether each model answers with the labels. Its jobs ask it before they play."]


def _activation_jobs(study: Study) -> list[ActivationJobs]:
    return ActivationJobs.of(study) if ACTIVATIONS in stages_of(study) else []


def disk(study: Study) -> Iterator[str]:
    """Yield a line on the disk space that the study still needs."""
    weights = 0.0  # in GB
    for files in local_models(study):
        if files.model.repo and not files.weights.exists():
            weights += files.megabytes / 1000
            if files.model.converted:  # its 16-bit download is kept too
                weights += 2 * files.billions
        if study.config.engine.dequantize:
            weights += 2 * files.billions
    results = sum(job.cost.tokens for job in all_jobs(study)) * _BYTES_PER_TOKEN
    for group in _activation_jobs(study):
        billions = max(2, group.capture.cost.local_models[0].billions)
        results += len(group.talk) * group.chosen.dyads * _BYTES_PER_CAPTURE * billions
    yield (
        f"Disk: about {weights:.1f} GB of weights still to fetch and {results / 1e9:.2f} GB of "
        f"results; {shutil.disk_usage('.').free / 1e9:.0f} GB is free here."
    )
