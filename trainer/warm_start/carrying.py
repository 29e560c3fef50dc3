"""Carries one variable's values from its old layout to its new one."""

import dataclasses
import math
from collections import defaultdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from input_fns.feature_types.number import BucketLabel
from trainer.warm_start.from_outputs import Odds
from trainer.warm_start.layout import Axis, Layout, Places


class Misfit(Exception):
    """Says why a variable is not loaded."""


@dataclasses.dataclass
class Carried:
    values: NDArray[Any]
    # Where the variable keeps the value that its initializer gave it.
    is_new: NDArray[np.bool_]
    # What moved, along each axis that did.
    moves: list[str]


def carry(saved: NDArray[Any], old: Layout, new: Layout) -> Carried:
    if changed := [k for k in old.fixed | new.fixed if old.fixed.get(k) != new.fixed.get(k)]:
        raise Misfit(f"its {' and '.join(changed)} have changed in a way that cannot be followed")
    if {i: a.kind for i, a in old.axes.items()} != {i: a.kind for i, a in new.axes.items()}:
        raise Misfit("it stood for something else there")
    if saved.shape != old.shape or _free_sizes(old) != _free_sizes(new):
        raise Misfit(f"it is {list(saved.shape)} there and {list(new.shape)} here")
    carried = Carried(saved.copy(), np.zeros(saved.shape, bool), [])
    for index, axis in sorted(new.axes.items()):
        if axis.places != old.axes[index].places:
            _move(carried, index, old.axes[index].places, axis)
    return carried


def _free_sizes(layout: Layout) -> list[int | None]:
    return [None if index in layout.axes else size for index, size in enumerate(layout.shape)]


def _move(carried: Carried, index: int, old: Places, axis: Axis) -> None:
    values, is_new = np.moveaxis(carried.values, index, 0), np.moveaxis(carried.is_new, index, 0)
    if isinstance(odds := old[0], Odds):
        old = (odds.against, odds.of)
        values, is_new = np.concatenate([0 * values, values]), np.concatenate([is_new, is_new])
    odds = axis.places[0]
    new = (odds.against, odds.of) if isinstance(odds, Odds) else axis.places
    origins = _origins(old, new)
    kept = origins >= 0
    if not kept.any():
        raise Misfit(f"none of its {axis.kind} is there")
    values, is_new = values[origins], is_new[origins]
    # A new input starts with no effect, so that the model first predicts as it did.
    values[~kept], is_new[~kept] = 0, axis.kind != "inputs" or values.ndim == 1
    if isinstance(odds, Odds):
        values, is_new = values[1:] - values[:1], is_new[1:] | is_new[:1]
    carried.values, carried.is_new = np.moveaxis(values, 0, index), np.moveaxis(is_new, 0, index)
    dropped = len(old) - len(set(origins[kept].tolist()))
    counts = f"{kept.sum():,} kept, {(~kept).sum():,} new, {dropped:,} dropped"
    carried.moves.append(f"{axis.kind}: {counts}")


def _origins(old: Places, new: Places) -> NDArray[np.int64]:
    """Returns the old index of each new place, or -1."""
    indices = {place: index for index, place in enumerate(old)}
    buckets = defaultdict(list)
    for place in old:
        if isinstance(place, BucketLabel):
            buckets[place.feature].append(place)
    for place in new:
        if isinstance(place, BucketLabel) and place not in indices and buckets[place.feature]:
            middle = (place.low + place.high) / 2  # Infinite for the first and the last.
            around = (b for b in buckets[place.feature] if middle < b.high or b.high == math.inf)
            indices[place] = indices[next(around)]
    return np.array([indices.get(place, -1) for place in new])
