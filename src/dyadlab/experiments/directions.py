"""Experiment 3, step 2: each layer's policy-content direction."""

from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from dyadlab.engines.interventions import Vector
from dyadlab.errors import DyadlabError
from dyadlab.experiments.result_files import ResultFile
from dyadlab.files import digest, seed_of, write
from dyadlab.results import Metadata, metadata_text, with_checksum

_SHORTEST = 1e-6  # relative to the stream's own length; less is rounding error


class Direction(NamedTuple):
    layer: int
    vector: Vector
    mean_component: float
    seed: int

    @property
    def digest(self) -> str:
        return digest(self.layer, self.vector.tolist(), self.mean_component, self.seed)

    def random(self, number: int) -> Vector:
        """Return a random direction of the same length."""
        rng = np.random.default_rng(seed_of("random direction", self.seed, self.layer, number))
        draw = rng.standard_normal(len(self.vector))
        return np.asarray(draw * np.linalg.norm(self.vector) / np.linalg.norm(draw), np.float32)


def find_directions(result: ResultFile, seed: int) -> None:
    captured, metadata = result.sources[0].read()
    known = result.stamp() | {"seed": seed}
    known |= {key: metadata[key] for key in ("content", "weights")}
    if captured.is_empty():
        _write(result, {}, known | {"decisions": 0})
        return

    def mean(rows: pl.DataFrame) -> NDArray[np.float64]:
        weights = rows["decisions"].list.len().to_numpy()
        return np.asarray(np.average(rows["mean"].to_numpy(), axis=0, weights=weights))

    def mean_of(message: str) -> NDArray[np.float64]:
        # Every decision is taken under both histories, so this mean is balanced over them.
        return mean(captured.filter(pl.col("condition").str.ends_with(message)))

    directions = mean_of("mutual_benefit") - mean_of("self_prioritizing")
    tensors = {
        "directions": directions.astype(np.float32),
        "means": mean(captured).astype(np.float32),
    }
    described = {
        "captured_by": metadata["blocks"],
        "contexts": captured["context"].unique(maintain_order=True).to_list(),
        "decisions": int(captured["decisions"].list.len().sum()) // 4,
        **captured.select("variant", "model", "game").row(0, named=True),
    }
    _write(result, tensors, known | described)


def _write(result: ResultFile, tensors: dict[str, Vector], metadata: Metadata) -> None:
    write(result.path, with_checksum(save(tensors, {"dyadlab": metadata_text(metadata)})))


def has_directions(result: ResultFile) -> bool:
    return bool(result.current_metadata()["decisions"])


def load_direction(result: ResultFile, layer: int) -> Direction:
    metadata, tensors = result.current_metadata(), load_file(result.path)
    model, depth = metadata["model"], len(tensors["directions"])
    if layer > depth:
        raise DyadlabError(
            f"Layer {layer} is beyond {model}, which has {depth}. "
            "Change `activations: {layers: [...]}`."
        )
    vector, mean = tensors["directions"][layer - 1], tensors["means"][layer - 1]
    length = np.linalg.norm(vector)
    if not length > _SHORTEST * np.linalg.norm(mean):
        raise DyadlabError(
            f"The direction in layer {layer} of {model} has zero length: the two kinds of message "
            "leave the same activations there. Check `message_pairs`, or leave the layer out."
        )
    return Direction(layer, vector, float(mean @ vector / length), metadata["seed"])
