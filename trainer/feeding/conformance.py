"""Reads features off an input's tensors, and holds them to what was declared."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError, listing
from input_fns import Feature, Spec
from input_fns.registry import InputPlugin

# Ops under this scope fail on bad data, not on a bad model.
CHECK_SCOPE = "input_check"


def split_batch(plugin: InputPlugin, batch: Any) -> tuple[dict[str, Any], Any]:
    """Returns the features and labels in a batch of tensors or of their specs."""
    is_pair = isinstance(batch, tuple | list) and len(batch) == 2
    features, labels = batch if is_pair else (batch, None)
    if not isinstance(features, Mapping) or not features:
        raise DataError(
            f"The input {plugin.name!r} must give (features, labels), with the features in a dict "
            f'such as {{"x": x}}; got {type(features).__name__}.'
        )
    return dict(features), labels


def found_features(plugin: InputPlugin, features: Mapping[str, Any]) -> dict[str, Feature]:
    """Describes a batch's features, filling in from the declaration what the graph cannot tell."""
    declared = plugin.features or {}
    found = {
        name: _describe(plugin, f"the feature {name}", tensor, declared.get(name))
        for name, tensor in features.items()
    }
    if declared:
        check_features(plugin.name, found, declared, "its features=")
    return found


def found_label(plugin: InputPlugin, labels: Any) -> Feature | None:
    if plugin.label is None:
        return None
    found = _describe(plugin, "the label", labels, plugin.label)
    check_features(plugin.name, {"the label": found}, {"the label": plugin.label}, "its label=")
    return plugin.label


def check_features(
    input_name: str, found: Mapping[str, Feature], expected: Mapping[str, Feature], source: str
) -> None:
    problems = [
        f"lacks {name}"
        for name, each in expected.items()
        if name not in found and not each.optional
    ]
    problems += [f"has an extra {name}" for name in found if name not in expected]
    problems += [
        f"gives {name} as {found[name]}, not {feature}"
        for name, feature in expected.items()
        if name in found and not found[name].fits(feature)
    ]
    if problems:
        raise DataError(
            f"The input {input_name!r} disagrees with {source}: it {listing(problems)}. "
            "Change one to match the other."
        )


def check_while_running(spec: Spec, features: dict[str, Any], labels: Any) -> tuple[Any, Any]:
    """Adds ops for the checks that need the data itself, and only for those."""
    with tf.name_scope(CHECK_SCOPE):
        for name, feature in spec.features.items():
            if name in features and not features[name].shape.is_subtype_of(
                tf.TensorShape(feature.batch_shape)
            ):
                features[name] = tf.ensure_shape(features[name], feature.batch_shape)
        if spec.label and spec.label.classes:
            wrong = (labels < 0) | (tf.cast(labels, tf.int64) >= spec.label.classes)
            message = f"A label is outside 0..{spec.label.classes - 1}. The batch's largest is"
            check = tf.raw_ops.Assert(
                condition=~tf.reduce_any(wrong), data=[message, tf.reduce_max(labels)]
            )
            with tf.control_dependencies([check]):
                labels = tf.identity(labels)
    return features, labels


def _describe(plugin: InputPlugin, what: str, tensor: Any, declared: Feature | None) -> Feature:
    start = f"The input {plugin.name!r} gives {what}"
    if not isinstance(tensor, tf.Tensor | tf.TensorSpec):
        raise DataError(
            f"{start} as {type(tensor).__name__}. Give a dense tensor, or for NumPy data "
            "return input_fns.Arrays(features, labels)."
        )
    if tensor.shape.rank is None:
        if not declared:
            raise DataError(f"{start} with no known shape. Declare it in features=.")
        return Feature(tensor.dtype, declared.shape)
    if tensor.shape.rank == 0 or (declared and tensor.shape.rank == len(declared.shape)):
        raise DataError(f'{start} with no batch dimension. Add .batch(params["batch_size"]).')
    return Feature(tensor.dtype, tensor.shape.as_list()[1:])
