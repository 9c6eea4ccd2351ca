"""Edits of the residual stream. Layer k is the output of block k, counted from 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Edit:
    """h becomes h + (target − h·read) write, from the last prompt position on."""

    layer: int
    read: Vector
    write: Vector
    target: float


def unit(vector: Vector) -> Vector:
    return np.asarray(vector / np.linalg.norm(vector), np.float32)


def add(layer: int, vector: Vector) -> Edit:
    """Return the edit that turns h into h + vector."""
    return Edit(layer, np.zeros_like(vector), vector, 1.0)


def set_component(layer: int, direction: Vector, value: float = 0.0) -> Edit:
    """Return the edit that gives h·d̂ this value. With zero, that is h − (h·d̂)d̂."""
    return Edit(layer, unit(direction), unit(direction), value)


def displace(layer: int, direction: Vector, along: Vector) -> Edit:
    """Return the edit that moves h as far as removing `direction` would, but along another one."""
    return Edit(layer, unit(direction), unit(along), 0.0)
