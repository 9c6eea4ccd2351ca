"""The files' labels as the actions A, B, C… or as numbers."""

import re
from collections.abc import Sequence

import polars as pl

from dyadlab.errors import DyadlabError
from dyadlab.importing.meaning.cooperation import better_paid, ordered_by_words
from dyadlab.importing.table import as_text, by_value, some
from dyadlab.importing.values import BLANK, fold, folded, refuse
from dyadlab.results import CELL
from dyadlab.study.games.moves import LETTERS, is_number

DRAWN = ("drawn_a", "drawn_b")  # the columns of labels that differ from match to match
_MOVES = ("action", "partner_action", "intended_action")


def with_gaps(turns: pl.DataFrame, actions: Sequence[str] | None) -> tuple[pl.DataFrame, list[str]]:
    """Leave the action empty where a word like NA stands, unless that is a label."""
    drawn = [turns[name].unique().drop_nulls() for name in DRAWN if name in turns]
    named = {fold(label) for labels in (actions or (), *drawn) for label in labels}
    blank = [word for word in BLANK if word not in named]
    turns = turns.with_columns(
        by_value(turns[name], pl.when(~folded(name).is_in(blank)).then(name))
        for name in _MOVES
        if name in turns
    )
    gaps = turns["action"].null_count()
    note = f"{gaps:,} turns have no action. They count as gaps, not as transitions."
    return turns, [note] if gaps else []


def with_actions(
    turns: pl.DataFrame, actions: Sequence[str] | None
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """Return the turns with our actions, the labels that stand for those, and any note."""
    played = pl.col("action").is_not_null() | _failed(turns)
    if not turns.select(played.all()).item():  # or a later round would pass for the first
        turns = turns.with_columns(first_round=pl.min("round").over(*CELL, "dyad")).filter(played)
    if turns.select((pl.col("action").is_null() | _failed(turns)).all()).item():
        raise DyadlabError("No row has an action.")
    if DRAWN[0] in turns:
        first, second = (pl.lit(by_value(turns[name], folded(name))) for name in DRAWN)
        refuse("", turns, (first == second).fill_null(True), "two different labels are needed")
        known = " and ".join(f"'{{{name}}}'" for name in DRAWN)
        return _relabelled(turns, [first, second], known).drop(DRAWN), [], []
    if actions is not None and (numbers := numbers_in(actions)):
        return _with_numbers(turns, numbers), [], []
    if actions is not None:
        turns = _with_labels(turns, labels := _given(actions))
        if len(labels) > 2:  # none of which need be cooperation
            turns = turns.with_columns(_named(actions[0].strip(), actions[1].strip()))
        return turns, labels, []
    labels = _commonest(turns)
    if by_words := ordered_by_words(labels):
        return _with_labels(turns, by_words), by_words, []
    return _by_payoffs(turns, [*labels, ""][:2])


def _by_payoffs(
    turns: pl.DataFrame, labels: list[str]
) -> tuple[pl.DataFrame, list[str], list[str]]:
    """Take the action that pays both more for cooperation. If none does, keep the file's labels."""
    relabelled = _with_labels(turns, labels)
    better = better_paid(relabelled.remove(_failed(turns)))
    if labels == ["a", "b"] and better <= {"A"}:
        return relabelled, labels, []
    if labels != ["a", "b"] and better in ({"A"}, {"B"}):
        if better == {"B"}:
            relabelled = _with_labels(turns, labels := labels[::-1])
        note = f"'{labels[0]}' was taken as cooperation, since it pays both players more."
        return relabelled, labels, [f"{note} If the payoffs are penalties, set --actions."]
    spelled = _spellings(turns)
    a, b = (spelled.get(label, label.upper()) or "the other action" for label in labels)
    note = (
        f"Nothing shows which action is cooperation, so the report speaks of '{a}' (A) and '{b}' "
        "(B). To say which, give --actions with the cooperative one first."
    )
    return relabelled.with_columns(_named(a, b)), labels, [] if labels == ["a", "b"] else [note]


def _named(a: str, b: str) -> list[pl.Expr]:
    return [pl.lit(a, pl.Categorical).alias("label_a"), pl.lit(b, pl.Categorical).alias("label_b")]


def _failed(turns: pl.DataFrame) -> pl.Expr:
    return pl.col("error").is_not_null() if "error" in turns else pl.lit(False)


def _spellings(turns: pl.DataFrame) -> dict[str, str]:
    written = turns.select(as_text("action").drop_nulls().unique().sort(descending=True))
    return dict(written.select(folded("action"), written="action").iter_rows())


def numbers_in(actions: Sequence[str]) -> Sequence[int]:
    """Return the numbers that --actions gives, as in 0..20 or 0,50,100. Two numbers are labels."""
    names = [action.strip() for action in actions]
    if len(names) == 1 and (ends := re.fullmatch(r"(-?\d{1,9}) ?\.\. ?(-?\d{1,9})", names[0])):
        if int(ends[1]) >= int(ends[2]):
            raise DyadlabError(f"--actions {names[0]} needs its lower end first.")
        return range(int(ends[1]), int(ends[2]) + 1)
    return sorted(map(int, names)) if len(names) > 2 and all(map(is_number, names)) else ()


def _with_numbers(turns: pl.DataFrame, numbers: Sequence[int]) -> pl.DataFrame:
    """Write each number as dyadlab does, and the lowest for an unusable answer."""
    failed = _failed(turns)
    for name in (name for name in _MOVES if name in turns):
        number = pl.lit(by_value(turns[name], folded(name).cast(pl.Int64, strict=False)))
        is_valid = number.is_between(numbers[0], numbers[-1])
        if not isinstance(numbers, range):
            is_valid = number.is_in(numbers)
        refuse(
            "",
            turns,
            pl.col(name).is_not_null() & ~is_valid.fill_null(False) & ~failed,
            f"'{{{name}}}' is not one of the whole numbers of --actions. If it marks a missed "
            f"choice, add --missing '{{{name}}}'",
        )
        scored = pl.when(failed & (name == "action")).then(numbers[0]).when(is_valid).then(number)
        turns = turns.with_columns(scored.cast(pl.String).cast(pl.Categorical).alias(name))
    return turns.with_columns(value=as_text("action").cast(pl.Int64))


def _with_labels(turns: pl.DataFrame, labels: Sequence[str]) -> pl.DataFrame:
    known = " and ".join(f"'{label}'" for label in labels).replace("{", "{{").replace("}", "}}")
    return _relabelled(turns, list(map(pl.lit, labels)), known)


def _relabelled(turns: pl.DataFrame, labels: Sequence[pl.Expr], known: str) -> pl.DataFrame:
    """Write A for the first label, B for the second and so on, and B for an unusable answer."""
    failed = _failed(turns)
    for name in (name for name in _MOVES if name in turns):
        label = pl.lit(by_value(turns[name], folded(name)))
        action = pl.coalesce(
            pl.when(label == each).then(pl.lit(letter)) for letter, each in zip(LETTERS, labels)
        )
        if len(strangers := turns.filter(label.is_not_null() & action.is_null() & ~failed)):
            further = "a third" if len(labels) == 2 else "a further"
            problem = f"'{{{name}}}' is {further} action, beside {known}. {_advice(turns, name)}"
            refuse("", strangers, pl.lit(True), problem)
        scored = pl.when(failed & (name == "action")).then(pl.lit("B")).otherwise(action)
        turns = turns.with_columns(scored.cast(pl.Categorical).alias(name))
    if "partner_action" in turns:
        _check_partners(turns.with_columns(failed=failed))
    if "message" in turns and "presentation" not in turns:  # messages name actions by these
        shown = pl.format("A={} B={}", *map(_as_written, labels[:2]))
        turns = turns.with_columns(presentation=shown.cast(pl.Categorical))
    return turns


def _advice(turns: pl.DataFrame, name: str) -> str:
    """Name the options for a file that has more actions than were expected."""
    every = turns.select(pl.col(name).filter(~_failed(turns)).unique()).select(folded(name))
    words = sorted(every[name].drop_nulls().unique())
    actions = some(words, len(LETTERS)).replace(", ", ",").replace("{", "{{").replace("}", "}}")
    if all(map(is_number, words)):
        actions = f"{min(map(int, words))}..{max(map(int, words))}"
    return (
        f"If it marks a missed choice, add --missing '{{{name}}}'. If the game has more actions, "
        f"give --actions '{actions}'"
    )


def _as_written(label: pl.Expr) -> pl.Expr:
    """Spell a label as prose does, where one letter is a capital."""
    text = label.cast(pl.String)
    return pl.when(text.str.len_chars() == 1).then(text.str.to_uppercase()).otherwise(text)


def _given(actions: Sequence[str]) -> list[str]:
    labels = [fold(label) for label in actions]
    if not 2 <= len(set(labels)) == len(labels) <= len(LETTERS):
        raise DyadlabError(
            "--actions needs two different labels, the cooperative one first, as in C,D; or up to "
            f"{len(LETTERS)}, as in r,p,s; or a range of numbers, as in 0..20."
        )
    return labels


def _commonest(turns: pl.DataFrame) -> list[str]:
    """Return the two commonest labels, in alphabetical order."""
    failed = _failed(turns)
    sound = turns.select(pl.col(name).filter(~failed) for name in _MOVES if name in turns)
    labels = pl.concat(by_value(column, folded(column.name)) for column in sound).drop_nulls()
    counts = labels.alias("label").value_counts().with_columns(as_text("label"))
    ranked: list[str] = counts.sort("count", "label", descending=[True, False])["label"].to_list()
    is_ours = set(ranked[:2]) <= {"a", "b"} or {"a", "b"} <= set(ranked)
    return ["a", "b"] if is_ours else sorted(ranked[:2])


def _check_partners(turns: pl.DataFrame) -> None:
    """Refuse a partner's move that is not what the partner's own row says."""
    keys = [*CELL, "dyad", "round", "seat"]
    theirs = turns.filter(~pl.col("failed")).select(*keys, own="action")
    refuse(
        "",
        turns.join(theirs.with_columns(seat=1 - pl.col("seat")), keys),
        pl.col("partner_action") != pl.col("own"),
        "the partner's move in round {round} is not the one in the partner's own row. If these "
        "two didn't play each other, add --column partner=NAME, or --column dyad=SUBJECT,MATCH. "
        "If noise changed what was seen, leave partner_action out",
    )
