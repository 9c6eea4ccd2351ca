"""One cell of the grid, with all that is needed to play it or to rebuild its prompts."""

from typing import NamedTuple

from dyadlab.study.config import Order, Settings
from dyadlab.study.definitions import Game, Prompts, Treatment
from dyadlab.study.fields import Action, Frozen
from dyadlab.study.labels import pairs_in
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
    labels: tuple[str, str] = ("A", "B")  # shown for the actions A and B
    option_order: Order = "AB"
    payoff_order: Order = "AB"

    def label(self, action: Action) -> str:
        return self.labels[action == "B"]

    def __str__(self) -> str:
        a, b = self.labels
        return f"A={a} B={b} options={self.option_order} payoffs={self.payoff_order}"


class Wording(NamedTuple):
    framing: str
    names: tuple[str, str]
    instructions: tuple[str, ...]
    prompts: Prompts
    fillers: tuple[str, ...]


class Cell(Frozen):
    """Its texts are its context's. What agents read is `wording`."""

    name: CellName
    seed: int
    settings: Settings
    model: Model | Strategy
    game: Game
    framing: str
    names: tuple[str, str]
    treatment: Treatment
    prompts: Prompts
    fillers: tuple[str, ...]
    strategy: Strategy | None = None  # an opponent is one or the other
    rival: Model | None = None
    varied: tuple[str, ...] = ()  # the sampler's settings that differ from the baseline's

    @property
    def players(self) -> tuple[str, str]:
        return self.name.model, self.settings.opponent or self.name.model

    @property
    def models(self) -> dict[str, Model]:
        """The models that need an engine, by name."""
        entries = {self.name.model: self.model} | (
            {self.players[1]: self.rival} if self.rival else {}
        )
        return {name: entry for name, entry in entries.items() if isinstance(entry, Model)}

    def strategy_in(self, seat: int) -> Strategy | None:
        entry = self.strategy if self.players[seat] != self.name.model else self.model
        return entry if isinstance(entry, Strategy) else None

    @property
    def wording(self) -> Wording:
        """The context's texts, with those that the settings put in their place."""
        settings = self.settings
        return Wording(
            settings.framings.get(self.name.context, self.framing),
            settings.names or self.names,
            settings.instructions.get(self.name.treatment, self.treatment.instructions),
            self.prompts.model_copy(update=settings.prompts) if settings.prompts else self.prompts,
            settings.fillers or self.fillers,
        )

    def seats_of(self, player: str) -> list[int]:
        return [seat for seat in (0, 1) if self.players[seat] == player]

    @property
    def presentations(self) -> list[Presentation]:
        """Every combination, ordered so that each two in a row balance every factor."""
        labels, options = pairs_in(self.settings.labels, self.name.game), self.settings.option_order
        payoffs = self.settings.payoff_order
        return [
            Presentation(pair, options[(i + j) % len(options)], payoffs[(i + k) % len(payoffs)])
            for k in range(len(payoffs))
            for j in range(len(options))
            for i, pair in enumerate(labels)
        ]

    def presentation(self, dyad: int) -> Presentation:
        presentations = self.presentations
        return presentations[dyad % len(presentations)]

    def speakers(self, round: int) -> tuple[int, ...]:
        return () if self.treatment.opening_only and round > 1 else self.treatment.speakers
