"""The study as the Snakefile sees it."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

from dyadlab.analysis.measuring.measures import find_measure
from dyadlab.errors import DyadlabError, exit_on_error
from dyadlab.experiments.store import recover_cell
from dyadlab.files import digest, write
from dyadlab.models.locations import local_models, models_folder
from dyadlab.old_results import note_old_caps, with_old_caps
from dyadlab.reporting.wording import with_names
from dyadlab.stages import BEHAVIOUR, FIGURES, stages_of
from dyadlab.study.catalogue import resource_sources
from dyadlab.study.sources import Source
from dyadlab.study.study import Study
from dyadlab.workflow.adapter import SnakemakeRun
from dyadlab.workflow.clock import STATE
from dyadlab.workflow.gpus import JOBS_PER_GPU, usable_gpus
from dyadlab.workflow.group_rules import GroupRules
from dyadlab.workflow.job_rules import JobRules
from dyadlab.workflow.model_checks import ModelChecks
from dyadlab.workflow.preflight import check_study
from dyadlab.workflow.report_rules import ReportRules
from dyadlab.workflow.reports import note_outdated

DYADLAB = shlex.join([sys.executable, "-m", "dyadlab"])


def _load_study(run: SnakemakeRun) -> Study:
    if run.moves_files:
        raise DyadlabError(
            "The module dyadlab takes no `prefix`. Its files go to results/<study> and "
            "reports/<study>, so set them apart with `study` in its config."
        )
    if (config := run.module_config) is None:
        return Study.load(run.configfiles, run.overrides)
    return Study([*resource_sources(Path()), Source("the module's config", config)])


class StudyWorkflow:
    @exit_on_error()
    def __init__(self, workflow: Any) -> None:
        self._run = run = SnakemakeRun(workflow)
        self._study = study = with_old_caps(_load_study(run))
        if run.is_main:
            print(study.heading, file=sys.stderr)
            check_study(study, [BEHAVIOUR])
            for files in local_models(study):
                files.forget_broken_link()
        run.set_hooks(self.before_jobs, self.after_jobs)
        run.use_all_cores_by_default()
        run.limit_by_default("gpu_slots", JOBS_PER_GPU * max(1, len(usable_gpus())))
        self.config, self.models = study.config, models_folder()
        self.results, self.report = study.results, study.report
        self.groups, self.reports = GroupRules(study, run), ReportRules(study, run)
        self.checks = ModelChecks(study, run, self.groups, self.reports)
        self.jobs = JobRules(study, run, self.groups, self.checks.files)
        # Jobs read the config as it is now, whatever is edited while they wait.
        layers = json.dumps(list(study.sources.layers), default=str)
        self.snapshot = STATE / f"{digest(layers)}.json"
        if not self.snapshot.exists():
            write(self.snapshot, layers)

    def environment(self, _wildcards: Any) -> str | None:
        """Return the conda environment that Snakemake runs in, if its jobs are to use one."""
        in_conda = Path(sys.prefix, "conda-meta").exists()
        return sys.prefix if self._run.deploys_conda and in_conda else None

    def caption(self, figure: str) -> tuple[str, str]:
        """Return a figure's title and caption."""
        title, caption = FIGURES[figure].figures[figure]
        measure = find_measure(self._study.analysis.measure)
        return with_names(title, measure), with_names(caption, measure)

    def all_weights(self, _wildcards: Any) -> list[str]:
        self._run.leave_reruns_to_stamps()
        jobs = (job for stage in stages_of(self._study) for job in stage.jobs(self._study))
        return sorted({path for job in jobs for path in job.weights})

    def preparation_mb(self, wildcards: Any, attempt: int) -> int:
        models = (f for f in local_models(self._study) if f.folder.name == wildcards.folder)
        return int(4000 + sum(files.megabytes for files in models)) * attempt

    @exit_on_error()
    def before_jobs(self) -> None:
        """See that nothing is lost when Snakemake deletes the files that it is about to make."""
        outputs = self._run.scheduled_outputs
        for folder in sorted({next(f for f in path.parents if f.exists()) for path in outputs}):
            if not os.access(folder, os.W_OK):
                raise DyadlabError(f"Can't write in {folder}. Make it writable, or copy the study.")
        note_old_caps(self._study)
        for path in (path for path in outputs if path.is_relative_to(self.results / "cells")):
            recover_cell(path, self._study.name)
        if any(path.is_relative_to(self.results) for path in outputs) and local_models(self._study):
            self._say_devices()

    def _say_devices(self) -> None:
        if not self._run.is_local:
            engine = self.config.engine
            print(f"Jobs will use `backend: {engine.backend}` on their nodes.", file=sys.stderr)
            return
        # In a process of its own, since a library that has seen a GPU holds on to some memory.
        command = [*shlex.split(DYADLAB), "job", "devices", str(self.snapshot)]
        asked = subprocess.run(command, capture_output=True, text=True, check=False)
        print(asked.stdout, end="", file=sys.stderr)
        if asked.returncode:
            sys.exit(asked.stderr.strip())

    @exit_on_error()
    def after_jobs(self, succeeded: bool) -> None:
        targets = self._run.targets
        made_page = (not targets or targets & {"all", "report"}) and not self._run.cut_at
        if notice := note_outdated(self._study):
            print(notice)
        elif succeeded and made_page:
            print(f"Open {self.report}/index.html. Its figures and tables are beside it.")
        elif succeeded and targets == {"models"}:
            print(f"The weights are in {self.models}.")
        elif succeeded:
            print(f"Look in {self.report} and {self.results}. `snakemake report` makes the page.")
