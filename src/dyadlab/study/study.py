"""A study: a config resolved against the catalogue into a grid of cells."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import ceil, log, prod
from pathlib import Path
from typing import Any

from dyadlab.files import BUNDLED, digest
from dyadlab.study.catalogue import Titles, load_catalogue, resource_sources
from dyadlab.study.cell import Cell, CellName
from dyadlab.study.checks import problems
from dyadlab.study.combinations import PLUS, combine
from dyadlab.study.config import AXES, MOST_ROUNDS, Config, Sampler, Settings
from dyadlab.study.definitions import Condition, MessagePair, Prompts
from dyadlab.study.fields import Some
from dyadlab.study.games.checks import declaration_problems
from dyadlab.study.games.game import Game
from dyadlab.study.games.shape import Shape, shape_of, usual_measure
from dyadlab.study.names import check_names
from dyadlab.study.questions import Analysis
from dyadlab.study.sources import Key, Source, Sources, merge
from dyadlab.study.sweep import Point, overrides_of, point_title, value_at, variant_name

MAX_CELLS = 20_000
CUT_SHORT = 0.001  # the share of matches with a random ending that the default cap cuts short


class Study:
    def __init__(self, layers: Sequence[Source], kept_caps: Mapping[str, int] = {}) -> None:
        """Resolve and check a config.

        `kept_caps` replace the default cap of a random ending in the variants that they name.
        """
        self.kept_caps = kept_caps
        self.sources = Sources(layers)
        self.config = self.sources.validate(Config, self.sources.merged)
        self.catalogue = load_catalogue(self.sources)
        self.name = self.config.study
        self.results, self.report = Path("results", self.name), Path("reports", self.name)
        self._changed({}, ())  # so that a mistake in the baseline isn't laid to the sweep
        self.sweep = self._sweep()
        swept = {v: overrides_of(p) | {"title": point_title(p)} for v, p in self.sweep.items()}
        joined = (name for name in self.config.variants if PLUS in name)
        combined = {name: combine(name, self.catalogue, self.sources) for name in joined}
        variants = self.catalogue.variants | combined | swept
        self.catalogue = self.catalogue.model_copy(update={"variants": variants})
        self.variants = list(dict.fromkeys(["baseline", *self.config.variants, *swept]))
        check_names(self.config, self.catalogue, self.variants, self.sources)
        self._games: dict[str, Game] = {}
        self._settings: dict[str, Settings] = {}
        self._settings |= {variant: self.settings(variant) for variant in self.variants}
        self._prompts = {context: self._prompts_of(context) for context in self.config.contexts}
        self._axes = {v: [self._axis(v, axis) for axis in AXES] for v in self.variants}
        for variant, (_, games, *_) in self._axes.items():
            known = {name: None for game in games for name in self.catalogue.games[game].variable}
            given = self._settings[variant].parameters
            self.sources.check_known(
                self.key_of(variant, "parameters"), "parameter", given, known, listed=True
            )
        if sum(prod(map(len, axes)) for axes in self._axes.values()) > MAX_CELLS:
            key = ("sweep",) if self.sweep else ()
            raise self.sources.error(key, f"The study has over {MAX_CELLS:,} cells. Split it")

    @classmethod
    def load(
        cls,
        configfiles: Iterable[Path] = (),
        overrides: Mapping[str, Any] | None = None,
        folder: Path = Path(),
    ) -> "Study":
        """Read a study from config files: by default the folder's own, or else the demo's."""
        default = folder / "config" / "config.yaml"
        paths = list(configfiles) or [
            default if default.exists() else BUNDLED / "config/config.yaml"
        ]
        files = [Source.read(Path(path)) for path in paths]
        return cls([*resource_sources(folder), *files, Source("--config", overrides or {})])

    @property
    def heading(self) -> str:
        """Its name and its config's, since a forgotten --configfile runs the demo."""
        layers = [s.name for s in self.sources.layers if not s.root and s.values]
        return f"Study '{self.name}', from {' and '.join(layers)}."

    def titles(self) -> Titles:
        """Return the readable names of the catalogue's entries and of the imported ones."""
        titles = self.catalogue.titles()
        titles["model"] |= {n: e.title for n, e in self.config.imported.items() if e.title}
        return titles

    @cached_property
    def grid(self) -> list[CellName]:
        """The name of every cell. A job needs only its own, and so never asks for this."""
        names = (CellName(v, *rest) for v, axes in self._axes.items() for rest in product(*axes))
        grid = [name for name in names if not self._excludes(name)]
        kept = {name.variant for name in grid}
        if emptied := [variant for variant in self.variants if variant not in kept]:
            raise self.sources.error(("exclude",), f"leaves no cell of the variant '{emptied[0]}'")
        return grid

    def __contains__(self, name: CellName) -> bool:
        axes = self._axes.get(name.variant, [()])
        return all(part in axis for part, axis in zip(name[1:], axes)) and not self._excludes(name)

    def _excludes(self, name: CellName) -> bool:
        return any(selection.holds(name) for selection in self.config.exclude)

    @cached_property
    def cells(self) -> list[Cell]:
        return [self.cell(name) for name in self.grid]

    def cell(self, name: CellName, settings: Settings | None = None) -> Cell:
        settings = settings or self._settings[name.variant]
        game, context = self.game(name.variant, name.game), self.catalogue.contexts[name.context]
        treatment = self.catalogue.treatments[name.treatment]
        framing, instructions = context.text, treatment.instructions
        if game.seats > 2:
            framing = context.group_text or framing
            instructions = treatment.group_instructions or instructions
        instructions = context.instructions.get(name.treatment, instructions)
        players = self.catalogue.players
        return Cell(
            name=name,
            seed=self.config.seed,
            settings=settings,
            model=players[name.model],
            game=game,
            framing=framing,
            names=context.names[: game.seats],
            treatment=treatment.model_copy(update={"instructions": instructions}),
            prompts=self._prompts[name.context],
            fillers=context.fillers or self.catalogue.fillers,
            opponents={n: players[n] for n in settings.opponents if n and n != name.model},
            varied=tuple(k for k, v in settings.sampler if v != getattr(self.config.sampler, k)),
        )

    def game(self, variant: str, name: str) -> Game:
        """Return a game with the variant's seats, parameters and order of play."""
        settings, declared = self._settings[variant], self.catalogue.games[name]
        changes = settings.model_dump(include={"seats", "parameters", "in_turns"})
        if (key := digest(name, changes)) not in self._games:
            place = self.key_of(variant, "seats" if settings.seats else "parameters")
            if declared.table and settings.seats not in (None, declared.seats):
                problem = f"{name} is a table for {declared.seats} seats. Leave it out of `games`"
                raise self.sources.error(place, problem)
            self._games[key] = self.sources.validate(Game, declared.varied(**changes), place)
            for inner, problem in declaration_problems(self._games[key]):
                raise self.sources.error(("define", "games", name, *inner), problem)
        return self._games[key]

    @cached_property
    def games(self) -> dict[tuple[str, str], Game]:
        """Each game as it is played, by variant and name."""
        names = ((variant, name) for variant, axes in self._axes.items() for name in axes[1])
        return {key: self.game(*key) for key in names}

    @cached_property
    def shapes(self) -> list[Shape]:
        rounds = {variant: self._settings[variant].rounds for variant in self.variants}
        return [shape_of(game, rounds[variant]) for (variant, _), game in self.games.items()]

    @cached_property
    def analysis(self) -> Analysis:
        """The config's, with the measure that suits these games if it names none."""
        return self.config.analysis.leading_with(usual_measure(self.shapes))

    def settings(self, variant: str, under: Mapping[str, Any] | None = None) -> Settings:
        """Return the study's play settings, changed by `under` and then by the variant."""
        if not under and variant in self._settings:
            return self._settings[variant]
        key, given = self._place(variant), self.catalogue.variants.get(variant, {})
        self.sources.check_known(key, "override", given, [*Settings.model_fields, *AXES, "title"])
        overrides = {k: v for k, v in given.items() if k in Settings.model_fields}
        settings = self._changed(merge(under or {}, overrides), key)
        if not settings.continuation or self._sets_rounds(variant):
            return settings
        cap = self.kept_caps.get(variant) or ceil(log(CUT_SHORT) / log(settings.continuation))
        if cap > MOST_ROUNDS:
            problem = f"makes matches of over {MOST_ROUNDS:,} rounds, the limit. Lower it, or set "
            raise self.sources.error(self.key_of(variant, "continuation"), f"{problem}`rounds`")
        return settings.model_copy(update={"rounds": max(2, cap)})

    def has_default_cap(self, variant: str) -> bool:
        """Say whether the variant's matches end at random, and no config gives them a cap."""
        return bool(self.settings(variant).continuation) and not self._sets_rounds(variant)

    def _sets_rounds(self, variant: str) -> bool:
        overrides = self.catalogue.variants.get(variant, {})
        return "rounds" in self.config.model_fields_set or "rounds" in overrides

    def _changed(self, overrides: Mapping[str, Any], key: Key) -> Settings:
        base = self.config.model_dump(include=set(Settings.model_fields))
        labels = self.config.labels
        if isinstance(overrides.get("labels"), Mapping) and isinstance(labels, tuple):
            # The games that a variant doesn't name keep the study's labels.
            base["labels"] = dict.fromkeys(self.config.games, labels) if labels else {}
        settings = self.sources.validate(Settings, merge(base, overrides), key)
        for setting, problem in problems(settings, self.catalogue):
            raise self.sources.error(
                (*key, setting) if setting in overrides else (setting,), problem
            )
        if settings.prompts:
            phrases = self.catalogue.prompts.model_dump() | settings.prompts
            self.sources.validate(Prompts, phrases, (*key, "prompts"))
        return settings

    def key_of(self, variant: str, setting: str) -> Key:
        """Return the key at which a variant's setting was made."""
        overridden = setting in self.catalogue.variants.get(variant, {})
        return (*self._place(variant), setting) if overridden else (setting,)

    def _place(self, variant: str) -> Key:
        if variant in self.sweep:
            return ("sweep",)
        if PLUS in variant:
            return ("variants", variant)
        return () if variant == "baseline" else ("define", "variants", variant)

    def _sweep(self) -> dict[str, Point]:
        """Make the sweep's variants, each with its values as validated: 1.10 and 1.1 are one."""
        sweep, error = self.config.sweep, self.sources.error
        count = prod(map(len, sweep.values()))
        if sweep and count * prod(len(getattr(self.config, axis)) for axis in AXES) > MAX_CELLS:
            raise error(("sweep",), f"its {count:,} variants make over {MAX_CELLS:,} cells")
        points: dict[str, Point] = {}
        taken = {name.casefold() for name in self.catalogue.variants}
        for key in sweep:
            self._check_sweepable(key)
        for values in product(*sweep.values()) if sweep else ():
            settings = self._changed(overrides_of(dict(zip(sweep, values))), ("sweep",))
            dumped = settings.model_dump(mode="json")
            name = variant_name(point := {key: value_at(dumped, key) for key in sweep})
            if name.casefold() in taken:
                raise error(("sweep",), f"would make a second variant called '{name}'")
            taken.add(name.casefold())
            points[name] = point
        return points

    def _check_sweepable(self, key: str) -> None:
        keys = [*Settings.model_fields, *(f"sampler.{name}" for name in Sampler.model_fields)]
        if key in AXES:
            raise self.sources.error(("sweep",), f"'{key}' is crossed already. List them there")
        if key.split(".")[0] == "sampler" or key.split(".")[0] not in keys:
            self.sources.check_known(("sweep",), "key", [key], keys)

    @property
    def conditions(self) -> dict[str, Condition]:
        """Experiment 1's conditions. `none` is what the others are compared with."""
        names = ["none", *(self.config.replay.conditions or self.catalogue.conditions)]
        return {name: self.catalogue.conditions[name] for name in names}

    def message_pairs(self, context: str) -> list[MessagePair]:
        """Return a context's own pairs, or else the study's pairs that no context has taken."""
        contexts = self.catalogue.contexts
        taken = {name for entry in contexts.values() for name in entry.message_pairs}
        common = [name for name in self.catalogue.message_pairs if name not in taken]
        names = contexts[context].message_pairs or self.config.replay.message_pairs or common
        return [self.catalogue.message_pairs[name] for name in names or taken]

    def _prompts_of(self, context: str) -> Prompts:
        phrases = self.catalogue.prompts.model_dump() | self.catalogue.contexts[context].prompts
        return self.sources.validate(Prompts, phrases, ("define", "contexts", context, "prompts"))

    def _axis(self, variant: str, axis: str) -> list[str]:
        """Return the study's names on one axis, as far as the variant keeps them."""
        names = list(getattr(self.config, axis))
        given = self.catalogue.variants.get(variant, {})
        if axis not in given:
            return names
        key = (*self._place(variant), axis)
        kept = self.sources.validate(Some[str], given[axis], key)
        self.sources.check_known(key, axis[:-1], kept, self.catalogue.entries(axis))
        if not set(kept) & set(names):
            raise self.sources.error(key, f"keeps none of the study's {axis}: {', '.join(names)}")
        return [name for name in names if name in kept]
