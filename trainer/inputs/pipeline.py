"""What the rest of the trainer needs of an input in one mode."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from input_fns import Chunks, Feature


class Batches(NamedTuple):
    """What one call of `Estimator.train`, `evaluate` or `predict` needs."""

    input_fn: Callable[[], Any]
    hooks: Sequence[Any] = ()


class InputPipeline(Protocol):
    """The batches of one input in one mode."""

    name: str
    notes: list[str]
    chunks: Chunks | None
    # The share of rows that were left out because training never saw their class.
    unseen_share: float
    # As they were found, rather than declared.
    features: dict[str, Feature]
    label: Feature | None

    def known_steps(self) -> float | None:
        """Returns the batches in one pass, perhaps infinity, if that needs no reading."""

    def count_steps(self) -> int:
        """Returns the batches in one pass, reading them if it must."""

    def fingerprint(self) -> str | None:
        """Returns a hash of the data, or None if it cannot be known."""

    def check_not_empty(self) -> None: ...

    def repeated(self, start_step: int, stride: int = 1) -> Batches:
        """Returns the training batches from a step on. Of several workers each takes every nth."""

    def one_pass(self) -> Batches: ...

    def sample(self, rows: int) -> Batches:
        """Returns batches of which the caller will read about so many rows."""
