"""Notes in a graph on what its tensors hold, from which a warm start learns what weights mean."""

from typing import Literal, NamedTuple, TypeVar

import tensorflow as tf

# Not a string, so that the collection is not saved with the graph.
_COLLECTION = ("roles of tensors",)
_Holder = TypeVar("_Holder")

RoleKind = Literal[
    "numbers",
    "categories",
    "buckets",
    "tokens",
    "image",
    "standardised label",
    # A variable whose first, or last, axis has an index for each token of a text label.
    "target rows",
    "target columns",
]


class TensorRole(NamedTuple):
    holder: tf.Tensor | tf.Variable
    kind: RoleKind
    feature: str


def with_role(holder: _Holder, kind: RoleKind, feature: str = "") -> _Holder:
    """Notes what a tensor or variable holds, and returns it."""
    if not tf.executing_eagerly():
        tf.compat.v1.add_to_collection(_COLLECTION, TensorRole(holder, kind, feature))
    return holder


def roles_in(graph: tf.Graph) -> list[TensorRole]:
    return graph.get_collection(_COLLECTION)
