"""python -m benchmarks.rounding MODEL CELL: how far a GPU's rounding moves a trained model.

It imitates that rounding on a CPU, in Transformers' own network, over the chats of a played cell.
It rounds somewhat more often than the GPU's kernels do, and all precisions have the same weights.
"""

import argparse
import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import torch
import transformers
from scipy.special import expit
from torch import Tensor
from torch.nn import functional

from dyadlab.engines.base import Chat
from dyadlab.experiments.simulate import dyads_of
from dyadlab.game.agent import Agent
from dyadlab.game.view import as_seen
from dyadlab.old_results import read_cell, stored_cell

# The type of all activations, and whether attention's values are rounded to 8 bits.
PRECISIONS = {
    "float32": (torch.float32, False),
    "float32, with 8-bit values": (torch.float32, True),
    "bfloat16": (torch.bfloat16, False),
    "bfloat16, with 8-bit values": (torch.bfloat16, True),
}


def action_chats(path: Path, dyads: int) -> Iterator[list[Chat]]:
    """For one agent of each dyad, what it saw when it acted in each round."""
    frame, metadata = read_cell(path)
    cell = stored_cell(metadata)
    for dyad, turns in dyads_of(frame.filter(pl.col("dyad") < dyads)).items():
        rounds = as_seen(cell.game, turns, 0)
        requests = [Agent(cell, dyad, 0).request("action", rounds[: r.number]) for r in rounds]
        if any(sorted(request.labels) != ["A", "B"] for request in requests):
            raise ValueError(f"The labels in {path} are not A and B.")
        yield [request.chat for request in requests]


def attend(module: Any, q: Tensor, k: Tensor, v: Tensor, _mask: Any, **options: Any) -> Any:
    if options.get("softcap") or options.get("sliding_window"):
        raise ValueError("Soft caps and sliding windows are not imitated.")
    v = v.float()
    if options["eight_bits"]:
        step = v.abs().amax(-1, keepdim=True).clamp(min=1e-30) / 127
        v = (v / step).round() * step
    mixed = functional.scaled_dot_product_attention(
        q.float(), k.float(), v, is_causal=True, scale=options["scaling"], enable_gqa=True
    )
    return mixed.transpose(1, 2).to(q.dtype), None


def multiply(linear: torch.nn.Linear, inputs: Tensor) -> Tensor:
    """Sum in float32, as a GPU does. Only one layer's weights are widened at a time."""
    bias = None if linear.bias is None else linear.bias.float()
    return functional.linear(inputs.float(), linear.weight.float(), bias).to(inputs.dtype)


def load(name: str) -> Any:
    transformers.AttentionInterface.register("rounded", attend)
    model = transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.bfloat16, attn_implementation="rounded"
    )
    for module in model.modules():
        if isinstance(module, torch.nn.Linear):
            module.forward = partial(multiply, module)
    model.lm_head.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    return model


@torch.inference_mode()
def log_probabilities(
    model: Any, tokens: list[int], dtype: torch.dtype, eight_bits: bool
) -> Tensor:
    embedded = model.get_input_embeddings()(torch.tensor([tokens])).to(dtype)
    output = model(inputs_embeds=embedded, use_cache=False, eight_bits=eight_bits)
    return output.logits[0].log_softmax(-1)


def gaps(name: str, path: Path, dyads: int) -> dict[str, dict[str, float]]:
    """Compare each precision with the first, at every action and at every token."""
    model, tokenizer = load(name), transformers.AutoTokenizer.from_pretrained(name)
    a, b = tokenizer.convert_tokens_to_ids(["A", "B"])
    odds: dict[str, list[float]] = {precision: [] for precision in PRECISIONS}
    divergences: dict[str, list[float]] = {precision: [] for precision in PRECISIONS}
    for chats in action_chats(path, dyads):
        messages = [[message._asdict() for message in chat] for chat in chats]
        prompts = tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]
        if any(prompt != prompts[-1][: len(prompt)] for prompt in prompts):
            raise ValueError("Each round's prompt must continue the last.")
        exact, ends = None, [len(prompt) - 1 for prompt in prompts]
        for precision, rounding in PRECISIONS.items():
            found = log_probabilities(model, prompts[-1], *rounding)
            exact = found if exact is None else exact
            odds[precision] += (found[ends, a] - found[ends, b]).tolist()
            divergences[precision] += (exact.exp() * (exact - found)).sum(-1).tolist()
    reference, *others = PRECISIONS
    return {
        precision: summary(np.array(odds[precision]), np.array(odds[reference]))
        | {"mean_kl": float(np.mean(divergences[precision]))}
        for precision in others
    }


def summary(odds: np.ndarray, exact: np.ndarray) -> dict[str, float]:
    return {
        "actions": len(odds),
        "rms_gap_in_log_odds": float(np.sqrt(np.mean((odds - exact) ** 2))),
        "mean_gap_in_log_odds": float(np.mean(odds - exact)),
        "largest_gap_in_p_a": float(abs(expit(odds) - expit(exact)).max()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a repository or folder with safetensors")
    parser.add_argument("cell", type=Path, help="a played cell with the labels A and B")
    parser.add_argument("--dyads", type=int, default=6)
    arguments = parser.parse_args()
    print(json.dumps(gaps(arguments.model, arguments.cell, arguments.dyads), indent=2))
