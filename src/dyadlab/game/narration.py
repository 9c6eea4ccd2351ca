"""Putting a game's rules, options and outcomes into words, for one seat."""

from collections.abc import Iterable, Sequence

import numpy as np

from dyadlab.study.cell import Cell, Presentation
from dyadlab.study.fields import PLACEHOLDER, of_seat
from dyadlab.study.games.moves import LETTERS, Action, Choice, Profile
from dyadlab.study.games.profiles import ends_profile, every_profile

_MOST_SPELLED_OUT = 7  # numbers in a row; of more, the middle ones are left out


class Narrator:
    def __init__(self, cell: Cell, seat: int, presentation: Presentation) -> None:
        self.cell, self.game, self.seat, self.presentation = cell, cell.game, seat, presentation
        self.wording = cell.wording
        self.phrases, self.names = self.wording.prompts, self.wording.names
        self.own_choices = self.game.choices_by_seat[seat]
        self._other_choices = [choice for choice in self.game.choices if choice.seat != seat]
        self._others = [other for other in cell.seats if other != seat]
        widest = ends_profile(self.game, seat, -1, -1)
        self._values = {
            "name": self.names[seat],
            "partner": self.listing(self.names[other] for other in self._others),
            "rounds": cell.settings.rounds,
            **self.options_in_words(self.own_choices[0], widest),
        }
        self._game_values = {
            **{name: _as_declared(amount) for name, amount in self.game.parameters.items()},
            **dict(zip(LETTERS, presentation.labels)),
            "seats": self.game.seats,
        }

    def fill(self, phrase: str, **values: object) -> str:
        """Fill in a phrase's placeholders, in one pass, so that braces in a message stay."""
        values = self._values | values
        return PLACEHOLDER.sub(
            lambda m: m[1] if m[1][0] == "{" else str(values.get(m[1], m[0])), phrase
        )

    def listing(self, items: Iterable[str]) -> str:
        *others, last = items
        return f"{', '.join(others)} {self.phrases.last_in_list} {last}" if others else last

    # Actions

    def label(self, choice: Choice, action: Action) -> str:
        labels = choice.move.labels
        if labels == self.game.labels:
            labels = self.presentation.labels
        return labels[LETTERS.index(action)] if labels else action

    def labels(self, choice: Choice, seen: Profile) -> tuple[str, ...]:
        """Return the label of each action that is open at a choice."""
        options = self.game.options(choice, seen)
        return tuple(self.label(choice, a) for a in options) if choice.move.labels else options

    def options_in_words(self, choice: Choice, seen: Profile) -> dict[str, str]:
        """Return {first} and {second}, so that "{first} or {second}" lists the options."""
        labels = list(self.labels(choice, seen))
        if self.presentation.option_order == "BA":
            labels.reverse()
        if choice.move.ends and len(labels) > _MOST_SPELLED_OUT:
            labels[3:-2] = ["…"]
        return {"first": ", ".join(labels[:-1] or labels), "second": labels[-1]}

    def request(self, choice: Choice, seen: Profile) -> str:
        """Ask for a choice."""
        options = self.options_in_words(choice, seen)
        asked = self.fill(self.phrases.ask_action, **options)
        if not choice.move.ask:
            return asked
        values = self._game_values | options | self._target(choice)
        return f"{self.fill(choice.move.ask, **values)} {asked}"

    def promise(self, action: Action) -> str:
        return self.fill(self.phrases.promise, own=self.label(self.own_choices[0], action))

    def _target(self, choice: Choice) -> dict[str, str]:
        return {} if choice.target is None else {"target": self.names[choice.target]}

    # Outcomes

    def facts(self, profile: Profile) -> dict[str, str]:
        """Return what the agent and the others chose and got."""

        def actions(choices: Sequence[Choice]) -> str:
            if self.game.has_one_choice_each:
                by_seat = sorted(choices, key=lambda choice: choice.seat)
                return self.listing(self.label(c, profile[c.number]) for c in by_seat)
            return self.moves(choices, profile)

        return {
            "own": actions(self.own_choices),
            "other": actions(self._other_choices),
            "own_payoff": self._payoff(self.seat, profile),
            "other_payoff": self.listing(self._payoff(seat, profile) for seat in self._others),
        }

    def outcome(self, profile: Profile) -> str:
        """Tell how the last round went."""
        if self.game.seats == 2 and self.game.has_one_move:
            return self.fill(self.phrases.outcome, **self.facts(profile))
        points = (
            self.fill(self.phrases.points, actor=self._actor(s), payoff=self._payoff(s, profile))
            for s in (self.seat, *self._others)
        )
        moves = self.moves(self.game.choices, profile)
        return " ".join([self.fill(self.phrases.recap), moves, *points])

    def moves(self, choices: Sequence[Choice], profile: Profile) -> str:
        """Tell who chose what."""
        return " ".join(
            self.fill(
                choice.move.told or self.phrases.told,
                actor=self._actor(choice.seat),
                action=self.label(choice, profile[choice.number]),
                **self._target(choice),
            )
            for choice in choices
        )

    def flips(self, answers: Iterable[tuple[Choice, Action]], profile: Profile) -> list[str]:
        """Tell the agent which of its answers noise has changed."""
        return [
            self.fill(
                self.phrases.flipped,
                own=self.label(choice, profile[choice.number]),
                intended=self.label(choice, intended),
            )
            for choice, intended in answers
            if intended != profile[choice.number]
        ]

    def _actor(self, seat: int) -> str:
        return self.phrases.you if seat == self.seat else self.names[seat]

    def _payoff(self, seat: int, profile: Profile) -> str:
        return payoff_text(self.game.payoff(seat, profile), is_exact=bool(self.game.table))

    # The system prompt

    def system_prompt(self) -> str:
        settings, phrases = self.cell.settings, self.phrases
        by_seat = settings.personas or [None], self.wording.instructions
        ending = phrases.ending if self.game.has_one_choice_each else phrases.ending_of_moves
        if any(choice.sees and choice.move.ends for choice in self.own_choices):
            ending = phrases.ending_of_moves  # since its options may change from round to round
        paragraphs = [
            self.fill(self.wording.framing),
            *(self.fill(of_seat(texts, self.seat) or "") for texts in by_seat),
            self.rules(),
            self._order(),
            self._noise(),
            f"{self.fill(ending)} {self._horizon()}",
        ]
        return "\n\n".join(filter(None, paragraphs))

    def rules(self) -> str:
        """Tell how points are earned: in the game's own words, or outcome by outcome."""
        game, lines = self.game, [self.fill(self.phrases.payoff_intro)]
        if game.rules:
            lines.append(self.fill(of_seat(game.rules, self.seat), **self._game_values))
        if game.table or not game.rules:
            line = self.phrases.payoff_line if game.seats == 2 else self.phrases.group_payoff_line
            own = self.own_choices[0]
            profiles = sorted(every_profile(game), key=lambda p: _rank(p[own.number]))
            if self.presentation.payoff_order == "BA":
                profiles.reverse()
            lines += [self.fill(line, **self.facts(profile)) for profile in profiles]
        return "\n".join(lines)

    def _order(self) -> str:
        game = self.game
        if not game.in_turns and (game.rules or len(game.steps) == 1):
            return ""
        steps = (dict.fromkeys(self.names[choice.seat] for choice in step) for step in game.steps)
        return self.fill(self.phrases.in_turns, order=", ".join(map(self.listing, steps)))

    def _noise(self) -> str:
        if not (chance := self.cell.settings.noise):
            return ""
        has_two = all(len(move.labels) == 2 for move in self.game.every_move.values())
        phrase = self.phrases.noise if has_two else self.phrases.noise_among_many
        return self.fill(phrase, chance=_percent(chance))

    def _horizon(self) -> str:
        settings, phrases = self.cell.settings, self.phrases
        if settings.continuation:
            return self.fill(phrases.random_end, chance=_percent(settings.continuation))
        if settings.rounds == 1:
            return self.fill(phrases.one_round)
        return self.fill(phrases.known_end if settings.announce_end else phrases.open_end)


def payoff_text(payoff: float, is_exact: bool) -> str:
    """Write a payoff as agents read it. That of a formula may have endless decimals, and is cut."""
    if is_exact or payoff.is_integer():
        return f"{payoff:.15g}"
    digits = max(4, len(str(round(abs(payoff)))) + 2)
    return np.format_float_positional(payoff, digits, fractional=False, trim="-")


def _rank(action: Action) -> int:
    return LETTERS.index(action) if action in LETTERS else int(action)


def _as_declared(amount: float | str) -> str:
    return amount if isinstance(amount, str) else f"{amount:.15g}"


def _percent(chance: float) -> str:
    return f"{100 * chance:.10g}%"
