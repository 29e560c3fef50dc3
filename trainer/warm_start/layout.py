"""What the places along a variable's axes stand for."""

import dataclasses
from collections.abc import Hashable
from typing import Literal, NamedTuple, TypeAlias

Places: TypeAlias = tuple[Hashable, ...]


class Axis(NamedTuple):
    kind: Literal["ids", "inputs", "classes"]
    places: Places


@dataclasses.dataclass
class Layout:
    shape: tuple[int, ...]
    axes: dict[int, Axis] = dataclasses.field(default_factory=dict)
    # What it depends on in a way that cannot be followed, and so must stay as it was.
    fixed: dict[str, list[Hashable]] = dataclasses.field(default_factory=dict)
    # For a kernel that takes standardised numbers as they are: the bias added to its product.
    bias: str | None = None
    # Its part in the sum that gives a standardised label.
    in_label: Literal["term", "bias"] | None = None

    def name_axis(self, axis: int, named: Axis) -> None:
        axis = axis % len(self.shape) if self.shape else 0
        fits = self.shape and self.shape[axis] == len(named.places)
        if not fits or self.axes.setdefault(axis, named) != named:
            self.depend_on(named.kind, named.places)

    def depend_on(self, kind: str, places: Places) -> None:
        if places:
            self.fixed.setdefault(kind, []).append(places)
