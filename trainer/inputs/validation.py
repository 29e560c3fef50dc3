"""Reads features off an input's tensors, and holds them to what was declared."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from estimator_base.errors import DataError, listing
from input_fns import Feature, Spec
from input_fns.features import RAGGED, SPARSE
from input_fns.padding import padded
from input_fns.registry import InputPlugin

# Ops under this scope fail on bad data, not on a bad model.
CHECK_SCOPE = "input_check"
# The key under which Estimator's own exports take a single tensor.
_BARE_NAME = "input"
_SPARSE = tf.SparseTensor | tf.SparseTensorSpec
_RAGGED = tf.RaggedTensor | tf.RaggedTensorSpec
_TENSOR = tf.Tensor | tf.TensorSpec | _SPARSE | _RAGGED


def split_batch(plugin: InputPlugin, batch: Any) -> tuple[dict[str, Any], Any]:
    """Returns the features by name, and the labels, in a batch of tensors or of their specs."""
    features, labels = _pair(batch)
    if isinstance(features, _TENSOR):
        return {next(iter(plugin.features or [_BARE_NAME])): features}, labels
    if not isinstance(features, Mapping) or not features:
        raise DataError(
            f"The input {plugin.name!r} must give (features, labels), with the features as one "
            f'tensor or in a dict such as {{"x": x}}; got {type(features).__name__}.'
        )
    return dict(features), labels


def found_features(
    plugin: InputPlugin, batch: Any, read_ranks: Callable[[], Mapping[str, int]] | None = None
) -> dict[str, Feature]:
    """Describes a batch's features. What the graph cannot tell is as declared, or else is read."""
    declared = plugin.features or {}
    is_bare = isinstance(_pair(batch)[0], _TENSOR) or None
    features = split_batch(plugin, batch)[0]
    dense = {k: t for k, t in features.items() if isinstance(t, tf.Tensor | tf.TensorSpec)}
    shapeless = [name for name, tensor in dense.items() if tensor.shape.rank is None]
    if shapeless and read_ranks and not declared:
        ranks = read_ranks()
        features |= {k: tf.TensorSpec([None] * ranks[k], dense[k].dtype) for k in shapeless}
    found = {}
    for name, tensor in features.items():
        feature = _describe(plugin, f"the feature {name}", tensor, declared.get(name))
        found[name] = dataclasses.replace(feature, is_bare=is_bare)
    if declared:
        check_features(plugin.name, found, as_declared(plugin, found), "its features=")
    return found


def as_declared(plugin: InputPlugin, found: Mapping[str, Feature]) -> dict[str, Feature]:
    """A declaration need not say which features are sparse, ragged or bare."""
    features = dict(plugin.features or found)
    for name in features.keys() & found.keys():
        layout, is_bare = found[name].layout, found[name].is_bare
        features[name] = dataclasses.replace(features[name], layout=layout, is_bare=is_bare)
    return features


def densified(features: Mapping[str, Any], spec: Spec) -> dict[str, tf.Tensor]:
    with tf.name_scope(CHECK_SCOPE):
        uneven = {k: t for k, t in features.items() if isinstance(t, _SPARSE | _RAGGED)}
        return {**features, **{k: padded(k, t, spec.features[k]) for k, t in uneven.items()}}


def found_label(plugin: InputPlugin, labels: Any) -> Feature | None:
    if plugin.label is None:
        return None
    found = _describe(plugin, "the label", labels, plugin.label)
    check_features(plugin.name, {"the label": found}, {"the label": plugin.label}, "its label=")
    return plugin.label


def check_features(
    input_name: str, found: Mapping[str, Feature], expected: Mapping[str, Feature], source: str
) -> None:
    problems = [f"lacks {k}" for k in expected if k not in found and not expected[k].optional]
    problems += [f"has an extra {name}" for name in found if name not in expected]
    unfit = [name for name in expected if name in found and not found[name].fits(expected[name])]
    problems += [f"gives {name} as {found[name]}, not {expected[name]}" for name in unfit]
    if problems:
        problem = f"The input {input_name!r} disagrees with {source}: it {listing(problems)}."
        raise DataError(problem, "Change one to match the other.")


def check_while_running(spec: Spec, features: dict[str, Any], labels: Any) -> tuple[Any, Any]:
    """Adds ops for the checks that need the data itself, and only for those."""
    with tf.name_scope(CHECK_SCOPE):
        for name, feature in spec.features.items():
            shape = tf.TensorShape(feature.batch_shape)
            if name in features and not features[name].shape.is_subtype_of(shape):
                features[name] = tf.ensure_shape(features[name], feature.batch_shape)
        if spec.label and spec.label.classes:
            wrong = (labels < 0) | (tf.cast(labels, tf.int64) >= spec.label.classes)
            message = f"A label is outside 0..{spec.label.classes - 1}. The batch's largest is"
            is_valid = ~tf.reduce_any(wrong)
            check = tf.raw_ops.Assert(condition=is_valid, data=[message, tf.reduce_max(labels)])
            with tf.control_dependencies([check]):
                labels = tf.identity(labels)
    return features, labels


def _pair(batch: Any) -> tuple[Any, Any]:
    is_pair = isinstance(batch, tuple | list) and len(batch) == 2
    return (batch[0], batch[1]) if is_pair else (batch, None)


def _describe(plugin: InputPlugin, what: str, tensor: Any, declared: Feature | None) -> Feature:
    start = f"The input {plugin.name!r} gives {what}"
    if isinstance(tensor, Mapping | tuple):
        raise DataError(f"{start} as several tensors.", "Give each a name of its own in one dict.")
    if not isinstance(tensor, _TENSOR):
        fix = "Give a tensor, or for NumPy data return input_fns.Arrays(features, labels)."
        raise DataError(f"{start} as {type(tensor).__name__}.", fix)
    layout = SPARSE if isinstance(tensor, _SPARSE) else None
    if isinstance(tensor, _RAGGED):
        if tensor.shape.rank != 2:
            problem = f"{start} as ragged in more than a list for each row."
            raise DataError(problem, "Make it sparse.")
        return Feature(tensor.dtype, [None], layout=RAGGED)
    if tensor.shape.rank is None:
        if layout and not declared:  # Checked as it runs.
            return Feature(tensor.dtype, [None], layout=layout)
        if not declared:
            raise DataError(f"{start} with no known shape.", "Declare it in features=.")
        return Feature(tensor.dtype, declared.shape, layout=layout)
    if tensor.shape.rank == 0 or (declared and tensor.shape.rank == len(declared.shape)):
        problem = f"{start} with no batch dimension."
        raise DataError(problem, 'Add .batch(params["batch_size"]), or make a constant a param.')
    return Feature(tensor.dtype, tensor.shape.as_list()[1:], layout=layout)
