"""What the indices along a variable's axes stand for."""

import dataclasses
from collections.abc import Hashable
from typing import Literal, NamedTuple, TypeAlias

Labels: TypeAlias = tuple[Hashable, ...]


class LabelledAxis(NamedTuple):
    """An axis with a label for each index, by which old and new weights are matched."""

    kind: Literal["ids", "inputs", "classes"]
    labels: Labels


@dataclasses.dataclass
class Layout:
    """What is known of one variable."""

    shape: tuple[int, ...]
    axes: dict[int, LabelledAxis] = dataclasses.field(default_factory=dict)
    # What it depends on in a way that cannot be followed, and so must stay as it was.
    fixed: dict[str, list[Hashable]] = dataclasses.field(default_factory=dict)
    # For a kernel that takes standardised numbers as they are: the bias added to its product.
    bias: str | None = None
    # Its part in the sum that gives a standardised label.
    in_label: Literal["term", "bias"] | None = None

    def name_axis(self, axis: int, named: LabelledAxis) -> None:
        axis = axis % len(self.shape) if self.shape else 0
        fits = self.shape and self.shape[axis] == len(named.labels)
        if not fits or self.axes.setdefault(axis, named) != named:
            self.depend_on(named.kind, named.labels)

    def depend_on(self, kind: str, labels: Labels) -> None:
        if labels:
            self.fixed.setdefault(kind, []).append(labels)


@dataclasses.dataclass(frozen=True)
class Odds:
    """The one logit that stands for two classes."""

    against: str
    of: str
