"""All that dyadlab reads from, or sets in, Snakemake's `workflow` object.

Snakemake promises none of these attributes. tests/workflow/test_adapter.py fails when one changes.
"""

import os
import re
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from snakemake.settings.types import RerunTrigger

from dyadlab.engines.cgroup import usable_cores


class SnakemakeRun:
    def __init__(self, workflow: Any) -> None:
        """Wrap the workflow while the Snakefile is read, since only then is its module known."""
        self._workflow, self._module = workflow, workflow.modifier

    @property
    def module_config(self) -> dict[str, Any] | None:
        """The config that a `module` statement has handed over, if there is one."""
        return dict(self._module.globals["config"]) if self._module.skip_configfile else None

    @property
    def moves_files(self) -> bool:
        """Whether a `module` statement has set a prefix for the rules' files."""
        path = "results/file"
        return bool(self._module.path_modifier.replace_prefix(path) != path)

    def set_hooks(self, start: Callable[[], None], end: Callable[[bool], None]) -> None:
        """Set `onstart`, `onsuccess` and `onerror`, which Snakemake would ignore in a module.

        `end` is told whether the run has succeeded. Hooks that were set before are kept.
        """

        def chain(name: str, hook: Callable[[], None]) -> None:
            earlier = getattr(self._workflow, name)

            def both(log: Any) -> None:
                hook()
                earlier(log)

            setattr(self._workflow, name, both)

        chain("_onstart", start)
        chain("_onsuccess", partial(end, True))
        chain("_onerror", partial(end, False))

    def _without_renaming(self, names: Iterable[object]) -> set[str]:
        """Undo the renaming of `use rule * from dyadlab as ...`. Other names stay as they are."""
        before, _, after = self._module.modify_rulename("*").partition("*")
        pattern = re.compile(f"{re.escape(before)}(\\w+){re.escape(after)}")
        return {hit[1] if (hit := pattern.fullmatch(name)) else name for name in map(str, names)}

    @property
    def configfiles(self) -> list[Path]:
        return [Path(os.path.relpath(path)) for path in self._workflow.config_settings.configfiles]

    @property
    def overrides(self) -> dict[str, Any]:
        """What --config gave."""
        return dict(self._workflow.config_settings.config)

    @property
    def is_main(self) -> bool:
        """False in a cluster's job, which reads the Snakefile again only to find its command."""
        return bool(self._workflow.is_main_process)

    def use_all_cores_by_default(self) -> None:
        """Use every core unless told otherwise. A default profile would override a cluster's."""
        settings = self._workflow.resource_settings
        if settings.cores is None and settings.nodes is None:
            settings.cores = self._workflow.global_resources["_cores"] = usable_cores()

    def limit_by_default(self, resource: str, amount: int) -> None:
        if resource not in self._workflow.global_resources:
            self._workflow.register_resource(resource, amount)

    def asks_for_gpu(self, rule: str) -> bool:
        """Say whether a profile sets the rule's `gpu`."""
        settings = self._workflow.resource_settings
        return "gpu" in settings.overwrite_resources.get(self._module.modify_rulename(rule), {})

    # The rest is known only once the Snakefile has been read: in an input function, or later.

    @property
    def targets(self) -> set[str]:
        return self._without_renaming(self._workflow.dag_settings.targets)

    @property
    def cut_at(self) -> set[str]:
        """The rules and files that --until and --omit-from name."""
        settings = self._workflow.dag_settings
        return self._without_renaming([*settings.until, *settings.omit_from])

    @property
    def cores(self) -> int:
        return int(self._workflow.cores)

    @property
    def is_local(self) -> bool:
        """Whether the jobs run on this machine, or in a dry run would."""
        workflow = self._workflow
        if workflow.dryrun:  # it hides the executor, but a cluster's has set both of these
            has_nodes = workflow.resource_settings.nodes is not None
            return not (has_nodes and workflow.execution_settings.use_threads)
        return not workflow.non_local_exec

    @property
    def keeps_going(self) -> bool:
        settings = self._workflow.execution_settings  # None under --dag, --summary and the like
        return bool(settings and settings.keep_going)

    @property
    def deploys_conda(self) -> bool:
        methods = self._workflow.deployment_settings.deployment_method
        return any(method.name == "CONDA" for method in methods)

    def leave_reruns_to_stamps(self) -> None:
        """Ignore Snakemake's history, so that an upgrade's new commands rerun no model.

        A half-made file does no harm either, since the work is in the store.
        """
        self._workflow.dag_settings.rerun_triggers = frozenset([RerunTrigger.MTIME])
        self._workflow.dag_settings.force_incomplete = True

    @property
    def scheduled_outputs(self) -> list[Path]:
        """The files that are about to be made, and so deleted first. Once the DAG is built."""
        return [Path(path) for job in self._workflow.dag.needrun_jobs() for path in job.output]
