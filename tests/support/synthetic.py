"""Synthetic turns: written out by hand, or drawn from Markov players."""

import numpy as np
import polars as pl


def written(treatment, *dyads, context="c"):
    """A dyad is like "AAB/ABA", seat 0 first. "!" is an unusable answer."""
    cell = {
        "variant": "baseline",
        "model": "m",
        "game": "g",
        "context": context,
        "treatment": treatment,
    }
    rows = [
        cell
        | {
            "dyad": dyad,
            "seat": seat,
            "round": round,
            "action": move.replace("!", "B"),
            "error": "no choice" if move == "!" else None,
        }
        for dyad, text in enumerate(dyads)
        for seat, moves in enumerate(text.split("/"))
        for round, move in enumerate(moves, 1)
    ]
    return pl.DataFrame(rows, schema_overrides={"error": pl.String})


def markov_turns(rates, dyads, rounds=10, seed=0):
    """Players who switch at a known rate, given for each (model, game, context, treatment)."""
    rng, frames = np.random.default_rng(seed), []
    places = dict(zip(("dyad", "seat", "round"), np.indices((dyads, 2, rounds)).reshape(3, -1)))
    for cell, rate in rates.items():
        switches = rng.random((dyads, 2, rounds)) < [0.5, *[rate] * (rounds - 1)]
        b = switches.cumsum(axis=2) % 2
        payoff = np.array([[3.0, 0], [5, 1]])[b, b[:, ::-1]]
        names = dict(zip(("variant", "model", "game", "context", "treatment"), ("baseline", *cell)))
        frame = pl.DataFrame(places | {"b": b.ravel(), "payoff": payoff.ravel()})
        frames.append(frame.with_columns(**{key: pl.lit(name) for key, name in names.items()}))
    action = pl.col("b").replace_strict({0: "A", 1: "B"})
    return pl.concat(frames).with_columns(pl.col("round") + 1, action=action).drop("b")


def with_pseudo_dyads(values, weight, ends=(0, 1)):
    """The mean, standard deviation and size of an arm with that weight added at each end."""
    values, weights = np.array([*values, *ends]), [*np.ones(len(values)), weight, weight]
    mean, size = np.average(values, weights=weights), sum(weights)
    weights[-2:] = weight**0.5, weight**0.5
    return mean, (np.dot(weights, (values - mean) ** 2) / (size - 1)) ** 0.5, size


def with_policies(scores):
    """Replay's rows for a 2×2 game, from their `p_a`."""
    return scores.with_columns(
        move=pl.lit("choice"),
        target=pl.lit(None, pl.Int32),
        options=pl.lit(["A", "B"]),
        policy=pl.concat_list("p_a", 1 - pl.col("p_a")),
        gap=0.0,
    )
