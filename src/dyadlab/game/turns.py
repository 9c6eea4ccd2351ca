"""The record of play: a row for each dyad, round and choice. docs/formats.md describes it."""

from dataclasses import dataclass

from dyadlab.study.games.moves import ONLY_MOVE, Action


@dataclass
class Turn:
    variant: str
    model: str
    game: str
    context: str
    treatment: str
    dyad: int
    seat: int
    round: int
    player: str
    presentation: str
    action: Action = ""  # until it is chosen
    payoff: float | None = None  # on the seat's last row of the round
    message: str | None = None  # on its first row, as all about messages is
    message_seen: str | None = None
    message_truncated: bool | None = None
    reply: str | None = None
    truncated: bool | None = None
    error: str | None = None
    logit_a: float | None = None
    logit_b: float | None = None
    p_a: float | None = None
    label_mass: float | None = None
    censored: bool | None = None
    p_a_sampled: float | None = None
    p_a_unpenalized: float | None = None
    in_penalty_window: bool | None = None
    prompt_hash: str | None = None
    intended_action: Action | None = None  # under noise, where `action` is the one played
    thought: str | None = None
    thought_truncated: bool | None = None
    move: str = ONLY_MOVE
    target: int | None = None
    value: int | None = None
    message_sent: str | None = None  # under `filler` not what it wrote, but what every chat holds
    policy: list[float] | None = None

    @property
    def chosen(self) -> Action:
        return self.intended_action or self.action
