"""Features as serialized `tf.train.Example`: the parser in the graph, and its inverse."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from input_fns import Feature
from input_fns.images import decode_images, encode_images

_LISTS = {tf.string: "bytes_list", tf.float32: "float_list", tf.int64: "int64_list"}


def fits_in_example(feature: Feature) -> bool:
    """An Example holds flat lists, so only a row's first size can vary."""
    return None not in feature.shape[1:]


def parse_examples(serialized: tf.Tensor, features: Mapping[str, Feature]) -> dict[str, tf.Tensor]:
    parsers = {name: _parser(feature) for name, feature in features.items()}
    parsed = tf.io.parse_example(serialized, parsers)
    return {
        name: decode_images(parsed[name], each)
        if each.is_encoded
        else tf.cast(parsed[name], each.dtype)
        for name, each in features.items()
    }


def serialize_examples(
    batch: Mapping[str, NDArray[Any]],
    features: Mapping[str, Feature] | None = None,
    absent: Mapping[str, Any] | None = None,
    rows: int | None = None,
) -> list[bytes]:
    """`absent` gives, for some features, a value to leave out."""
    examples = [tf.train.Example() for _ in range(rows or len(next(iter(batch.values()))))]
    for name, values in batch.items():
        if features and features[name].is_encoded:
            values = np.array(encode_images(values, features[name]), object)
        stored = _stored_type(tf.as_dtype(values.dtype))
        lists = values.astype(stored.as_numpy_dtype).reshape(len(values), -1).tolist()
        for example, items in zip(examples, lists, strict=True):
            if absent and name in absent:  # NaN differs even from itself.
                items = [item for item in items if item == item and item != absent[name]]
            if items and stored == tf.string:
                items = map(tf.compat.as_bytes, items)
            if items:
                getattr(example.features.feature[name], _LISTS[stored]).value.extend(items)
    return [example.SerializeToString() for example in examples]


def _stored_type(dtype: tf.DType) -> tf.DType:
    return tf.string if dtype == tf.string else tf.float32 if dtype.is_floating else tf.int64


def _parser(feature: Feature) -> Any:
    stored = _stored_type(tf.as_dtype(feature.dtype))
    if feature.is_encoded:
        return tf.io.FixedLenFeature([], tf.string)
    default = feature.missing
    if default is not None and stored != tf.string:
        default = stored.as_numpy_dtype(default)
    if None in feature.shape:
        return tf.io.FixedLenSequenceFeature(feature.shape[1:], stored, True, default)
    if default is None:
        return tf.io.FixedLenFeature(feature.shape, stored)
    return tf.io.FixedLenFeature(feature.shape, stored, tf.constant(default, stored, feature.shape))
