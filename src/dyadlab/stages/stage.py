"""The records of a stage and of a job. Making either needs no weights and no network."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from dyadlab.analysis.inference.estimates import Estimator
from dyadlab.analysis.tables.equilibria import Games
from dyadlab.engines.libraries import Choice, Library, expected_library
from dyadlab.engines.memory import Machine
from dyadlab.engines.server.ledger import Ledger
from dyadlab.errors import DyadlabError
from dyadlab.experiments.estimate import Rehearsal
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.runner import Runner
from dyadlab.experiments.status import running
from dyadlab.experiments.store import Store
from dyadlab.models.locations import ModelFiles
from dyadlab.reporting.section import Section
from dyadlab.stages.costs import Cost
from dyadlab.study.catalogue import load_catalogue, resource_sources
from dyadlab.study.cell import Cell, CellName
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
    games: Games | None = None  # those that are declared

    @classmethod
    def defined_here(cls, contrasts: Sequence[Contrast] = ()) -> "Questions":
        """Make them without a study, from the shipped strategies and this folder's resources/."""
        return cls(load_catalogue(Sources(list(resource_sources(Path())))).strategies, contrasts)


class Group(NamedTuple):
    """On one machine, the jobs with one `model` and `work` are done by one process."""

    model: str
    work: str
    weights: Sequence[str]  # of all its jobs
    sources: Sequence[ResultFile] = ()  # that its jobs need from outside
    cell: CellName | None = None  # if the group may be split, the jobs of one cell stay together


class Sharing(NamedTuple):
    """How a job shares its batches with others of its `kind` in a group."""

    kind: Hashable
    work: Callable[[list[Any], Runner], None]  # fills the stores of all, given the `item` of each
    item: Any
    dyads: int  # that it adds to a batch; none if it is an arm, and plays the others' dyads


class Job(NamedTuple):
    """What makes one file under results/."""

    rule: str
    result: ResultFile
    work: Callable[[Runner], None]
    engine: Choice | None = None  # for its local models; None if it runs no model
    cost: Cost = Cost()
    stores: Callable[[], list[str]] | None = None  # their digests, if not just the result's
    may_read_safetensors: bool = False  # play and replay never do, so backends play alike
    group: Group | None = None
    sharing: Sharing | None = None
    # If it may ask servers: where that is entered, and how it is estimated.
    ledger: Ledger | None = None
    rehearsal: Rehearsal | None = None

    def runner(self, runtime: Runtime, machine: Machine) -> Runner:
        choice = self.engine or "llama.cpp"
        return Runner(runtime, machine, choice, self.may_read_safetensors, self.ledger)

    def run(self, runtime: Runtime, machine: Machine | None = None) -> None:
        with running(self.result):
            self.work(self.runner(runtime, machine or Machine(runtime.device)))

    def expected_library(self, gpu: bool) -> Library | None:
        return expected_library(self.engine, gpu) if self.engine else None

    def remaining_cost(self) -> Cost:
        """Return the job's cost without the dyads that are stored already."""
        digests = self.stores() if self.stores else [self.result.digest]
        stored = sum(min(len(Store(digest).units), self.cost.dyads) for digest in digests)
        share = stored / (len(digests) * self.cost.dyads) if stored else 0
        return self.cost._replace(left=1 - share)

    def holds_sixteen_bits(self, runtime: Runtime) -> bool:
        """Say whether its weights are dequantized on a GPU."""
        return self.expected_library(gpu=True) != "llama.cpp" or runtime.dequantize

    @property
    def weights(self) -> list[str]:
        """The files that must be fetched and prepared first."""
        models = self.cost.local_models
        paths = [files.weights for files in models]
        if self.may_read_safetensors:
            paths += [files.safetensors for files in models if files.model.safetensors]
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


def playing_engine(study: Study) -> Choice:
    """Return the engine for play and replay. Experiment 3 always needs PyTorch."""
    backend = study.config.engine.backend
    return "transformers" if backend == "torch" else backend


def playing_group(cell: Cell) -> Group | None:
    """Return the group that plays a cell and all that follows on its engines, if any is local."""
    local = [ModelFiles(name, model) for name, model in cell.models.items() if not model.url]
    if not local:
        return None
    work = "-against-".join(["play", *(files.name for files in local[1:])])
    return Group(local[0].name, work, [str(files.weights) for files in local], cell=cell.name)


def not_in_study(*names: object) -> DyadlabError:
    return DyadlabError(f"{'/'.join(map(str, names))} is not part of this study. Check the config.")


def lacks_two_by_two(stage: str, study: Study) -> str | None:
    """Say why a stage that knows only 2×2 games has nothing to do, if it hasn't."""
    if any(game.is_two_by_two for game in study.games.values()):
        return None
    return f"`{stage}` needs a game of two seats and two actions."
