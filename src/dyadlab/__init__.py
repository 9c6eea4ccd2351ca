"""Pairs of language models play repeated games, with and without cheap talk.

The names in `__all__` and `dyadlab.measures` are the public interface; all else may change.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dyadlab.errors import DyadlabError

if TYPE_CHECKING:
    from dyadlab.api import compare, compute_effects, draw_figure, estimate_strategies, load_turns
    from dyadlab.game.parsing import parse_action

__all__ = [
    "DyadlabError",
    "compare",
    "compute_effects",
    "draw_figure",
    "estimate_strategies",
    "load_turns",
    "parse_action",
]


def __getattr__(name: str) -> Any:
    # On demand, so that a job doesn't pay for imports that it won't use.
    if name not in __all__:
        raise AttributeError(f"module 'dyadlab' has no attribute '{name}'")
    module = "dyadlab.game.parsing" if name == "parse_action" else "dyadlab.api"
    return getattr(import_module(module), name)
