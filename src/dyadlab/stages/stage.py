"""The records of a stage and of a job. Making either needs no weights and no network."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dyadlab.analysis.estimates import Estimator
from dyadlab.engines.memory import Machine
from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.runner import Library, Runner
from dyadlab.experiments.status import running
from dyadlab.experiments.store import Store
from dyadlab.models.locations import ModelFiles
from dyadlab.reporting.section import Section
from dyadlab.stages.costs import Cost
from dyadlab.study.catalogue import load_catalogue, resource_sources
from dyadlab.study.config import Runtime
from dyadlab.study.questions import Contrast
from dyadlab.study.sources import Sources
from dyadlab.study.strategy import Strategy
from dyadlab.study.study import Study

Tables = dict[str, pl.DataFrame]
Parts = Iterable[pl.DataFrame]  # turns, a few whole cells at a time


class Questions(NamedTuple):
    """What an analysis needs besides the turns and the estimator's settings."""

    strategies: Mapping[str, Strategy]  # all that are defined
    contrasts: Sequence[Contrast] = ()

    @classmethod
    def defined_here(cls, contrasts: Sequence[Contrast] = ()) -> "Questions":
        """Without a study: with the shipped strategies, and those in this folder's resources/."""
        return cls(load_catalogue(Sources(list(resource_sources(Path())))).strategies, contrasts)


class Job(NamedTuple):
    """What makes one file under results/."""

    rule: str
    result: ResultFile
    work: Callable[[Runner], None]
    engine: Library | None = None  # for its local models; None if it runs no model
    cost: Cost = Cost()
    stores: Callable[[], list[str]] | None = None  # their digests, if not just the result's

    may_read_safetensors: bool = False  # play and replay never do, so backends play alike
    # One machine does these results' work faster in one go, as `joint` does.
    siblings: tuple[ResultFile, ...] = ()
    joint: "Job | None" = None
    in_every_context: Callable[[], Iterable["Job"]] = tuple  # these can use the same engines

    def across_contexts(self) -> "Job":
        """With its like in the other contexts as siblings, so that models load only once."""
        jobs = list(self.in_every_context())
        if len(jobs) < 2:
            return self

        def work(runner: Runner) -> None:
            for job in jobs:
                if job.result != self.result and not job.result.is_current():
                    with suppress(DyadlabError), running(job.result):  # its own job will tell
                        job.work(runner)
            self.work(runner)  # last, so that its failure can't keep the others from their turn

        cost = self.cost._replace(tokens=sum(job.cost.tokens for job in jobs))
        joint = self._replace(work=work, cost=cost)
        return self._replace(siblings=tuple(job.result for job in jobs), joint=joint)

    def run(self, runtime: Runtime, machine: Machine | None = None) -> None:
        machine, library = machine or Machine(runtime.device), self.engine or "llama.cpp"
        with running(self.result):
            self.work(Runner(runtime, machine, library, self.may_read_safetensors))

    def remaining_cost(self) -> Cost:
        """Without the dyads that are stored already."""
        digests = self.stores() if self.stores else [self.result.digest]
        stored = sum(min(len(Store(digest).units), self.cost.dyads) for digest in digests)
        share = stored / (len(digests) * self.cost.dyads) if stored else 0
        return self.cost._replace(tokens=round(self.cost.tokens * (1 - share)))

    def holds_sixteen_bits(self, runtime: Runtime) -> bool:
        """Whether its weights are dequantized on a GPU."""
        return self.engine != "llama.cpp" or runtime.dequantize

    @property
    def local_models(self) -> list[ModelFiles]:
        return [files for files in self.cost.models if not files.model.url]

    @property
    def weights(self) -> list[str]:
        """The files that must be fetched and prepared first."""
        paths = [files.weights for files in self.local_models]
        if self.may_read_safetensors:
            paths += [files.safetensors for files in self.local_models if files.model.safetensors]
        return list(map(str, paths))


@dataclass(frozen=True, kw_only=True)
class Stage(Section):
    # Each rule's job, from the study and the rule's wildcards, in constant time.
    rules: Mapping[str, Callable[..., Job]] = field(default_factory=dict)
    jobs: Callable[[Study], Iterator[Job]] = lambda study: iter(())
    results: Callable[[Study], Iterable[ResultFile]]  # what its analysis reads
    analyze: Callable[[Study, Estimator], Tables]
    optional: bool = True  # whether the config's `stages` can leave it out
    skip_reason: Callable[[Study], str | None] = lambda study: None
    check: Callable[[Study], None] = lambda study: None  # raises before any job starts
    # For a stage that needs only turns: its tables, or None if these turns don't suit it.
    analyze_turns: Callable[[Parts, Estimator, Questions], Tables | None] = lambda *_: None


def playing_engine(study: Study) -> Library:
    """The engine for play and replay. Experiment 3 always needs PyTorch."""
    return "transformers" if study.config.engine.backend == "torch" else "llama.cpp"


def not_in_study(*names: object) -> DyadlabError:
    return DyadlabError(f"{'/'.join(map(str, names))} is not part of this study. Check the config.")
