"""The part of the transform that is worth doing only once for each row."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from input_fns import Feature, Spec
from model_fns.preprocessing.calendar import calendar
from model_fns.preprocessing.id_space import IdSpace
from model_fns.preprocessing.text import category_ids, token_ids

TOKENS = "tokens/"
# Not a string, so that the collection is not saved with the graph.
_CACHE = ("encoded features",)


def encode(features: Mapping[str, tf.Tensor], spec: Spec) -> dict[str, tf.Tensor]:
    """Returns `numbers`, `categories` and `buckets` where there are any, and `tokens/<name>`."""
    for cached_for, raw, encoded in tf.compat.v1.get_collection(_CACHE):
        if cached_for is spec and all(
            features[name] is raw[name] for name in _encoded_features(spec)
        ):
            return encoded
    starts = IdSpace(spec).starts
    columns: dict[str, list[tf.Tensor]] = {"numbers": [], "categories": [], "buckets": []}
    tokens = {}
    for name, feature in _encoded_features(spec).items():
        values = features[name]
        if feature.used_as == "text":
            tokens[TOKENS + name] = token_ids(values, feature, starts[name, ""])
        elif feature.used_as == "category" and feature.shape:
            tokens[TOKENS + name] = category_ids(values, feature, starts[name, ""])
        elif feature.used_as == "category":
            columns["categories"].append(category_ids(values, feature, starts[name, ""])[:, None])
        else:
            if feature.used_as == "date":
                values, parts = calendar(name, values, feature)
                columns["categories"] += [(starts[name, p] + parts[p])[:, None] for p in parts]
            values = tf.cast(values, tf.float32)
            if feature.default is not None and "float" in feature.dtype:
                values = tf.where(tf.math.is_nan(values), float(feature.default), values)
            columns["numbers"] += _numbers(values, feature)
            if feature.used_as == "number" and feature.boundaries:
                columns["buckets"].append((starts[name, ""] + _bucket(values, feature))[:, None])
    return {key: tf.concat(parts, axis=1) for key, parts in columns.items() if parts} | tokens


def offer_encoded(spec: Spec, raw: Mapping[str, tf.Tensor], encoded: dict[str, tf.Tensor]) -> None:
    """Makes `encode` give a stored result for these very tensors, in the current graph."""
    tf.compat.v1.add_to_collection(_CACHE, (spec, dict(raw), encoded))


def standardise(values: tf.Tensor, feature: Feature) -> tf.Tensor:
    mean, deviation = (np.array(x, np.float32) for x in (feature.mean or 0, feature.deviation or 1))
    return (tf.cast(values, tf.float32) - mean) / deviation


def _encoded_features(spec: Spec) -> dict[str, Feature]:
    return spec.of_kind("number", "category", "text", "date")


def _numbers(values: tf.Tensor, feature: Feature) -> Iterator[tf.Tensor]:
    """A missing number becomes the mean, with a flag where training saw any."""
    size = -1 if None in feature.shape else math.prod(size or 1 for size in feature.shape)
    if len(feature.shape) != 1:
        values = tf.reshape(values, [-1, size] if size > 0 else [tf.shape(values)[0], -1])
    is_missing = tf.math.is_nan(values)
    scaled = tf.where(is_missing, 0.0, standardise(values, feature))
    if size < 0:  # A list is summed up by its mean and its length.
        count = tf.reduce_sum(tf.cast(~is_missing, tf.float32), axis=1, keepdims=True)
        yield tf.reduce_sum(scaled, axis=1, keepdims=True) / tf.maximum(count, 1)
        yield tf.math.log1p(count)
        return
    yield scaled
    if feature.has_missing:
        yield tf.cast(is_missing, tf.float32)


def _bucket(values: tf.Tensor, feature: Feature) -> tf.Tensor:
    boundaries = sorted(feature.boundaries or ())
    of_mean = np.searchsorted(boundaries, feature.mean or 0, side="right")
    if_missing = len(boundaries) + 1 if feature.has_missing else int(of_mean)
    buckets = tf.raw_ops.Bucketize(input=values, boundaries=boundaries)
    return tf.where(tf.math.is_nan(values), if_missing, buckets)
