"""What is known of a game beyond its turns: from the cell that played it, or from the payoffs."""

import polars as pl

from dyadlab.analysis.measuring.measures import PARTNER_PAYOFF, PAYOFF
from dyadlab.results import CELL, MODEL_GAME, Metadata
from dyadlab.study.definitions import Game
from dyadlab.study.fields import Action

_ACTIONS: tuple[Action, ...] = ("A", "B")


def game_facts(game: Game) -> dict[str, pl.Expr]:
    """Return columns for the turns of a known game."""
    pairs = [(game.payoff(0, a, b), game.payoff(1, b, a)) for a in _ACTIONS for b in _ACTIONS]
    least, most = min(map(min, pairs)), max(map(max, pairs))
    # With a negative payoff, a share of the best total would mean nothing.
    best = max(map(sum, pairs)) if least >= 0 else None
    facts = {"best_total": best or None, "least_payoff": least, "most_payoff": most}
    columns = {name: pl.lit(value, pl.Float64) for name, value in facts.items()}
    if any(game.payoff(seat, "A", "A") <= game.payoff(seat, "B", "B") for seat in (0, 1)):
        columns |= {"label_a": pl.lit("A"), "label_b": pl.lit("B")}  # A is not cooperation here
    return columns


def cell_facts(metadata: Metadata) -> dict[str, pl.Expr]:
    """Return columns for the turns of one of dyadlab's own cells."""
    cell = metadata["cell"]
    columns = game_facts(Game(**cell["game"]))
    if cell["name"][CELL.index("model")] not in metadata["weights"]:
        columns["scripted"] = pl.lit(True)
    if cell["settings"].get("continuation"):
        # Dyads of one number have the same length in every cell.
        columns["cluster"] = pl.format("seed {}, dyad {}", pl.lit(cell["seed"]), "dyad")
    return columns


def with_best_total(turns: pl.DataFrame) -> pl.DataFrame:
    """Fill in the most that a dyad can earn, once each outcome has been seen to pay one way."""
    total, outcome = (PAYOFF + PARTNER_PAYOFF).round(9), ["plays_a", "partner_plays_a"]
    seen = turns.filter(pl.col("best_total").is_null(), total.is_not_null(), seat=0)
    seen = seen.select(*CELL, *outcome, total=total, least=PAYOFF.clip(None, PARTNER_PAYOFF))
    seen = seen.unique()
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
