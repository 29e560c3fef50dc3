"""Inputs that a client may leave out."""

from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from input_fns import Feature, Spec

_NOT_FOR_CLIENTS = ("PlaceholderWithDefault", "keras_learning_phase")


def filled_with_default(feature: Feature, like: tf.Tensor) -> tf.Tensor:
    """Returns a batch of the feature's default, with as many rows as `like`."""
    shape = [tf.shape(like)[0], *(size or 1 for size in feature.shape)]
    return tf.fill(shape, tf.constant(feature.default, feature.dtype))


def with_optional_features(features: Mapping[str, tf.Tensor], spec: Spec) -> dict[str, tf.Tensor]:
    absent = {
        name: each for name, each in spec.features.items() if each.optional and name not in features
    }
    like = next(iter(features.values()))
    return {**features, **{name: filled_with_default(each, like) for name, each in absent.items()}}


def models_own_options(ops: Iterable[tf.Operation]) -> dict[str, tuple[tf.Tensor, Any]]:
    """Returns each named `placeholder_with_default` among the ops, with its constant default."""
    options = {}
    for op in sorted(
        (op for op in ops if op.type == "PlaceholderWithDefault"), key=lambda op: op.name
    ):
        key, default = op.name.rpartition("/")[2], tf.get_static_value(op.inputs[0])
        if default is not None and not key.startswith(_NOT_FOR_CLIENTS):
            options[op.name if key in options else key] = op.outputs[0], default
    return options
