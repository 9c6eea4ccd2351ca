"""What is known of a game beyond its turns: from the cell that played it, or from the payoffs."""

from functools import cache

import polars as pl

from dyadlab.analysis.measuring.measures import SEATS_PAYOFFS, TOTAL_PAYOFF
from dyadlab.results import CELL, MODEL_GAME
from dyadlab.study.cell import Cell
from dyadlab.study.games.equilibria import best_total, regret
from dyadlab.study.games.game import Game
from dyadlab.study.games.profiles import sampled_profiles
from dyadlab.study.games.shape import Shape, read_shape, shape_of

_TRIED_IN_FULL = 2000  # profiles, for the least and the most payoff


def shapes_in(rows: pl.DataFrame) -> dict[str, Shape]:
    """Return the shapes of the rows' games, by their text. Rows that give none are of 2×2 games."""
    texts = rows["shape"].unique(maintain_order=True) if "shape" in rows else [str(Shape())]
    return {text: read_shape(text) for text in texts}


def of_two_by_two_games(rows: pl.DataFrame) -> pl.DataFrame:
    kept = [text for text, shape in shapes_in(rows).items() if shape.is_two_by_two]
    return rows.filter(pl.col("shape").is_in(kept)) if "shape" in rows else rows


def other_games(rows: pl.DataFrame) -> list[str]:
    """Name the games that aren't 2×2."""
    return sorted(set(rows["game"].unique()) - set(of_two_by_two_games(rows)["game"].unique()))


@cache  # by its declaration, so that the cells of a game share the payoffs that are worked out
def _game(declaration: str) -> Game:
    return Game.model_validate_json(declaration)


@cache
def _game_facts(declaration: str, rounds: int) -> dict[str, pl.Expr]:
    game = _game(declaration)
    profiles = sampled_profiles(game, _TRIED_IN_FULL)
    payoffs = [game.payoff(seat, profile) for profile in profiles for seat in range(game.seats)]
    # With a negative payoff, a share of the best total would mean nothing.
    best = best_total(game) if min(payoffs) >= 0 else None
    facts = {"best_total": best or None, "least_payoff": min(payoffs), "most_payoff": max(payoffs)}
    columns = {name: pl.lit(value, pl.Float64) for name, value in facts.items()}
    return columns | label_columns(game) | {"shape": pl.lit(str(shape_of(game, rounds)))}


def label_columns(game: Game) -> dict[str, pl.Expr]:
    """Return what to call the first two actions, unless A is cooperation."""
    if not game.labels or _is_a_cooperation(game):
        return {}
    return {"label_a": pl.lit(game.labels[0]), "label_b": pl.lit(game.labels[1])}


def _is_a_cooperation(game: Game) -> bool:
    return game.is_two_by_two and all(
        game.payoff(seat, ("A", "A")) > game.payoff(seat, ("B", "B")) for seat in (0, 1)
    )


def with_cell_facts(turns: pl.DataFrame, cell: Cell, needs_regret: bool = True) -> pl.DataFrame:
    """Add to one cell's turns, which are in the order of play, what its declaration says."""
    declaration = cell.game.model_dump_json()
    turns = turns.with_columns(**_game_facts(declaration, cell.settings.rounds))
    if cell.name.model not in cell.models:
        turns = turns.with_columns(scripted=True)
    if cell.settings.continuation:
        # Dyads of one number have the same length in every cell.
        turns = turns.with_columns(cluster=pl.format("seed {}, dyad {}", pl.lit(cell.seed), "dyad"))
    return turns.with_columns(_regrets(turns, _game(declaration))) if needs_regret else turns


def _regrets(turns: pl.DataFrame, game: Game) -> pl.Series:
    """Return the regret of each choice that nobody could react to."""
    size, first = len(game.choices), game.steps[-1][0].number
    played = turns["action"].cast(pl.String)
    chosen = turns.get_column("intended_action", default=played).cast(pl.String).fill_null(played)

    @cache
    def of_round(profile: tuple[str, ...], answers: tuple[str, ...]) -> list[float | None]:
        later = (
            float(
                regret(game, c, (*profile[: c.number], answers[c.number], *profile[c.number + 1 :]))
            )
            for c in game.choices[first:]
        )
        return [*[None] * first, *later]

    profiles, answers = (zip(*[iter(column.to_list())] * size) for column in (played, chosen))
    by_round = map(of_round, profiles, answers)
    return pl.Series("regret", [value for values in by_round for value in values], pl.Float64)


def with_best_total(turns: pl.DataFrame) -> pl.DataFrame:
    """Fill in the most that a pair can earn, once each outcome has been seen to pay one way."""
    outcome, total = ["played", "partner_played"], TOTAL_PAYOFF.round(9)
    seen = turns.filter(pl.col("best_total").is_null(), total.is_not_null(), seat=0)
    seen = of_two_by_two_games(seen)
    seen = seen.select(
        *CELL, *outcome, total=total, least=pl.min_horizontal(SEATS_PAYOFFS)
    ).unique()
    known = (
        (pl.struct(outcome).n_unique() == 4)
        & (pl.struct(*outcome, "total").n_unique() == 4)
        & (pl.min("least") >= 0)
        & (pl.max("total") > 0)
    )
    for scope in (CELL, MODEL_GAME) if len(seen) else ():
        totals = seen.group_by(scope).agg(inferred=pl.when(known).then(pl.max("total")))
        inferred = turns.select(scope).join(totals, scope, "left", maintain_order="left")
        turns = turns.with_columns(pl.col("best_total").fill_null(inferred["inferred"]))
    return turns
