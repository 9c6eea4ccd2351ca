"""The jobs of Experiment 3, which works on one variant, model and game over all contexts."""

from collections.abc import Callable, Iterator
from functools import cached_property, partial

from dyadlab.experiments.ablation import Ablation
from dyadlab.experiments.capture import capture
from dyadlab.experiments.directions import find_directions
from dyadlab.experiments.identity import cell_digest
from dyadlab.experiments.result_files import ResultFile
from dyadlab.experiments.runner import Runner
from dyadlab.experiments.steering import RANDOM_DIRECTIONS, steer, steering_stores
from dyadlab.files import digest
from dyadlab.models.depth import declared_depth
from dyadlab.stages.behaviour import played
from dyadlab.stages.costs import Cost, play_cost, scoring_cost
from dyadlab.stages.replay import is_crossable, is_replayable, wordings
from dyadlab.stages.stage import Group, Job, Sharing, not_in_study
from dyadlab.study.cell import Cell, CellName
from dyadlab.study.study import Study


def _is_chosen(study: Study, variant: str, model: str, game: str) -> bool:
    chosen, games = study.config.activations, study.config.games
    suitable = [
        g
        for g in games
        if (variant, g) in study.games and is_crossable(study, CellName(variant, model, g, "", ""))
    ]
    default = ["prisoners_dilemma"] if "prisoners_dilemma" in suitable else suitable[:1]
    is_local = model in study.catalogue.models and not study.catalogue.models[model].url
    return (
        variant in chosen.variants
        and (model in chosen.models if chosen.models else is_local)
        and game in suitable
        and game in (chosen.games or default)
    )


class ActivationJobs:
    def __init__(self, study: Study, variant: str, model: str, game: str) -> None:
        self.study, self.chosen, self.name = study, study.config.activations, (variant, model, game)
        names = (CellName(*self.name, context, "talk") for context in study.config.contexts)
        self.talk = [name for name in names if name in study and is_replayable(study, name)]
        if not (self.talk and _is_chosen(study, *self.name)):
            raise not_in_study("activations", *self.name)
        self.recorded = [study.cell(name) for name in self.talk]
        self.pairs = {name.context: study.message_pairs(name.context) for name in self.talk}
        self.model = self.recorded[0].models[model]

    @classmethod
    def of(cls, study: Study) -> list["ActivationJobs"]:
        names = dict.fromkeys(name[:3] for name in study.grid if is_replayable(study, name))
        return [cls(study, *name) for name in names if _is_chosen(study, *name)]

    @cached_property
    def depth(self) -> int | None:
        return declared_depth(self.model)

    @cached_property
    def layers(self) -> list[int]:
        """The layers asked for, or an even grid up to the last; none if the depth is unknown."""
        if self.chosen.layers or not self.depth:
            return sorted(self.chosen.layers or ())
        grid = self.chosen.grid
        return sorted({max(1, int(self.depth * k / grid + 0.5)) for k in range(1, grid + 1)})

    @cached_property
    def closed_loop_cells(self) -> list[Cell]:
        penalty = {"sampler": {"repeat_penalty": self.chosen.repeat_penalty}}
        settings = self.study.settings(self.name[0], under=penalty)
        return [self.study.cell(name, settings) for name in self.talk]

    @cached_property
    def capture(self) -> Job:
        sources = tuple(played(self.study, name) for name in self.talk)
        texts = [wordings(self.study, name.context) for name in self.talk]
        result = self._result(
            "capture.parquet", [s.digest for s in sources], texts, sources=sources
        )
        work = partial(capture, result, self.recorded, self.pairs)
        return self._torch_job("capture", result, work, self._cost(2))

    @cached_property
    def directions(self) -> Job:
        captured, seed = self.capture.result, self.study.config.seed
        result = self._result("directions.safetensors", captured.digest, sources=(captured,))
        return Job(
            "directions", result, lambda _: find_directions(result, seed), group=self.capture.group
        )

    @cached_property
    def steer(self) -> Job:
        directions, grid = self.directions.result, (self.layers, self.chosen.strengths)
        sources = (directions, *self.capture.result.sources)
        result = self._result("steering.parquet", directions.digest, grid, sources=sources)
        work = partial(steer, result, self.recorded, self.pairs, *grid)
        passes = 2 + len(self.layers) * len(self.chosen.strengths) * (1 + RANDOM_DIRECTIONS) / 40
        stores = partial(steering_stores, result, self.layers)
        return self._torch_job("steer", result, work, self._cost(passes), stores)

    @cached_property
    def _closed_loop(self) -> dict[int, ResultFile]:
        """Each layer's result, and last the clean arm's, as layer 0."""
        clean = self._result("clean.parquet", list(map(cell_digest, self.closed_loop_cells)))
        directions = self.directions.result
        parts = directions.digest, clean.digest, self.chosen.random_controls
        return {
            layer: self._result(f"layer_{layer}.parquet", *parts, sources=(directions,))
            for layer in self.layers
        } | {0: clean}

    @property
    def play_clean(self) -> Job:
        return self._closed_loop_job("play_clean", 0)

    def ablate(self, layer: int) -> Job:
        if layer not in self.layers:
            raise not_in_study("activations", *self.name, f"layer_{layer}")
        return self._closed_loop_job("ablate", layer)

    def _closed_loop_job(self, rule: str, layer: int) -> Job:
        results, controls = self._closed_loop, self.chosen.random_controls
        ablation = Ablation(self.closed_loop_cells, results, self.directions.result, controls)
        arms = 2 + controls if layer else 1
        work = partial(ablation.play, layer)
        cost = play_cost(self.closed_loop_cells, self.chosen.dyads, self.study.config.engine, arms)
        cost = cost._replace(arms=arms)
        job = self._torch_job(rule, results[layer], work, cost, partial(ablation.stores, layer))
        return job._replace(sharing=Sharing(self.name, ablation.play_together, layer, dyads=0))

    def _torch_job(
        self,
        rule: str,
        result: ResultFile,
        work: Callable[[Runner], None],
        cost: Cost,
        stores: Callable[[], list[str]] | None = None,
    ) -> Job:
        job = Job(rule, result, work, "transformers", cost, stores, may_read_safetensors=True)
        if not job.weights:
            return job
        (variant, model, game), sources = self.name, [played(self.study, n) for n in self.talk]
        group = Group(model, f"activations-{variant}-{game}", job.weights, sources)
        return job._replace(group=group)

    def __iter__(self) -> Iterator[Job]:
        yield from (self.capture, self.directions, self.steer, self.play_clean)
        yield from map(self.ablate, self.layers)

    def _result(
        self, file: str, *parts: object, sources: tuple[ResultFile, ...] = ()
    ) -> ResultFile:
        path = self.study.results.joinpath("activations", *self.name, file)
        return ResultFile(
            path, digest(file, self.model.safetensors, *parts), self.chosen.dyads, sources
        )

    def _cost(self, passes: float) -> Cost:
        return scoring_cost(
            self.closed_loop_cells, self.chosen.dyads, self.study.config.engine, passes
        )
