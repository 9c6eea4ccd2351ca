"""What `LocalEngine` needs of a network: a KV cache with a slot for each chat, and logits."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from dyadlab.engines.interventions import Edit, Vector
from dyadlab.engines.local.sampler import Array, Logits, Tokens


class Feed(NamedTuple):
    """Tokens that follow the first `start` of a slot."""

    slot: int
    start: int
    tokens: Tokens
    edit: Edit | None = None


class Backend(Protocol):
    """A network and its cache. Lacking memory, they raise MemoryError or `out_of_memory`."""

    out_of_memory: type[Exception]  # its library's own error
    pass_cost: int  # what one more forward pass costs, in tokens
    trained_tokens: int
    padding: int  # a count of the tokens evaluated only to fill out a pass

    def allocate(self, slots: int, capacity: int, expected: int) -> int:
        """Make an empty cache of as many of `slots` as fit, and say how many that is.

        No slot will hold more than `capacity` tokens, and on average they should hold `expected`.
        """

    def extend(self, feeds: Sequence[Feed], read: bool) -> Iterator[Logits]:
        """Append feeds, which come in the order of their slots, to the cache.

        With `read`, each pass yields its feeds' last logits, which are valid until the next.
        """

    def copy(self, source: int, target: int, length: int) -> None: ...

    def truncate(self, slot: int, length: int) -> None: ...

    def provenance(self) -> dict[str, Any]: ...


@runtime_checkable
class RunsAhead(Protocol):
    """A backend that queues its passes, so that the host can work while its device does."""

    runs_ahead: bool  # false on a CPU, where the host is the device
    pass_tokens: int

    def step(self, feeds: Sequence[Feed], tokens: Array, rows: Sequence[int]) -> Logits:
        """Append `tokens[rows]` in place of the feeds' one token each, as `extend` would."""


@runtime_checkable
class Editable(Protocol):
    """A backend whose residual stream can be read and edited. Neither writes to the cache."""

    depth: int

    def branch(self, feeds: Sequence[Feed]) -> Iterator[Logits]:
        """Yield each feed's last logits, with its edit on all its tokens. Feeds may share slots."""

    def residuals(self, feeds: Sequence[Feed]) -> Vector:
        """Return the stream at each feed's last token, as feeds × layers × width."""
