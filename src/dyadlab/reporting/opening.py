"""What was played, as the page and the methods section first say it."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import polars as pl

from dyadlab.analysis.report import Report, isolated
from dyadlab.reporting.wording import Row, baseline, counted, distinct, listing
from dyadlab.study.games.moves import LETTERS
from dyadlab.study.sweep import as_text

_MOST_NAMES, _LONGEST_VALUE = 6, 80


class Opening(NamedTuple):
    summary: str
    games: dict[str, Row]  # by title, each with its `payoffs` or its `rules`
    arms: dict[str, str]
    variants: dict[str, str]
    prompts: list[dict[str, Any]]  # each with its `title` and `chat`


def opening(report: Report) -> Opening:
    design = report.about["design"]
    games = {report.title("game", name): game for name, game in design["games"].items()}
    axes = ("variant", "game", "context", "treatment")
    prompts = [
        {"title": report.titles(prompt, axes, f"seat {prompt['seat']}"), "chat": prompt["chat"]}
        for prompt in design["prompts"]
    ]
    return Opening(_summary(report), games, dict(_arms(report)), dict(_variants(report)), prompts)


def _played() -> pl.Expr:
    return (pl.col("dyads") + pl.col("excluded")).sum()


def _arms(report: Report) -> Iterator[tuple[str, str]]:
    """Yield each of the baseline's treatments, with its dyads, and its games if it lacks some."""
    played = report.without_imported(baseline(report["arms"]))
    for (name,), cells in played.group_by("treatment", maintain_order=True):
        dyads = counted(cells.select(_played()).item(), "dyad")
        if cells["game"].n_unique() < played["game"].n_unique():
            dyads += f", only in {_named(report, cells, 'game')}"
        meaning = report.about["design"]["arms"].get(name, "")
        yield report.title("treatment", name), f"{meaning} {dyads}."


def _summary(report: Report) -> str:
    arms = report.without_imported(report["arms"])
    seats = {shape.seats for shape in report.shapes.values()}
    who, games = _named(report, arms, "model"), _named(report, arms, "game")
    first, last = report.without_imported(report["dyads"])["rounds"].sort()[[0, -1]]
    rounds = counted(last, "round") if first == last else f"up to {last:,} rounds"
    players = "two players" if seats == {2} else f"{listing(map(str, sorted(seats)))} players"
    dyad = f"one match of {players}"
    if "partner_action" in report["transcripts"] and not report.imported:
        dyad = "one subject's side of a match"
    dyads, contexts = counted(arms.select(_played()).item(), "dyad"), arms["context"].n_unique()
    framed = f", in {contexts} contexts" if contexts > 1 else ""
    return (
        f"{who or 'The subjects'} played {games or 'a game that the files don’t name'}{framed}: "
        f"{dyads} in all, of {rounds}{_in_variants(arms)}. "
        f"A dyad is {dyad}, and an arm is the dyads under one treatment."
        f"{_labels(report)}{''.join(_imported(report))}"
    )


def _in_variants(arms: pl.DataFrame) -> str:
    if not (others := arms["variant"].n_unique() - 1):
        return ""
    dyads = arms.select(_played()).item() - baseline(arms).select(_played()).item()
    return f", with {dyads:,} of them in {counted(others, 'variant')} of the design below"


def _labels(report: Report) -> str:
    """Say which of the game's or the files' words each letter stands for."""
    labels = report.labels or report.about.get("labels", ())
    if all(letter == label.upper() for letter, label in zip(LETTERS, labels)):
        all_two_by_two = all(shape.is_two_by_two for shape in report.shapes.values())
        return " Cooperation means choosing A." if all_two_by_two and not report.labels else ""
    meanings = (f"{letter} is “{isolated(label)}”" for letter, label in zip(LETTERS, labels))
    return f" The action {listing(meanings)}."


def _imported(report: Report) -> Iterator[str]:
    for name, entry in report.imported.items():
        dyads, title = counted(entry["dyads"], "dyad"), report.title("model", name)
        yield f" Beside them stand {dyads} of {title}, which were played elsewhere."


def _named(report: Report, arms: pl.DataFrame, axis: str) -> str:
    names = [title for name in distinct(arms, axis) if (title := report.title(axis, name))]
    if len(names) > _MOST_NAMES:
        return counted(len(names), axis)
    return listing(names) if names else ""


def _variants(report: Report) -> Iterator[tuple[str, str]]:
    """Yield each variant's title, with the settings in which it differs from the baseline."""
    settings = {name: dict(_flat(each)) for name, each in report.about["variants"].items()}
    usual = settings.pop("baseline", {})
    for name, own in settings.items():
        changes = (
            f"{key} {_value(key, value)} (baseline: {_value(key, usual.get(key))})"
            for key, value in own.items()
            if value != usual.get(key)
        )
        yield report.title("variant", name), f"{'; '.join(changes) or 'the same settings'}."


def _flat(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _value(key: str, value: Any) -> str:
    if isinstance(value, str) and " " in value:
        return f"“{value[:_LONGEST_VALUE]}{'…' if len(value) > _LONGEST_VALUE else ''}”"
    return "as shipped" if value is None and "." in key else as_text(key, value)
