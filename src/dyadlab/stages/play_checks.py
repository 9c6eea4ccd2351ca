"""What is refused before any cell is played, and needs neither weights nor a server to see."""

from dyadlab.engines.server.labels import beginning_others
from dyadlab.engines.server.settings import check_sampler
from dyadlab.experiments.estimate import labels_asked
from dyadlab.game.probe import estimate_tokens, longest_chat, thought_tokens
from dyadlab.study.cell import Cell
from dyadlab.study.checks import cell_problems
from dyadlab.study.fields import PLACEHOLDER
from dyadlab.study.games.checks import play_problems
from dyadlab.study.study import Study

_OF_FIXED_LENGTH = ("known_end", "open_end", "last_round")  # never shown under `continuation`


def check_play(study: Study) -> None:
    if study.config.budget:
        _check_prices(study)
    tried = {id(game): (name, game) for (_, name), game in study.games.items()}
    for name, game in tried.values():
        for key, problem in play_problems(game):
            raise study.sources.error(("define", "games", name, *key), problem)
    for cell in study.cells:
        for setting, problem in cell_problems(cell):
            raise study.sources.error(study.key_of(cell.name.variant, setting), problem)
        settings, forced = cell.settings, cell.settings.decoding == "forced"
        if cell.models:
            _check_context(study, cell)
        if settings.continuation:
            _check_cap_is_hidden(study, cell)
        for name, model in cell.models.items():
            if model.url and forced and settings.reasoning == "native":
                raise study.sources.error(
                    study.key_of(cell.name.variant, "reasoning"),
                    f"{name} is behind a server, which can't be stopped after a native thought "
                    "to read the policy. Set `decoding: free`, or `reasoning: scratchpad`",
                )
            if forced:
                cure = "Set `decoding: free`"
                check_can_be_scored(study, cell, name, "decoding", "forced decoding", cure)
            if model.url:
                check_sampler(name, model, settings.sampler, forced, cell.varied)


def check_can_be_scored(
    study: Study, cell: Cell, name: str, key: str, task: str, cure: str
) -> None:
    """Refuse a task, set by `key`, that needs label probabilities which a server can't give."""
    model = cell.models[name]
    if not model.url:
        return
    if not model.vendor.logprobs:
        raise study.sources.error(
            study.key_of(cell.name.variant, key),
            f"{task} needs log-probabilities, and the server of {name}, of kind '{model.kind}', "
            f"gives none. {cure}",
        )
    if model.vendor.continuation is not None:
        return
    for labels in labels_asked(cell, name):
        phrases = [label for label in labels if " " in label]
        if long := phrases or beginning_others(labels):
            raise study.sources.error(
                study.key_of(cell.name.variant, "labels"),
                f"{task} needs the probability that an answer is '{long[0]}' and no more, and the "
                f"server of {name} reports only a first token's. {cure}, or use labels of one "
                "token, of which none begins another",
            )


def _check_prices(study: Study) -> None:
    served = {name: m for cell in study.cells for name, m in cell.models.items() if m.url}
    if not served:
        raise study.sources.error(
            ("budget",), "caps what served models cost, and this study has none. Remove it"
        )
    if unpriced := [name for name, model in served.items() if not model.price]:
        raise study.sources.error(
            ("budget",),
            f"can't be kept without a price for {unpriced[0]}. Give the model `price: {{input: 1, "
            "output: 4}`, with what a million tokens cost, or with zeros if they are free",
        )


def _check_cap_is_hidden(study: Study, cell: Cell) -> None:
    wording = cell.wording
    phrases = [text for key, text in wording.prompts if key not in _OF_FIXED_LENGTH]
    for text in (wording.framing, *wording.instructions, *(cell.settings.personas or ()), *phrases):
        if text and "rounds" in PLACEHOLDER.findall(text):
            raise study.sources.error(
                study.key_of(cell.name.variant, "continuation"),
                f"ends matches at random, but {{rounds}} tells agents the cap in {text[:60]!r}",
            )


def _check_context(study: Study, cell: Cell) -> None:
    chats = (longest_chat(cell, seat) for seat in _seats_that_differ(cell))
    settings, tokens = cell.settings, max(estimate_tokens(chat) + spare for chat, spare in chats)
    if tokens > settings.context_tokens:
        by_thought = tokens - thought_tokens(cell) <= settings.context_tokens
        raise study.sources.error(
            study.key_of(cell.name.variant, "reasoning_tokens" if by_thought else "rounds"),
            f"{settings.rounds} rounds of {cell.name.treatment} can reach about {tokens:,} tokens, "
            f"but the context holds {settings.context_tokens:,}, and no prompt is ever cut. Lower "
            f"`rounds` or `{'reasoning' if by_thought else 'message'}_tokens`, set `memory`, or "
            "raise `context_tokens`",
        )


def _seats_that_differ(cell: Cell) -> range:
    """Return the seats whose chats may differ in length."""
    return range(1) if cell.game.is_symmetric and not cell.settings.personas else cell.seats
