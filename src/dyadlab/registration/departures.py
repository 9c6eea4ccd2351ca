"""How a study as it stands differs from its plan, and which of its tests are still as planned."""

import json
from collections.abc import Iterator, Mapping

import polars as pl

from dyadlab.analysis.tables.warnings import abridged
from dyadlab.registration.plan import Plan, Test
from dyadlab.reporting.wording import counted

Departures = Iterator[tuple[str, str]]  # each a kind and a sentence
_DECIDE_A_TEST = ("alpha", "test", "failed_dyads", "resamples")


def departures(planned: Plan, now: Plan) -> Departures:
    yield from (("design", text) for text in _changed(planned.design, now.design))
    yield from _in_cells(planned, now)
    yield from _in_contrasts(planned, now)
    yield from (("analysis", text) for text in _changed(planned.analysis, now.analysis))
    for name in dict.fromkeys([*planned.files, *now.files]):
        if name not in planned.files:
            yield "file", f"{name} was added."
        elif planned.files[name] != now.files.get(name):
            yield "file", f"{name} was {'changed' if name in now.files else 'removed'}."


def _changed(planned: Mapping[str, object], now: Mapping[str, object]) -> Iterator[str]:
    """Word each changed value. A key that a later release adds was never promised."""
    for key, value in planned.items():
        if now.get(key) != value:
            yield f"{key} was planned as {as_text(value)}, and is {as_text(now.get(key))}."


def as_text(value: object) -> str:
    return "unset" if value is None else json.dumps(value, ensure_ascii=False)


def _in_cells(planned: Plan, now: Plan) -> Departures:
    groups: dict[tuple[str, str], list[str]] = {}
    for name in dict.fromkeys([*planned.cells, *now.cells]):
        before, after = planned.cells.get(name), now.cells.get(name)
        changes = []
        if not (before and after):
            changes.append(("cells", "Added" if after else "Dropped"))
        else:
            if before.digest != after.digest:
                changes.append(("play", "Other prompts, payoffs, players, settings or seed"))
            if before.dyads != after.dyads:
                changes.append(("size", f"{after.dyads:,} dyads, not {before.dyads:,} as planned"))
        for change in changes:
            groups.setdefault(change, []).append(name)
    for (kind, text), names in groups.items():
        yield kind, f"{text}: {counted(len(names), 'cell')} ({abridged(names)})."


def _in_contrasts(planned: Plan, now: Plan) -> Departures:
    for name in dict.fromkeys([*planned.contrasts, *now.contrasts]):
        before, after = planned.contrasts.get(name), now.contrasts.get(name)
        if before and after:
            changes = _changed(dict(before), dict(after))
            yield from (("contrast", f"In '{name}', {text}") for text in changes)
        else:
            yield "contrast", f"The contrast '{name}' was {'added' if after else 'dropped'}."


def statuses(planned: Plan, now: Plan) -> pl.DataFrame:
    """Make a row for each test of either, as `planned`, `departed`, `exploratory` or `dropped`."""
    before, after = dict(planned.tests), dict(now.tests)
    is_analysed_alike = all(planned.analysis[key] == now.analysis[key] for key in _DECIDE_A_TEST)
    has_same_files = planned.files.items() <= now.files.items()

    def status(test: Test) -> str:
        if test not in after:
            return "dropped"
        if test not in before:
            return "exploratory"
        is_kept = before[test] == after[test] and is_analysed_alike and has_same_files
        return "planned" if is_kept else "departed"

    rows = [(*test, status(test)) for test in before | after]
    return pl.DataFrame(rows, dict.fromkeys([*Test._fields, "status"], pl.String), orient="row")
