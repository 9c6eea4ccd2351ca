"""Writing small files of trajectories, and reading them back."""

import json
from pathlib import Path

import polars as pl

from dyadlab import load_turns
from dyadlab.results import CELL

FOUR = [("CCDC", "CDDD"), ("DDDD", "CDDD"), ("CDCD", "DCDC"), ("CCCC", "CCCD")]
PEOPLE = "subject=subject partner=partner action=own partner_action=other"


def load(path, columns="", actions="C,D", **options):
    columns = dict(pair.split("=") for pair in columns.split())
    return load_turns(path, columns=columns, actions=actions, **options)


def saved(text, name="in.csv"):
    Path(name).write_text(text if isinstance(text, str) else json.dumps(text))
    return name


def csv(header, rows):
    return saved("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def matches(turns):
    letters = pl.col("action").replace({"A": "C", "B": "D"}).str.join()
    seats = turns.group_by(*CELL, "dyad", "seat", maintain_order=True).agg(letters)
    both = seats.group_by(*CELL, "dyad", maintain_order=True).agg("action")["action"]
    return sorted(map(tuple, both.to_list()))
