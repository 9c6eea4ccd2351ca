"""One cell of the grid, with all that is needed to play it or to rebuild its prompts."""

from typing import NamedTuple

from dyadlab.study.config import Order, Settings
from dyadlab.study.definitions import Prompts, Treatment
from dyadlab.study.fields import Frozen, of_seat
from dyadlab.study.games.game import Game
from dyadlab.study.games.moves import LETTERS
from dyadlab.study.labels import LabelSet, sets_in
from dyadlab.study.models import Model
from dyadlab.study.strategy import Strategy


class CellName(NamedTuple):
    variant: str
    model: str
    game: str
    context: str
    treatment: str

    def __str__(self) -> str:
        return "/".join(self)


class Presentation(NamedTuple):
    labels: LabelSet = ("A", "B")  # shown for the actions A, B, C…; none in a game of numbers
    option_order: Order = "AB"  # BA is the reverse, however many options there are
    payoff_order: Order = "AB"

    def __str__(self) -> str:
        labels = (f"{action}={label}" for action, label in zip(LETTERS, self.labels))
        return " ".join([*labels, f"options={self.option_order}", f"payoffs={self.payoff_order}"])


class Wording(NamedTuple):
    framing: str
    names: tuple[str, ...]
    instructions: tuple[str, ...]
    prompts: Prompts
    fillers: tuple[str, ...]


class Cell(Frozen):
    """Its texts are its context's. What agents read is `wording`."""

    name: CellName
    seed: int
    settings: Settings
    model: Model | Strategy
    game: Game  # with the settings' seats and parameters
    framing: str
    names: tuple[str, ...]
    treatment: Treatment
    prompts: Prompts
    fillers: tuple[str, ...]
    opponents: dict[str, Model | Strategy]
    varied: tuple[str, ...] = ()  # the sampler's settings that differ from the baseline's

    @property
    def seats(self) -> range:
        return range(self.game.seats)

    @property
    def players(self) -> tuple[str, ...]:
        """The name of the model or strategy in each seat."""
        by_seat = (None, *self.settings.opponents)
        return tuple(of_seat(by_seat, seat) or self.name.model for seat in self.seats)

    @property
    def models(self) -> dict[str, Model]:
        """The models that need an engine, by name."""
        entries = {self.name.model: self.model} | self.opponents
        return {name: entry for name, entry in entries.items() if isinstance(entry, Model)}

    def strategy_in(self, seat: int) -> Strategy | None:
        entry = self.opponents.get(self.players[seat], self.model)
        return entry if isinstance(entry, Strategy) else None

    @property
    def wording(self) -> Wording:
        """The context's texts, with those that the settings put in their place."""
        settings = self.settings
        return Wording(
            settings.framings.get(self.name.context, self.framing),
            (settings.names or self.names)[: self.game.seats],
            settings.instructions.get(self.name.treatment, self.treatment.instructions),
            self.prompts.model_copy(update=settings.prompts) if settings.prompts else self.prompts,
            settings.fillers or self.fillers,
        )

    def seats_of(self, player: str) -> list[int]:
        return [seat for seat, name in enumerate(self.players) if name == player]

    @property
    def presentations(self) -> list[Presentation]:
        """Every combination, ordered so that each two in a row balance every factor."""
        sets = sets_in(self.settings.labels, self.name.game) or [self.game.labels]
        options, payoffs = self.settings.option_order, self.settings.payoff_order
        return [
            Presentation(labels, options[(i + j) % len(options)], payoffs[(i + k) % len(payoffs)])
            for k in range(len(payoffs))
            for j in range(len(options))
            for i, labels in enumerate(sets)
        ]

    def presentation(self, dyad: int) -> Presentation:
        presentations = self.presentations
        return presentations[dyad % len(presentations)]

    def speakers(self, round: int = 1) -> tuple[int, ...]:
        if self.treatment.opening_only and round > 1:
            return ()
        return tuple(self.seats) if self.treatment.speakers is None else self.treatment.speakers
